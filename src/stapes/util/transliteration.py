"""Conversion between the scripts of one language: simplified and traditional Chinese, and Serbian's two."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise

_HAN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]+"
_CYRILLIC = "абвгдђежзијклљмнњопрстћуфхцчџш"
_LATIN = "a b v g d đ e ž z i j k l lj m n nj o p r s t ć u f h c č dž š"
# In these stems the two letters are two sounds.
_NO_DIGRAPH = r"(?i)^(in(?=jek)|kon(?=ju[gn])|nad(?=ž)|pod(?=ž)|van(?=jez)|tan(?=jug))"


def transliterate(pieces: Sequence[str], script: str, terms: Sequence[str] = ()) -> list[str]:
    """Return the pieces of a text in an ISO 15924 script. Wherever one of `terms` is, it stays as spelled.

    Chinese is converted as a whole, since a character's form depends on its neighbours.
    """
    if script in ("Cyrl", "Latn"):
        kept = {word for term in terms for word in term.split()}
        convert = _to_cyrillic if script == "Cyrl" else _to_latin
        return [
            re.sub(r"\w+(?:[.@/]\w+)*", lambda word: word[0] if word[0] in kept else convert(word[0]), piece)
            for piece in pieces
        ]
    text = "".join(pieces)
    converted, folded = _to_chinese(text, script), simplified(text)
    for term in terms:
        if not term.isascii() and (key := _folded_term(term)) in folded:
            for found in re.finditer(re.escape(key), folded):
                converted = converted[: found.start()] + term + converted[found.end() :]
    return [converted[begin:end] for begin, end in pairwise([0, *accumulate(map(len, pieces))])]


def simplified(text: str) -> str:
    """Return a text in which the traditional characters are simplified, one for one."""
    return re.sub(_HAN, lambda run: _opencc("t2s", run[0]), text)


@lru_cache(maxsize=4)  # every window asks about the same glossary
def is_traditional(text: str) -> bool:
    """Return whether a text has characters that are only traditional, and none that is only simplified."""
    return simplified(text) != text and not _only_simplified(text)


_folded_term = lru_cache(maxsize=1 << 16)(simplified)


def _to_chinese(text: str, script: str) -> str:
    has_traditional = simplified(text) != text

    def convert(clause: re.Match[str]) -> str:
        # Each of OpenCC's directions spoils text that is already in its target: 干預 would become 幹預.
        strays = _only_simplified(clause[0])
        if script == "Hans":
            return _opencc("tw2s", clause[0].translate(strays)) if has_traditional else clause[0]
        if has_traditional and not strays:
            return clause[0]
        return _opencc("s2hk" if script == "Hant-HK" else "s2tw", _opencc("t2s", clause[0]))

    return re.sub(_HAN, convert, text)


def _only_simplified(text: str) -> dict[int, str]:
    """Return a text's characters that Big5 lacks and that have a traditional form, with that form."""
    outside = {one for run in re.findall(_HAN, text) for one in run if not one.encode("cp950", "ignore")}
    return {ord(one): form for one in outside if (form := _opencc("s2t", one)) != one}


def _opencc(direction: str, characters: str) -> str:
    convert = _converter(direction)
    # Words are cut from the result by their lengths, which a few of its phrases may change.
    if len(converted := convert(characters)) == len(characters):
        return converted
    return "".join(convert(one)[:1] for one in characters)


@cache
def _converter(direction: str) -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC(direction).convert
    return convert


@cache
def _letter_pairs() -> dict[str, str]:
    """Return each Latin letter or digraph of Serbian, in each case, with its Cyrillic letter."""
    pairs = dict(zip(_LATIN.split(), _CYRILLIC, strict=True))
    capitals = {case(latin): one.upper() for case in (str.upper, str.title) for latin, one in pairs.items()}
    return pairs | capitals


def _to_latin(word: str) -> str:
    latin = {cyrillic: letters for letters, cyrillic in _letter_pairs().items()}
    converted = "".join(latin.get(letter, letter) for letter in word)
    return converted.upper() if len(word) > 1 and word.isupper() else converted


def _to_cyrillic(word: str) -> str:
    pairs = _letter_pairs()
    is_foreign = any(
        one.isalpha() and one.lower() not in pairs and one.lower() not in _CYRILLIC for one in word
    )
    if is_foreign or re.search(r"[a-z]{2}[.@/][a-z]{2}|^[IVX]{2,}$", word):  # an address or a Roman numeral
        return word
    parts = re.split(_NO_DIGRAPH, word)
    return "".join(pairs.get(one, one) for part in parts for one in re.findall("(?i)lj|nj|dž|.", part))
