"""Fine-tuning, in full or with LoRA, on PyTorch. It runs the same network as inference does."""
