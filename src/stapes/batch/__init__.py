"""Batch jobs: folders of recordings, the names of their outputs, and resuming."""
