"""The copies of models that engines make on first use, and keep on disk."""
