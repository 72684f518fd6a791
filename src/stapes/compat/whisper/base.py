"""The state of a loaded model, apart from the functions that `model.Whisper` takes as its methods."""

from stapes.api import Model
from stapes.compat.models import whisper_spec


class _DeviceName(str):
    """A name that also answers as a `torch.device` does."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]


class WhisperBase:
    """A stapes model, and the attributes that programs read off openai-whisper's."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.dims = whisper_spec(model).dims
        self.device = _DeviceName(model.device)
        self.is_multilingual = whisper_spec(model).tokenizer.multilingual
        self.num_languages = len(model.languages)
