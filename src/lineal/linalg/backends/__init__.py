"""The same sums by NumPy, by Numba and by PyTorch."""
