"""Handing a model's files to the reader of their format."""

from importlib import import_module
from pathlib import Path
from typing import cast

from stapes.checkpoints.folders import is_adapter
from stapes.checkpoints.formats import openai, transformers
from stapes.checkpoints.signatures import READERS, Format, identify
from stapes.checkpoints.sources import ModelSource, weights_of
from stapes.checkpoints.table import Checkpoint


def read_model(source: ModelSource) -> Checkpoint:
    files = weights_of(source.path)  # refuses a format that has no reader
    if source.base is not None and is_adapter(files[0]):
        from stapes.checkpoints.formats.peft import apply_adapter

        return apply_adapter(source.name, read_model(source.base), files[0])
    if module := READERS.get(identify(files[0])):
        return cast(Checkpoint, import_module(module).read_model(source.name, files[0]))
    return _read_tensor_files(source, files)


def _read_tensor_files(source: ModelSource, files: list[Path]) -> Checkpoint:
    """Read safetensors or pickles, which are in Transformers' layout unless they are OpenAI's own."""
    if len(files) > 1 or identify(files[0]) is not Format.PYTORCH:
        return transformers.read_model(source.name, source.path, files)
    from stapes.checkpoints.containers.torch_file import read_torch_file

    stored, content = read_torch_file(files[0])
    if "decoder.token_embedding.weight" in stored:
        return openai.read_model(source.name, files[0], stored, content.get("dims"))
    return transformers.read_model(source.name, source.path, files, [stored])
