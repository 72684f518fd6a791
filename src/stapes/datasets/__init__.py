"""Recordings whose text is known, in the layouts that people keep them in."""
