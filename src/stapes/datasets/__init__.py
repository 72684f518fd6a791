"""Datasets: recordings with reference transcripts, in the layouts that people keep them in."""
