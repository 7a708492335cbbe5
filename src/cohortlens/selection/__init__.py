"""The first paper: value subjects, remove the harmful ones, and test whether that helped."""
