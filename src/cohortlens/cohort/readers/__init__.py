"""One small reader per cohort. Their column names and codes are data, in `mappings/`."""
