"""Numba kernels: arrays in, arrays out. Callers check shapes, types and bounds."""
