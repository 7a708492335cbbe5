"""Results to and from the run folder."""
