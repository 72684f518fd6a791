"""Reading and writing Parakeet. Each format reads into one `ParakeetCheckpoint`."""
