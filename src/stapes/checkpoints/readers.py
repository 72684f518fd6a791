"""Choosing the reader for a model, by what its files hold."""

from stapes.checkpoints.folders import is_adapter
from stapes.checkpoints.signatures import Format, identify, refusal
from stapes.checkpoints.sources import ModelSource, weights_of
from stapes.checkpoints.table import Checkpoint


def read_model(source: ModelSource) -> Checkpoint:
    from stapes.checkpoints.formats import transformers as transformers_model

    files = weights_of(source.path)
    name, path, kind = source.name, files[0], identify(files[0])
    if source.base is not None and is_adapter(path):
        from stapes.checkpoints.formats.peft import apply_adapter

        return apply_adapter(name, read_model(source.base), path)
    if kind is Format.GGUF:
        from stapes.checkpoints.formats import gguf as gguf_model

        return gguf_model.read_model(name, path)
    if kind is Format.GGML:
        from stapes.checkpoints.formats import ggml as ggml_model

        return ggml_model.read_model(name, path)
    if kind is Format.EXPORT:
        from stapes.checkpoints.formats import exports

        return exports.read_model(name, path)
    if kind is Format.CTRANSLATE2:
        from stapes.checkpoints.formats import ctranslate2 as ctranslate2_model

        return ctranslate2_model.read_model(name, path)
    if kind is Format.PYTORCH and len(files) == 1:
        from stapes.checkpoints.containers import torch_file
        from stapes.checkpoints.formats import openai as openai_model

        stored, content = torch_file.read_torch_file(path)
        if "decoder.token_embedding.weight" in stored:
            return openai_model.read_model(name, path, stored, content.get("dims"))
        return transformers_model.read_model(name, source.path, files, [stored])
    if kind not in (Format.PYTORCH, Format.SAFETENSORS):
        raise refusal(path, kind)
    return transformers_model.read_model(name, source.path, files)
