"""From recordings to segments: speech regions, windows, batches, checks and times."""
