"""Helpers that tests, benchmarks and CI scripts share."""
