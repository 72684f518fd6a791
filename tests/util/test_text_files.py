"""Decoding text files: every promised encoding reads rightly, however short or odd the text."""

import random
import unicodedata

import pytest

from stapes.errors import OptionError
from stapes.util.notices import redirect
from stapes.util.text_files import read_text

WESTERN = ["Muñoz", "Zoë", "José", "Müller", "Åsa", "O’Neill", "Œuvre", "€5", "½", "¿¡qué!?", "«»", "é" * 8]
ASCII = [
    "C#",
    "C++",
    "a",
    "ok",
    "!!!???...",
    ",,,;;;",
    "a" * 3000,
    "00:01,000 --> 00:02,000",
    "coding: cp1252",
]
SCRIPTS = [
    "Дом",
    "я",
    "耳",
    "東京",
    "ありがとう",
    "서울",
    "القاهرة",
    "שלום",
    "Αθήνα",
    "नमस्ते",
    "กรุงเทพ",
    "Việt",
    "♪",
    "😀",
]
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.fixture
def read(tmp_path):
    def text_and_warnings(data, **options):
        (path := tmp_path / "terms.txt").write_bytes(data)
        warnings = []
        with redirect(warnings.append):
            return read_text(path, "the list", "save it as UTF-8", 1 << 20, **options), warnings

    return text_and_warnings


def texts(words):
    """Each word alone, and seeded lists of them."""
    rng = random.Random(0)
    yield from (word + ending for word in words for ending in ("", "\n", "\r\n"))
    for _ in range(150):
        chosen = rng.choices(words, k=rng.choice([2, 2, 3, 5, 40]))
        yield rng.choice(["\n", "\r\n", " ", ","]).join(chosen) + rng.choice(["", "\n"])


def test_utf_8_needs_no_mark(read):
    for text in ["", "Muñoz\nZoë\n", *texts(WESTERN + ASCII + SCRIPTS)]:
        assert read(text.encode()) == (text, [])


@pytest.mark.parametrize("encoding", MARKED)
def test_a_byte_order_mark_is_believed_and_removed(read, encoding):
    for text in ["", "Muñoz\nZoë\n", *texts(WESTERN + ASCII + SCRIPTS)]:
        assert read(f"\ufeff{text}".encode(encoding)) == (text, [])


def test_windows_1252_is_read_with_a_warning(read):
    for text in ["Muñoz\nZoë\n", *texts(WESTERN + ASCII)]:
        found, warnings = read(text.encode("cp1252"))
        assert found == text
        assert ["Windows-1252" in warning for warning in warnings] == [True] * (not text.isascii())


def test_random_characters_survive(read):
    rng = random.Random(1)
    alphabet = [chr(code) for code in range(0x20, 0x1FB00) if chr(code).isprintable() and code != 0xFFFD]
    for _ in range(300):
        text = unicodedata.normalize("NFC", "".join(rng.choices(alphabet, k=rng.randint(1, 12))))
        assert read(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))) == (text, [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Muñoz\nZoë".encode("utf-16-le"), "no byte-order mark"),
        ("C#".encode("utf-16-be"), "no byte-order mark"),
        ("Zoë".encode("utf-16")[:-1], "not text"),
        (b"\x81\x8d\x8f", "unknown encoding"),
        ("Zo\ufffd".encode(), "damaged"),
        (b"a" + "é".encode() * (1 << 19), "over 1 MB"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused(read, data, cause):
    with pytest.raises(OptionError, match=cause):
        read(data)


def test_damage_can_be_left_to_the_caller(read):
    assert read("Zo\ufffd".encode(), keep_damage=True) == ("Zo\ufffd", [])
