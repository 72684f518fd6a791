"""Streaming transcription: audio is transcribed while it arrives.

`stream.Live` does the locking around a `session.LiveSession`. There an `Endpointer` finds the utterances,
an `IncrementalDecoder` decodes each again and again as it grows, and `LocalAgreement` commits the words
on which successive passes agree.
"""

from stapes.live.events import Event
from stapes.live.stream import Live

__all__ = ["Event", "Live"]
