"""Parakeet on the native kernels, or else on NumPy."""
