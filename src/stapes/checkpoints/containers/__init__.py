"""File containers that hold tensors. They know nothing of Whisper."""
