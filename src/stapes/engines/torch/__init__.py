"""The `torch` engine, on PyTorch."""
