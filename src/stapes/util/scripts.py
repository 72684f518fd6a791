"""What differs between writing systems: whether words are spaced, and their direction."""

import unicodedata
from collections import Counter

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "MYANMAR", "KHMER", "TIBETAN")
UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
"""The blocks of those scripts, for a character class of a regular expression."""


def is_unspaced(character: str) -> bool:
    """Return whether the character's script is written with no spaces between words."""
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def is_right_to_left(text: str) -> bool:
    """Return whether most of its letters are. The first alone may be that of a foreign name."""
    if text.isascii():
        return False
    directions = Counter(map(unicodedata.bidirectional, text))
    return directions["R"] + directions["AL"] > directions["L"]
