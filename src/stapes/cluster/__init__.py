"""Archives: files in object stores, and recordings spread over a Ray cluster."""
