"""What `load_model` returns."""

from typing import Self

from stapes.api import Model
from stapes.compat.arguments import warn_ignored
from stapes.compat.whisper import decoding
from stapes.compat.whisper.transcribe import transcribe


class _Device(str):
    """A name that also answers as a `torch.device` does."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]


class Whisper:
    """It transcribes as openai-whisper's does, but is no PyTorch module."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.dims = model.card.dims
        self.device = _Device(model.device)
        self.is_multilingual = model.card.tokenizer.multilingual
        self.num_languages = len(model.languages)

    transcribe = transcribe
    decode = decoding.decode
    detect_language = decoding.detect_language

    def to(self, device: object) -> Self:
        if str(device) not in (self.device, self.device.type):
            warn_ignored("device", device, f"the model stays on {self.device}; give load_model the device")
        return self

    def eval(self) -> Self:
        return self
