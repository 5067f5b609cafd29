"""NumPy and Numba over flat arrays."""
