"""What differs between writing systems: whether words are spaced."""

import unicodedata

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "MYANMAR", "KHMER", "TIBETAN")


def is_unspaced(character: str) -> bool:
    """Return whether the character's script is written with no spaces between words."""
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
