"""Transcribing audio while it arrives."""

from stapes.live.events import Event
from stapes.live.stream import Live

__all__ = ["Event", "Live"]
