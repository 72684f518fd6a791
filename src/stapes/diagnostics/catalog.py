"""The models that can be had by name, with what helps to choose one. It needs no network."""

from pathlib import Path
from typing import NamedTuple

from stapes.checkpoints import StoredTensor, hub
from stapes.checkpoints.table import stored_bytes
from stapes.engines.native.footprint import peak_bytes
from stapes.engines.parakeet import footprint as parakeet_footprint
from stapes.model.dims import tensor_shapes
from stapes.model.parakeet import dims as parakeet_dims
from stapes.model.variants import VARIANTS
from stapes.options import Options

# The name, its variant, the type of the published weights, the number of languages, and the purpose.
_MODELS = (
    ("tiny", "tiny", "f32", 99, "the fastest; clear English, and drafts"),
    ("base", "base", "f32", 99, "live captions, and small machines"),
    ("small", "small", "f32", 99, "a good start, for most uses on a CPU"),
    ("medium", "medium", "f32", 99, "translating, in less memory than large-v3"),
    ("turbo", "turbo", "f16", 100, "hard audio and other languages; no translation"),
    ("parakeet", "parakeet", "f32", 25, "accurate and fast on a CPU; European languages only"),
    ("large-v3", "large-v3", "f16", 100, "the most accurate, and slow without a GPU"),
    ("large-v2", "large-v1 or -v2", "f32", 99, "the large model before large-v3"),
    ("large-v1", "large-v1 or -v2", "f32", 99, "the first large model"),
    ("tiny.en", "tiny", "f32", 1, "a little better than tiny in English"),
    ("base.en", "base", "f32", 1, "a little better than base in English"),
    ("small.en", "small", "f32", 1, "much like small in English"),
    ("medium.en", "medium", "f32", 1, "much like medium in English"),
    ("distil-small.en", "distil-small", "f16", 1, "small.en with a quicker decoder"),
    ("distil-medium.en", "distil-medium", "f16", 1, "medium.en with a quicker decoder"),
    ("distil-large-v2", "distil-large-v2", "f16", 1, "large-v2 with a quicker decoder"),
    ("distil-large-v3", "distil-large-v3", "f16", 1, "large-v3 with a quicker decoder"),
    ("distil-large-v3.5", "distil-large-v3", "f32", 1, "the same, trained for longer"),
)


class CatalogEntry(NamedTuple):
    name: str
    repository: str
    download_bytes: int
    """Of the weights, by their number and type."""
    memory_bytes: int
    """The predicted peak of a process that transcribes a long recording on a CPU, with the defaults."""
    languages: int
    good_for: str
    downloaded: bool


def catalog() -> list[CatalogEntry]:
    entries = []
    for name, variant, dtype, languages, purpose in _MODELS:
        repository = hub.REPOSITORIES[name]
        download, memory = _parakeet_bytes(dtype) if variant == "parakeet" else _whisper_bytes(variant, dtype)
        is_here = hub.cached_model(repository) is not None
        entries.append(CatalogEntry(name, repository, download, memory, languages, purpose, is_here))
    return entries


def _whisper_bytes(variant: str, dtype: str) -> tuple[int, int]:
    dims = VARIANTS[variant].dims
    tensors = {key: StoredTensor(key, shape, dtype, Path(), 0) for key, shape in tensor_shapes(dims).items()}
    download = sum(tensor.n_bytes for tensor in tensors.values())
    return download, peak_bytes(dims, tensors, "int8", Options.beam_size, long=True)


def _parakeet_bytes(dtype: str) -> tuple[int, int]:
    dims = parakeet_dims.TDT_0_6B_V3
    download = sum(stored_bytes(shape, dtype) for shape in parakeet_dims.tensor_shapes(dims).values())
    return download, parakeet_footprint.peak_bytes(dims, "int8", long=True)
