"""What `stapes inspect` finds out about a model, as plain data."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from stapes.checkpoints import Checkpoint, ModelSource, StoredTensor, locate, read_checkpoint, read_parakeet
from stapes.checkpoints.folders import EXPORT_INDEX, file_names
from stapes.checkpoints.formats import optimum
from stapes.checkpoints.signatures import GRAPHS, Format, identify, reading
from stapes.devices.installed import is_installed
from stapes.engines.native.footprint import ITEM_BYTES, peak_bytes
from stapes.engines.parakeet import footprint as parakeet_footprint
from stapes.model.parakeet.dims import TDT_0_6B_V3
from stapes.model.variants import FAMILIES, OTHER, PARAKEET, variant_of
from stapes.options import EngineName, Precision
from stapes.util.files import size_on_disk

_BEAM_SIZES = (1, 5)
_PROGRAMS = {"safetensors": "Transformers", "pytorch": "Transformers", "peft": "Transformers with PEFT"}
_PROGRAMS |= {"openai": "openai-whisper", "gguf": "transcribe.cpp", "ggml": "whisper.cpp"}
_PROGRAMS |= {
    "ctranslate2": "faster-whisper",
    "onnx": "ONNX Runtime",
    "litert": "LiteRT",
    "coreml": "Core ML",
}
_PARAKEET_GROUPS = {
    "subsampling": "encoder subsampling",
    "feed_forward": "encoder feed-forward",
    "self_attn": "encoder attention",
    ".conv.": "encoder convolutions",
    "decoder.": "prediction network",
}


def describe_model(name: str) -> dict[str, Any]:
    """Return a model's format, size and engines, and for one that stapes reads, its shape and memory."""
    is_optimums = optimum.find(name) is not None
    if (graph := Format.ONNX if is_optimums else _graph_format(Path(name))) is not None:
        kind = graph.name.lower().replace("_", "")
        return _facts(kind, size_on_disk(Path(name).expanduser()), ["onnx"] if is_optimums else [])
    source = locate(name)
    return _describe_parakeet(source) if source.family == "parakeet" else _describe_whisper(source)


def _describe_whisper(source: ModelSource) -> dict[str, Any]:
    checkpoint = read_checkpoint(source)
    dims, tensors = checkpoint.dims, checkpoint.tensors
    return _network_facts(source, checkpoint.format, tensors, _whisper_group) | {
        "variant": _variant(checkpoint),
        "dims": dataclasses.asdict(dims),
        "languages": checkpoint.tokenizer.languages,
        "memory": [
            _memory(precision, beam_size, partial(peak_bytes, dims, tensors, precision, beam_size))
            for precision in ITEM_BYTES
            for beam_size in _BEAM_SIZES
        ],
    }


def _describe_parakeet(source: ModelSource) -> dict[str, Any]:
    checkpoint = read_parakeet(source)
    dims = checkpoint.dims
    return _network_facts(source, checkpoint.format, checkpoint.tensors, _parakeet_group) | {
        "variant": "tdt-0.6b-v3" if dims == TDT_0_6B_V3 else None,
        "dims": dataclasses.asdict(dims),
        "languages": PARAKEET.languages,
        "memory": [_memory(one, 1, partial(parakeet_footprint.peak_bytes, dims, one)) for one in ITEM_BYTES],
    }


def _network_facts(
    source: ModelSource, format: str, tensors: Mapping[str, StoredTensor], group_of: Callable[[str, int], str]
) -> dict[str, Any]:
    # An engine converts any other format to its own when it first meets it.
    engines = list(FAMILIES[source.family].engines)
    return _facts(format, sum(map(size_on_disk, source.files)), engines) | {
        "base": source.base and source.base.name,
        "family": source.family,
        "parameters": sum(math.prod(tensor.shape) for tensor in tensors.values()),
        "groups": _groups(tensors, group_of),
    }


def _memory(precision: Precision, beam_size: int, peak: Callable[..., int]) -> dict[str, Any]:
    return {
        "precision": precision,
        "beam_size": beam_size,
        "clip_bytes": peak(long=False),
        "long_bytes": peak(long=True),
    }


def _facts(format: str, n_bytes: int, engines: list[EngineName]) -> dict[str, Any]:
    return {
        "format": format,
        "bytes": n_bytes,
        "engines": engines,
        "installed_engines": [engine for engine in engines if is_installed(engine, "cpu")],
        "program": _PROGRAMS[format],
    }


def _graph_format(path: Path) -> Format | None:
    """Return the format if this is another program's graph, from which stapes cannot read the weights."""
    with reading(path):
        if (kind := identify(path)) in GRAPHS:
            return None if (path.parent / EXPORT_INDEX).is_file() and path.is_file() else kind
        kinds = {identify(path / name) for name in file_names(path)} if path.is_dir() else set()
    kinds -= {Format.UNKNOWN, Format.EMPTY}
    return kinds.pop() if len(kinds) == 1 and kinds <= set(GRAPHS) else None


def _variant(checkpoint: Checkpoint) -> str | None:
    if (name := variant_of(checkpoint.dims).name) == OTHER:
        return None
    # The large models have no `.en` release.
    return name if checkpoint.tokenizer.multilingual or "large" in name else f"{name}.en"


def _groups(tensors: Mapping[str, StoredTensor], group_of: Callable[[str, int], str]) -> list[dict[str, Any]]:
    parameters: defaultdict[str, Counter[str]] = defaultdict(Counter)
    sizes: Counter[str] = Counter()
    for name, tensor in tensors.items():
        group = group_of(name, len(tensor.shape))
        parameters[group][tensor.dtype] += math.prod(tensor.shape)
        sizes[group] += tensor.n_bytes
    return [
        {
            "name": name,
            "parameters": counts.total(),
            "bytes": sizes[name],
            "types": [kind for kind, _ in counts.most_common()],
        }
        for name, counts in sorted(parameters.items())
    ]


def _parakeet_group(name: str, rank: int) -> str:
    if rank == 1 or "bias_" in name:
        return "norms and biases"
    return next((group for part, group in _PARAKEET_GROUPS.items() if part in name), "joint network")


def _whisper_group(name: str, rank: int) -> str:
    if rank == 1:
        return "norms and biases"
    if "embedding" in name:
        return "positions" if "positional" in name else "token embedding"
    part = "convolutions" if rank == 3 else "feed-forward" if ".mlp." in name else "attention"
    return f"{name.partition('.')[0]} {'cross-' * ('cross_attn' in name)}{part}"
