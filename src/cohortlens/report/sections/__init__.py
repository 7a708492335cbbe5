"""Each function turns stored results into one section of a report."""
