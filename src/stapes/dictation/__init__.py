"""Dictation: the command records, and a daemon that keeps the model warm transcribes.

The command keeps the audio until it has the text, so that the end of the daemon loses nothing.
"""
