"""The hot loops, in Numba."""
