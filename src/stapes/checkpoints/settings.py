"""Generation settings: checked where a file gives them, and Whisper's defaults where it does not."""

from collections.abc import Mapping
from pathlib import Path

from stapes.checkpoints.table import GenerationSettings
from stapes.errors import ModelError
from stapes.languages import tagged_language
from stapes.model.dims import Dims
from stapes.model.tokenizer import N_TIMESTAMPS, Tokenizer
from stapes.util.notices import notify

_MAX_INITIAL_TIMESTAMP_INDEX = 50  # one second
# What Whisper's authors suppress: the marks that begin captions such as "[music]" and speakers' labels.
_MARKS = [*'"#()*+/:;<=>@[\\]^_`{|}~「」『』', "-(", "-[", "('", '("']
_RUNS = [mark * count for mark in "<>-()♪" for count in (2, 3)] + [mark * 2 for mark in "[]{}"]
_NOTES = "♩♪♫♬♭♮♯"


def checked_settings(
    path: Path, values: Mapping[str, object], dims: Dims, tokenizer: Tokenizer
) -> GenerationSettings:
    """Return the settings in `values`, which has the keys of Transformers' generation_config.json."""

    def tokens(key: str) -> tuple[int, ...] | None:
        listed = values.get(key)
        if listed is None:
            return None
        if not isinstance(listed, list):
            raise ModelError(f"{path}: {key} is not a list of token ids")
        for token in listed:
            if type(token) is not int or not 0 <= token < dims.n_vocab:
                raise ModelError(f"{path}: {key} has {token!r:.40}, not one of the {dims.n_vocab} token ids")
        return tuple(listed)

    # Tokens added by fine-tuning would shift the places that we compute from the vocabulary's size.
    if (given := values.get("no_timestamps_token_id")) not in (None, tokenizer.no_timestamps):
        raise ModelError(
            f"{path}: no_timestamps_token_id is {given!r:.40}, "
            f"but a Whisper with {dims.n_vocab} tokens has it at {tokenizer.no_timestamps}"
        )
    initial = values.get("max_initial_timestamp_index")
    if initial is None:
        initial = _MAX_INITIAL_TIMESTAMP_INDEX
    if type(initial) is not int or not 0 <= initial < N_TIMESTAMPS:
        raise ModelError(
            f"{path}: max_initial_timestamp_index is {initial!r:.40}, not an integer from 0 to 1500"
        )
    suppress, begin = tokens("suppress_tokens"), tokens("begin_suppress_tokens")
    return GenerationSettings(
        suppress_tokens=_default_suppressed(tokenizer) if suppress is None else suppress,
        begin_suppress_tokens=(tokenizer.blank, tokenizer.eot) if begin is None else begin,
        alignment_heads=_alignment_heads(path, values.get("alignment_heads"), dims),
        max_initial_timestamp_index=initial,
        # In Transformers, `language` is the one that a tuned model is always told.
        preferred_language=known_language(
            values.get("preferred_language") or values.get("language"), tokenizer
        ),
    )


def known_language(name: object, tokenizer: Tokenizer) -> str | None:
    """Return the code of a language that is written as "hi", "hindi" or "<|hi|>", if the model has it."""
    code = tagged_language(name.strip("<|>")) if isinstance(name, str) else None
    return code if code in tokenizer.languages else None


def _default_suppressed(tokenizer: Tokenizer) -> tuple[int, ...]:
    found = {tokenizer.encode(text)[0] for text in (" -", " '")}  # inside a word, these two are speech
    for mark in (*_MARKS, *_RUNS, *_NOTES):
        for encoded in (tokenizer.encode(mark), tokenizer.encode(" " + mark)):
            # The notes share their first bytes, which no letter has.
            if len(encoded) == 1 or mark in _NOTES:
                found.add(encoded[0])
    return (*sorted(found), tokenizer.sot, *range(tokenizer.translate, tokenizer.no_timestamps))


def _alignment_heads(path: Path, listed: object, dims: Dims) -> tuple[tuple[int, int], ...]:
    """Return the heads that the model names, or else every head in the decoder's upper half."""
    layers, heads = range(dims.n_text_layer), range(dims.n_text_head)
    if listed:
        if not isinstance(listed, list) or not all(_is_pair(pair) for pair in listed):
            raise ModelError(f"{path}: alignment_heads is not a list of [layer, head] pairs")
        if all(layer in layers and head in heads for layer, head in listed):
            return tuple((layer, head) for layer, head in listed)
        # Distilled models inherit their teacher's list. Even the pairs in range then mean other heads.
        notify(f"{path}: alignment_heads names heads that the model lacks: using the decoder's upper half")
    return tuple((layer, head) for layer in dims.upper_layers for head in heads)


def _is_pair(pair: object) -> bool:
    return isinstance(pair, list) and [type(number) for number in pair] == [int, int]
