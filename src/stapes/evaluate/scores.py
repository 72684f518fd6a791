"""Word error rate (WER), character error rate (CER), and their bootstrap confidence intervals."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stapes.datasets.rows import Row
from stapes.errors import StapesError, missing_extra
from stapes.evaluate.inference import transcribe_rows
from stapes.evaluate.normalise import characters_of, normalise, words_of
from stapes.evaluate.signs import signs_as_in
from stapes.results import Progress

try:
    import jiwer
except ImportError as error:
    raise missing_extra("scoring", "eval", error) from error

if TYPE_CHECKING:
    from stapes.api import Model

FEWEST_FOR_INTERVAL = 5
"""Resampling fewer rows than this gives an interval that is far too narrow."""
_RESAMPLES = 2000


class ErrorCounts(NamedTuple):
    """The edit distances between a reference and a hypothesis, and the lengths of the reference."""

    wrong_words: int
    words: int
    wrong_characters: int
    characters: int


def score_model(
    model: "Model", rows: Sequence[Row], progress: Callable[[Progress], None] | None = None, **options: Any
) -> list[ErrorCounts]:
    """Return each row's errors, in order, or raise if a row fails. The keywords are `transcribe`'s."""
    scored: dict[int, ErrorCounts] = {}
    for at, hypothesis in transcribe_rows(model, rows, progress, **options):
        row = rows[at]
        if isinstance(hypothesis, StapesError):
            raise type(hypothesis)(f"{row.origin}: {hypothesis}") from hypothesis
        scored[at] = count_errors(row.text, hypothesis.text, row.language or hypothesis.language)
    return [scored[at] for at in range(len(rows))]


def count_errors(reference: str, hypothesis: str, language: str | None) -> ErrorCounts:
    return compare_words(*normalised_words(reference, hypothesis, language))


def normalised_words(reference: str, hypothesis: str, language: str | None) -> tuple[list[str], list[str]]:
    """Normalise both texts. The reference never depends on the hypothesis, so all models meet the same."""
    normal = normalise(reference, language)
    if language != "en":  # its normaliser knows the signs
        hypothesis = signs_as_in(reference, hypothesis)
    return words_of(normal), words_of(normalise(hypothesis, language, like=normal))


def compare_words(reference: list[str], hypothesis: list[str]) -> ErrorCounts:
    letters = characters_of(reference)
    wrong_words = _edits(jiwer.process_words(" ".join(reference), " ".join(hypothesis)))
    return ErrorCounts(
        wrong_words, len(reference), wrong_characters(letters, characters_of(hypothesis)), len(letters)
    )


def wrong_characters(reference: str, hypothesis: str) -> int:
    return _edits(jiwer.process_characters(reference, hypothesis))


def differences(reference: list[str], hypothesis: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield both texts in aligned pieces, which are in turn the same and different."""
    (chunks,) = jiwer.process_words(" ".join(reference), " ".join(hypothesis)).alignments
    for _, members in groupby(chunks, lambda chunk: chunk.type == "equal"):
        run = list(members)
        yield (
            reference[run[0].ref_start_idx : run[-1].ref_end_idx],
            hypothesis[run[0].hyp_start_idx : run[-1].hyp_end_idx],
        )


def _edits(output: jiwer.WordOutput | jiwer.CharacterOutput) -> int:
    return output.substitutions + output.deletions + output.insertions


def total(scores: Sequence[ErrorCounts]) -> ErrorCounts:
    return ErrorCounts(*map(sum, zip(ErrorCounts(0, 0, 0, 0), *scores, strict=True)))


def rates(scores: Sequence[ErrorCounts]) -> tuple[float, float]:
    """Return WER and CER, in percent."""
    wrong_words, words, wrong_letters, letters = total(scores)
    return 100 * wrong_words / max(words, 1), 100 * wrong_letters / max(letters, 1)


def change_interval(
    before: Sequence[ErrorCounts], after: Sequence[ErrorCounts]
) -> tuple[float, float] | None:
    """Return the paired 95% interval of the change in WER, in points, or None if too few rows have words."""
    if sum(bool(old.words) for old in before) < FEWEST_FOR_INTERVAL:
        return None
    extra = [new.wrong_words - old.wrong_words for old, new in zip(before, after, strict=True)]
    return bootstrap_interval(extra, [old.words for old in before])


def bootstrap_interval(
    parts: Sequence[int], wholes: Sequence[int], resamples: int = _RESAMPLES
) -> tuple[float, float]:
    """Return the 95% interval of sum(parts) / sum(wholes), in percent, by the percentile bootstrap."""
    above, below, random = np.array(parts), np.array(wholes), np.random.default_rng(0)
    at_once = max(1, (1 << 20) // len(parts))  # bounds the memory
    ratios = []
    for done in range(0, resamples, at_once):
        draws = random.integers(len(parts), size=(min(at_once, resamples - done), len(parts)))
        ratios.append(100 * above[draws].sum(1) / below[draws].sum(1).clip(min=1))
    low, high = np.percentile(np.concatenate(ratios), [2.5, 97.5])
    return float(low), float(high)
