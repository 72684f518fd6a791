"""Whisper's window decoder: language detection, temperature fallback, the checks, and times."""
