"""Digits spelled out by the rules of each language, so that "23" and "ventitré" are one word."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

import indic_numtowords  # type: ignore[import-untyped]
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

NUMBER = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<by>[ .,'’٬])\d{3}(?:(?P=by)\d{3})*(?!\d)|\d+)(?:[.,٫](?P<part>\d+))?"
)

_LOCALES = {"tl": "fil", "no": "nb"}
_INDIC = ("as", "bn", "gu", "kn", "ml", "mr", "pa", "te", "ur")  # which Unicode's rules lack
_MOST_DIGITS = 15
# CLDR's own forms here are for print, and nobody writes them for speech.
_RESPELLED = {"zh": {"〇": "零"}, "yue": {"〇": "零"}, "ja": {"・": "点"}}


def spellings(number: re.Match[str], language: str | None) -> list[str]:
    """Return the ways to say a match of `NUMBER`, the plainest first: none if the language has no rules."""
    if language is None or not (language in _INDIC or _engine(language)):
        return []
    whole, part = re.sub(r"\D", "", number["whole"]), number["part"]
    forms = _forms(whole, language)
    if part:
        forms = tuple(
            joint.join((before, after))
            for joint in (f" {_decimal_word(language)} ", " ")  # the second as in a time or a price
            for before in forms[:4]
            for after in (_forms(part, language)[0], _digit_by_digit(part, language))
        )
    elif number["by"] == " ":  # perhaps two numbers in a row
        forms += (" ".join(_forms(group, language)[0] for group in number["whole"].split()),)
    return [form.translate(str.maketrans(_RESPELLED.get(language, {}))) for form in forms]


@cache
def _engine(language: str) -> RbnfEngine | None:
    supported = RbnfEngine.get_supported_languages()
    locale = next((name for name in (language, _LOCALES.get(language)) if name in supported), None)
    return RbnfEngine.for_language(locale) if locale else None


@lru_cache(maxsize=4096)
def _forms(digits: str, language: str) -> tuple[str, ...]:
    """Spell a number in each gender and case, as a year, as an ordinal, and digit by digit."""
    counted = len(digits) <= _MOST_DIGITS
    forms = [*_by_rules(int(digits), language)] if counted else []
    forms.insert(0 if int(digits[0]) == 0 else len(forms), _digit_by_digit(digits, language))
    return tuple(dict.fromkeys(forms))


def _by_rules(number: int, language: str) -> Iterator[str]:
    if (engine := _engine(language)) is None:
        yield indic_numtowords.num2words(str(number), lang=language)
        yield from sorted(indic_numtowords.num2words(str(number), lang=language, variations=True))
        return
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.YEAR, FormatPurpose.ORDINAL):
        with suppress(RbnfError, ValueError, RecursionError):  # few languages have every kind
            result = engine.format_number(number, purpose)
            yield from filter(None, (result.text, *result.text_by_ruleset.values()))


def _digit_by_digit(digits: str, language: str) -> str:
    return " ".join(_digit_names(language)[int(digit)] for digit in digits)


@cache
def _digit_names(language: str) -> list[str]:
    return [next(_by_rules(digit, language), str(digit)) for digit in range(10)]


@cache
def _decimal_word(language: str) -> str:
    """Return the word for the decimal point, as read off 3.5: unicode_rbnf gets other fractions wrong."""
    engine, names = _engine(language), _digit_names(language)
    with suppress(RbnfError, ValueError, RecursionError):
        if engine and (
            between := re.fullmatch(f"{names[3]}(.+){names[5]}", engine.format_number("3.5").text)
        ):
            return between[1].strip()
    return ""
