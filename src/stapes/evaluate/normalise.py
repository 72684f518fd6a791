"""Text normalisation for WER and CER: it removes the differences that make no sound."""

import re
import unicodedata
from functools import cache

from stapes.errors import missing_extra
from stapes.util.scripts import is_unspaced
from stapes.util.transliteration import transliterate
from stapes.util.unspoken import spoken_text

try:
    from opencc import OpenCC
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    from stapes.evaluate.numbers import NUMBER, spellings
except ImportError as error:
    raise missing_extra("scoring", "eval", error) from error

_english = cache(EnglishTextNormalizer)
_to_simplified = cache(OpenCC)
_basic = BasicTextNormalizer(preserve_marks=True)  # the marks are the vowels of Hindi and Thai
_NUMBER_AND_ENDING = re.compile(NUMBER.pattern + r"(?P<ending>-?[^\W\d_]{1,3}\b)?")
# Letters and marks that writers of a language use or leave out at will.
_VARIANTS: dict[str | None, dict[int, int | None]] = {
    "ru": str.maketrans("ёЁ", "еЕ", ""),
    "ro": str.maketrans("şŞţŢ", "șȘțȚ", ""),
    "ar": dict.fromkeys([*range(0x064B, 0x0653), 0x0670, 0x0640]),  # harakat, the dagger alif and tatweel
}
_REACH = 200  # characters, around a number's own place, in which its spelling is looked for


def normalise(text: str, language: str | None, like: str = "") -> str:
    """Apply Whisper's published normaliser, but keep speech in round brackets, and put numbers in one form.

    Where a number can be said in several ways, it is spelled as in the normalised text `like`.
    """
    text = "".join(one for one in text if unicodedata.category(one) != "Cf")
    # The normalisers drop whatever is in brackets, and take the signs in "2 < 3 and 5 > 4" for a pair.
    text = re.sub(r"<(?=[\s\d=])", " ", spoken_text(text))
    if language == "en":  # its rules for contractions know only the straight apostrophe
        return " ".join(_english()(text.replace("’", "'")).split())
    text = _in_one_spelling(unicodedata.normalize("NFKC", text), language)
    if language in ("tr", "az"):
        text = text.replace("İ", "i").replace("I", "ı")
    return _plain(_NUMBER_AND_ENDING.sub(lambda number: _spelled(number, language, like), text))


def words_of(normal: str) -> list[str]:
    """Split normalised text into words. In a script without spaces, each character with its marks is one."""
    words: list[str] = []
    for chunk in normal.split():
        if chunk.isascii():
            words.append(chunk)
            continue
        words.append(chunk[0])
        for one in chunk[1:]:
            if unicodedata.category(one)[0] != "M" and (is_unspaced(one) or is_unspaced(words[-1][0])):
                words.append(one)
            else:
                words[-1] += one
    return words


def characters_of(words: list[str]) -> str:
    """Join words into the text that CER counts, with a space only where the script calls for one."""
    spaced = [not is_unspaced(word[0]) for word in words]
    return "".join(" " * (at > 0 and spaced[at - 1] and spaced[at]) + word for at, word in enumerate(words))


def _in_one_spelling(text: str, language: str | None) -> str:
    """Convert a language that has two scripts or spellings to the one which needs no guesses."""
    if language in _VARIANTS:
        return text.translate(_VARIANTS[language])
    if language in ("zh", "yue"):
        return str(_to_simplified("t2s").convert(text))
    return transliterate([text], "Latn")[0] if language in ("sr", "bs") else text


def _plain(text: str) -> str:
    return " ".join(_basic(text.replace("\u200b", "")).split())


def _spelled(number: re.Match[str], language: str | None, like: str) -> str:
    if not (forms := [form for form in map(_plain, spellings(number, language)) if form]):
        return number[0]
    forms = [_in_one_spelling(form, language) for form in forms]
    ending = (number["ending"] or "").lstrip("-").lower()
    # Korean writes a counter and its particles straight after the number.
    joined = language == "ko" and bool(ending or number.string[number.end() :][:1].isalpha())
    form = _nearest(forms, like, len(like) * number.start() // len(number.string), joined) or forms[0]
    if form != forms[0] and form.endswith(ending):  # an ordinal, as "premier" is for "1er"
        ending = ""
    return f" {form}{'' if joined else ' '}{ending}"


def _nearest(forms: list[str], text: str, place: int, joined: bool) -> str | None:
    """Return the form that stands nearest to `place` in the text, with the spaces that it has there."""
    if not text:
        return None
    pattern = "|".join(
        " ?".join(map(re.escape, form.replace(" ", ""))) for form in sorted(forms, key=len, reverse=True)
    )
    if not is_unspaced(forms[0][0]):
        pattern = rf"(?<!\S)(?:{pattern})" + ("" if joined else r"(?!\S)")
    reach = _REACH + len(text) // 20
    found = re.compile(pattern).finditer(text, max(0, place - reach), place + reach)
    nearest = min(found, key=lambda match: abs(match.start() - place), default=None)
    return nearest[0] if nearest else None
