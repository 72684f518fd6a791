"""The release of faster-whisper whose interface this is. Programs choose their arguments by it."""

__version__ = "1.2.1"
