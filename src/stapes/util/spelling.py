"""Telling that two texts are readings of the same sound."""

_ALIKE = 0.7  # the share of their letters that match


def bare_letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def are_alike(letters: str, others: str) -> bool:
    from difflib import SequenceMatcher

    return SequenceMatcher(None, letters, others).ratio() >= _ALIKE
