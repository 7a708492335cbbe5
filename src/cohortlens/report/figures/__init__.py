"""Functions from tables to Matplotlib figures."""
