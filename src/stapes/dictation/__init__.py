"""Dictation: the command records, and a background process that keeps the model warm transcribes.

The command keeps the audio until it has the text, so that the end of that process loses nothing.
"""
