"""The two networks that tell speakers apart: where their makers publish them, and where they are kept."""

import os
from pathlib import Path
from typing import NamedTuple

from stapes.util import model_store
from stapes.util.dirs import cache_folder


class SpeakerModel(NamedTuple):
    name: str
    hub: str
    mirror_variable: str
    """The hub's own setting for another address."""
    location: str
    """The file's place on the hub, at a fixed revision."""
    n_bytes: int
    sha256: str

    @property
    def url(self) -> str:
        return f"{(os.environ.get(self.mirror_variable) or self.hub).rstrip('/')}/{self.location}"

    @property
    def path(self) -> Path:
        store = model_store.current.get().folder
        folder = store / ".stapes" if store else cache_folder()
        return folder / "speakers" / self.name / self.location.rpartition("/")[2]

    def file(self) -> Path:
        """Return the file, downloading it if it is missing or damaged."""
        import hashlib

        try:
            with self.path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == self.sha256:
                    return self.path
        except OSError:
            pass
        from stapes.checkpoints.hub.pinned import download_pinned

        download_pinned(self.name, self.url, self.path, self.n_bytes, self.sha256)
        return self.path


SEGMENTATION = SpeakerModel(
    "segmentation",
    "https://huggingface.co",
    "HF_ENDPOINT",
    "onnx-community/pyannote-segmentation-3.0/resolve/733a93b6473d019a773298e08cefa686894b1854/onnx/model.onnx",
    5_986_908,
    "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
)
CAMPPLUS = SpeakerModel(
    "campplus",
    "https://modelscope.cn",
    "MODELSCOPE_ENDPOINT",
    "models/iic/speech_campplus_sv_zh_en_16k-common_advanced/resolve/v1.0.0/campplus_cn_en_common.pt",
    28_044_640,
    "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
)
SPEAKER_MODELS = {model.name: model for model in (SEGMENTATION, CAMPPLUS)}
