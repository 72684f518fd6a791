"""Where words and phrases begin in Chinese, Japanese and Thai, by BudouX's small models."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate


def phrase_starts(text: str, language: str | None) -> set[int] | None:
    """Return the offsets at which a phrase begins, or None if no model knows the text's script."""
    if any("\u0e01" <= one <= "\u0e5b" for one in text):
        return _starts("thai", text)
    if any("\u3041" <= one <= "\u30fa" for one in text):
        return _starts("japanese", text)
    if not any("\u3400" <= one <= "\u9fff" for one in text):
        return None
    if language == "ja":
        return _starts("japanese", text)
    simplified = text.encode("gb2312", "ignore").decode("gb2312")
    traditional = text.encode("big5", "ignore").decode("big5")
    return _starts(
        "traditional_chinese" if len(traditional) > len(simplified) else "simplified_chinese", text
    )


def _starts(model: str, text: str) -> set[int]:
    return set(accumulate(map(len, _parser(model)(text))))


@cache
def _parser(model: str) -> Callable[[str], list[str]]:
    import budoux

    parser: budoux.Parser = getattr(budoux, f"load_default_{model}_parser")()
    return parser.parse
