"""Lists as people type them: the bullets and numbers before their items."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

# Word's bullets are pasted as private characters of the Symbol font, or as "o" and a tab.
BULLETS = "•◦▪▫‣⁃∙●○■□◆◇▶►➢➤✓✔✅☐☑★\uf0a7\uf0b7\uf0d8\uf0fc"
_BULLET = re.compile(rf"(?:(?:[{BULLETS}·・]\ufe0f?|(?:[-*+>–—−→]+|=>|->)\s|o\t|\[[ xX]\]\s)\s*)+")
_TIGHT_BULLET = re.compile(r"[-*–—](?=[^\W_])(?!.*\*)")
_SURE_NUMBER = re.compile(r"(?:[(（]?(?:\d{1,5}\.?|[a-zA-Z]|[ivx]{1,5})[)）]\s|\[\d{1,5}\]\s|[①-⒛])\s*")
_NUMBER = re.compile(
    r"[(（]?(?:(?:\d{1,3}\.)+(?=\d+\.?\s))?(\d{1,5})(\.(?!\d)|[)）．、:,;]|\s+[-–—]\s|\s)\s*(?=\S)"
    r"|([a-zA-Z]|[ivxIVX]{2,5})(\.)\s+"
)
_ROMAN: tuple[str, ...] = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
_ROMAN += tuple(f"x{numeral}" for numeral in _ROMAN)


def without_markers(lines: Sequence[str]) -> list[str]:
    """Return each line without its bullet or number.

    What may be part of an item, as in "1. FC Köln", "E. coli" or "*NSYNC", is a marker only among its like.
    """
    tight = Counter(line[0] for line in lines if _TIGHT_BULLET.match(line))
    lines = [
        line[1:] if _TIGHT_BULLET.match(line) and tight[line[0]] >= min(2, len(lines)) else line
        for line in lines
    ]
    lines = [_after(_BULLET, line) for line in lines]
    numbered = _numbered(lines)
    return [
        _after(_BULLET, _after(_NUMBER if at in numbered else _SURE_NUMBER, line))
        for at, line in enumerate(lines)
    ]


def _after(marker: re.Pattern[str], line: str) -> str:
    return line[found.end() :] if (found := marker.match(line)) else line


def _numbered(lines: Sequence[str]) -> set[int]:
    """Return the indexes of the lines that begin with the numbers or letters of a list."""
    kinds: dict[tuple[str, str], dict[int, str]] = {}
    for at, line in enumerate(lines):
        if found := _NUMBER.match(line):
            label = found[1] or found[3]
            case = "digits" if found[1] else "capitals" if label.isupper() else "letters"
            kinds.setdefault((case, (found[2] or found[4]).strip()), {})[at] = label.lower()
    numbered: set[int] = set()
    for (case, mark), labels in kinds.items():
        values = [*labels.values()]
        if case != "digits":  # or they are initials
            counts = len(values) >= (3 if case == "capitals" else 2) and any(
                values[0] == order[0]
                and all(
                    after == order[0] or (before, after) in pairwise(order)
                    for before, after in pairwise(values)
                )
                and order[1] in values
                for order in ("abcdefghijklmnopqrstuvwxyz", _ROMAN)
            )
        else:
            steps = sum(int(after) == int(before) + 1 for before, after in pairwise(values))
            if mark in ("", ",", ";"):  # "1 Kings" and "2 Kings" differ only in their numbers
                rests = {_after(_NUMBER, lines[at]) for at in labels}
                counts = int(values[0]) <= 1 and 2 * steps >= len(values) == len(rests) > 1
                counts = counts and 2 * len(values) > len(lines)
            else:  # items may have been deleted, or all be "1." as Markdown allows
                counts = 2 * steps >= len(values) or 2 * len(values) > len(lines)
        if counts:
            numbered.update(labels)
    return numbered
