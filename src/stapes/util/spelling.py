"""Comparing texts that are spelled differently."""

_ALIKE = 0.7  # the share of their letters that match


def bare_letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def folded(name: str) -> str:
    """Return a file's name as Windows and macOS compare it: without case, and in one Unicode form."""
    import unicodedata

    return unicodedata.normalize("NFD", name).casefold()


def are_alike(letters: str, others: str) -> bool:
    from difflib import SequenceMatcher

    return SequenceMatcher(None, letters, others).ratio() >= _ALIKE
