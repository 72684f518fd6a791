"""OpenAI's own checkpoints: the dimensions and the tensors, under the names that stapes uses too."""

from collections.abc import Mapping
from pathlib import Path

from stapes.checkpoints.checks import checked_dims, checked_tensors, measure
from stapes.checkpoints.settings import checked_settings
from stapes.checkpoints.table import Checkpoint, StoredTensor
from stapes.checkpoints.vocabulary import standard_tokenizer


def read_model(name: str, path: Path, stored: Mapping[str, StoredTensor], stated: object) -> Checkpoint:
    sizes = (
        {key: value for key, value in stated.items() if type(value) is int}
        if isinstance(stated, dict)
        else {}
    )
    dims = checked_dims(path, measure(stored, str) | sizes)
    tensors = checked_tensors(path, dims, stored, str)
    # These files never hold a vocabulary, so there is nothing to warn of.
    tokenizer = standard_tokenizer(f"{path}: the file has no vocabulary", dims.n_vocab)
    return Checkpoint(name, dims, tensors, tokenizer, checked_settings(path, {}, dims, tokenizer), "openai")
