"""Results as figures, sentences and pages. Nothing here fits a model."""
