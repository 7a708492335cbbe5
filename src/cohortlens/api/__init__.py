"""The public functions: load, compute, store, render."""
