"""Plumbing that every layer may use: files, folders, URLs, threads and warnings."""
