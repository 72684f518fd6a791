"""What `load_model` returns."""

from typing import Self

from stapes.compat.arguments import warn_ignored
from stapes.compat.whisper import decoding
from stapes.compat.whisper.base import WhisperBase
from stapes.compat.whisper.transcribe import transcribe


class Whisper(WhisperBase):
    """A model with the methods of openai-whisper's. It is no PyTorch module."""

    transcribe = transcribe
    decode = decoding.decode
    detect_language = decoding.detect_language

    def to(self, device: object) -> Self:
        if str(device) not in (self.device, self.device.type):
            warn_ignored("device", device, f"the model stays on {self.device}; give load_model the device")
        return self

    def eval(self) -> Self:
        return self
