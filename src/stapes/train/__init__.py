"""Tuning a model on the user's recordings, through the one network, on PyTorch."""
