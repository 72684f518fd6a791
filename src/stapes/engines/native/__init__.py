"""The `native` engine: our own CPU kernels, or NumPy where none were compiled."""
