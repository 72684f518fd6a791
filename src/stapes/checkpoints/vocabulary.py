"""Vocabularies as files store them: GPT-2's spelling, with one printable character for each byte."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from stapes.checkpoints import hub
from stapes.checkpoints.folders import VOCABULARIES, read_json, read_list
from stapes.errors import ModelError
from stapes.languages import LANGUAGES
from stapes.model.tokenizer import N_ENGLISH_PIECES, N_TIMESTAMPS, Tokenizer
from stapes.util.notices import notify

END_OF_TEXT = "<|endoftext|>"
STANDARD_VOCABULARIES = {
    51864: "openai/whisper-tiny.en",
    51865: "openai/whisper-tiny",
    51866: "openai/whisper-tiny",  # large-v3 adds only a special token
}
"""For each size of vocabulary, a repository that has its ordinary tokens."""

_CONTROLS = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
# Printable bytes stand for themselves, and the others take the characters from U+0100 on.
_UNPRINTABLE = (*range(33), *range(127, 161), 173)
_SPELLING = {byte: byte for byte in range(256)} | {byte: 256 + n for n, byte in enumerate(_UNPRINTABLE)}
_BYTES = {character: byte for byte, character in _SPELLING.items()}
_ALPHABET = frozenset(map(chr, _BYTES))


def build_tokenizer(path: Path, spellings: Sequence[str], n_vocab: int) -> Tokenizer:
    """Build a tokenizer from the ordinary tokens, in order."""
    n_languages = n_vocab - len(spellings) - 2 - len(_CONTROLS) - N_TIMESTAMPS
    english_as_multilingual = len(spellings) == N_ENGLISH_PIECES and n_languages != 99
    if n_languages not in (99, 100) or english_as_multilingual:
        raise ModelError(
            f"{path}: {len(spellings)} ordinary tokens and Whisper's special ones "
            f"do not make the model's {n_vocab}: the vocabulary was extended, or is another model's"
        )
    text = "".join(spellings)
    if not _ALPHABET.issuperset(text) or not _ALPHABET.issubset(spellings):
        raise ModelError(f"{path}: the vocabulary is damaged, or is not Whisper's byte-level one")
    offsets = np.cumsum([0, *map(len, spellings)], dtype=np.uint32)
    return Tokenizer(text.translate(_BYTES).encode("latin-1"), offsets, n_vocab)


def ordinary_tokens(path: Path, spellings: list[str], n_vocab: int) -> Tokenizer:
    """Build a tokenizer from a list that may go on into the special tokens."""
    spellings = spellings[: spellings.index(END_OF_TEXT)] if END_OF_TEXT in spellings else spellings
    lost_empty_token = len(spellings) == N_ENGLISH_PIECES and n_vocab in (51865, 51866)
    return build_tokenizer(path, spellings + [""] * lost_empty_token, n_vocab)


def find_tokenizer(path: Path, folder: Path, n_vocab: int) -> Tokenizer:
    """Read the vocabulary in a model's folder, or else the standard one of that size."""
    for name in VOCABULARIES:
        if (folder / name).is_file():
            return read_vocabulary(folder / name, n_vocab)
    lack = f"{path}: there is no {' or '.join(VOCABULARIES[:2])}"
    tokenizer = standard_tokenizer(lack, n_vocab)
    notify(f"{lack}: using the vocabulary of {STANDARD_VOCABULARIES[n_vocab]}")
    return tokenizer


def standard_tokenizer(lack: str, n_vocab: int) -> Tokenizer:
    """Read Whisper's own vocabulary of this size from the hub. `lack` tells errors why it is needed."""
    if n_vocab not in STANDARD_VOCABULARIES:
        raise ModelError(f"{lack}, and no standard vocabulary has {n_vocab} tokens")
    try:
        file = hub.vocabulary_file(STANDARD_VOCABULARIES[n_vocab])
    except ModelError as error:
        raise ModelError(f"{lack}, and the standard one is out of reach: {error}") from error
    return read_vocabulary(file, n_vocab, borrowed=True)


def read_vocabulary(path: Path, n_vocab: int, *, borrowed: bool = False) -> Tokenizer:
    """Read one of `VOCABULARIES`. One that is `borrowed` has no say about the special tokens."""
    if path.stem == "vocabulary":
        return ordinary_tokens(path, read_list(path), n_vocab)
    ids = read_json(path)
    added: list[Any] = []
    if isinstance(ids.get("model"), dict):
        ids, added = ids["model"].get("vocab"), ids.get("added_tokens") or []
    try:
        specials = {token["content"]: token["id"] for token in added}
        by_id = {token: spelling for spelling, token in ids.items()}
        if n_vocab in (51865, 51866):
            by_id.setdefault(N_ENGLISH_PIECES, "")  # some tools drop the empty token when they save
        eot = specials.get(END_OF_TEXT, ids.get(END_OF_TEXT, len(by_id)))
        spellings = [by_id[token] for token in range(eot)]
    except (AttributeError, KeyError, TypeError) as error:
        raise ModelError(f"{path}: the vocabulary is damaged, or is not Whisper's") from error
    tokenizer = build_tokenizer(path, spellings, n_vocab)
    place = specials.get("<|notimestamps|>", tokenizer.no_timestamps)
    if place != tokenizer.no_timestamps and not borrowed:
        raise ModelError(
            f"{path}: <|notimestamps|> is token {place!r:.40}, "
            f"but a Whisper with {n_vocab} tokens has it at {tokenizer.no_timestamps}"
        )
    return tokenizer


def spell_tokens(tokenizer: Tokenizer) -> list[str]:
    """Return every token's spelling, the special ones and the timestamps included."""
    text = spell(bytes(tokenizer.pieces))
    codes = list(LANGUAGES)[: tokenizer.translate - tokenizer.sot - 1]
    times = (f"{step / 50:.2f}" for step in range(N_TIMESTAMPS))
    return [
        *(text[start:stop] for start, stop in pairwise(tokenizer.offsets.tolist())),
        *(f"<|{name}|>" for name in ("endoftext", "startoftranscript", *codes, *_CONTROLS, *times)),
    ]


def spell_merges(tokenizer: Tokenizer) -> list[str]:
    """Return the BPE merges that other programs need. A piece's merge is the last step in encoding it."""
    ranks = tokenizer.ranks()
    merges = []
    for piece, rank in ranks.items():
        parts = [piece[at : at + 1] for at in range(len(piece))]
        while len(parts) > 2:
            first, at = min((ranks.get(a + b, rank), at) for at, (a, b) in enumerate(pairwise(parts)))
            if first >= rank:
                break
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        if len(parts) == 2:
            merges.append(f"{spell(parts[0])} {spell(parts[1])}")
    return merges


def spell(piece: bytes) -> str:
    return piece.decode("latin-1").translate(_SPELLING)
