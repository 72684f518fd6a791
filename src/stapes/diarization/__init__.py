"""Speaker diarization: who speaks when, on one track."""

from stapes.diarization.diarizer import Diarizer
from stapes.diarization.turns import SpeakerTurn
from stapes.diarization.voices import Voice

__all__ = ["Diarizer", "SpeakerTurn", "Voice"]
