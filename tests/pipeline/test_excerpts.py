"""A part of a segment keeps the tokens of its own words, whatever script they spell."""

from dataclasses import replace

import pytest

from stapes.pipeline.excerpts import excerpt
from tests.pipeline.checks.test_seams import segment
from tests.support.scripted import TOKENIZER


@pytest.mark.parametrize(
    ("text", "spelled"),
    [
        ([" One,", " two", " three."], [b" One,", b" two", b" three."]),
        ([" Љубав,", " џеп", " и њива."], [b" Ljubav,", " džep".encode(), b" i njiva."]),
        ([" Ljubav,", " džep", " i njiva."], [" Љубав,".encode(), " џеп".encode(), " и њива.".encode()]),
        (["𫚭的", "头", "发。"], ["鱲的".encode(), "頭".encode(), "髮。".encode()]),
        (["他\ufffd", "的", "书"], ["他".encode() + b"\xe7\x9a", "的".encode(), "书".encode()]),
    ],
    ids=["same", "to Cyrillic", "to Latin", "to simplified", "half a character"],
)
def test_each_part_has_its_own_tokens(text, spelled):
    whole, begin = replace(segment("".join(text), 0), tokens=tuple(b"".join(spelled))), 0
    for characters, tokens in zip(text, spelled, strict=True):
        part = excerpt(whole, begin, begin + len(characters), TOKENIZER)
        assert (part.text, bytes(part.tokens)) == (characters, tokens)
        begin += len(characters)
