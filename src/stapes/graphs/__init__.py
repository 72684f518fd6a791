"""Whisper as a graph of fixed shapes: traced from the one model, and exported for other runtimes."""
