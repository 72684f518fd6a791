"""Writing a model in another format or type."""
