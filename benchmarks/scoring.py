"""Error rates of transcripts, and the paired comparison of two sets of them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from stapes.evaluate.scores import bootstrap_interval, count_errors, wrong_characters

RESAMPLES = 10_000
UNSPACED_LANGUAGES = {"zh", "ja", "yue", "th"}
# A loop is a phrase said three times or more in a row, over more text than "no, no, no".
REPETITION = re.compile(r"(.{1,200}?)\1{2,}")
MIN_LOOP_CHARACTERS = 30


@dataclass(frozen=True)
class Score:
    """The errors of one hypothesis against its reference, in words or in characters."""

    errors: int
    length: int
    looped: bool


@dataclass(frozen=True)
class Difference:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


def word_score(reference: str, hypothesis: str) -> Score:
    errors = count_errors(reference, hypothesis, "en")
    return Score(errors.wrong_words, errors.words, _loops(hypothesis) and not _loops(reference))


def character_score(reference: str, hypothesis: str, language: str) -> Score:
    """Count character errors, capped at 100% so that one loop cannot outweigh a whole language."""
    reference_letters, hypothesis_letters = _letters(reference, language), _letters(hypothesis, language)
    errors = wrong_characters(reference_letters, hypothesis_letters)
    return Score(
        min(errors, len(reference_letters)),
        len(reference_letters),
        _loops(hypothesis) and not _loops(reference),
    )


def error_percent(scores: Sequence[Score]) -> float:
    return 100 * sum(score.errors for score in scores) / sum(score.length for score in scores)


def compare(pairs: Sequence[tuple[Score, Score]], relative: bool) -> Difference:
    """Return the change from each pair's first to its second, in points or in percent of the first."""
    extra = [new.errors - old.errors for old, new in pairs]
    scale = [old.errors if relative else old.length for old, _ in pairs]
    return Difference(100 * sum(extra) / max(sum(scale), 1), *bootstrap_interval(extra, scale, RESAMPLES))


def _letters(text: str, language: str = "") -> str:
    # This normalizes less than `stapes eval` does: digits and words in brackets stay.
    text = unicodedata.normalize("NFKC", text).lower()
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()
    return ("" if language in UNSPACED_LANGUAGES else " ").join(words)


def _loops(text: str) -> bool:
    return any(len(match[0]) >= MIN_LOOP_CHARACTERS for match in REPETITION.finditer(_letters(text) + " "))
