"""The `ctranslate2` engine."""
