"""Word and character error, and how sure they are."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stapes.datasets.rows import Row
from stapes.errors import StapesError, missing_extra
from stapes.evaluate.inference import hear_rows
from stapes.evaluate.normalise import characters_of, normalise, words_of
from stapes.results import Progress

try:
    import jiwer
except ImportError as error:
    raise missing_extra("scoring", "eval", error) from error

if TYPE_CHECKING:
    from stapes.api import Model

_RESAMPLES = 2000


class Errors(NamedTuple):
    """Of one recording."""

    wrong_words: int
    words: int
    wrong_characters: int
    characters: int


def score_model(
    model: "Model", rows: Sequence[Row], progress: Callable[[Progress], None] | None = None, **options: Any
) -> list[Errors]:
    """In the order of the rows, none of which may fail. The keywords are `transcribe`'s."""
    scored: dict[int, Errors] = {}
    for at, heard in hear_rows(model, rows, progress, **options):
        row = rows[at]
        if isinstance(heard, StapesError):
            raise type(heard)(f"{row.origin}: {heard}") from heard
        scored[at] = count_errors(row.text, heard.text, row.language or heard.language)
    return [scored[at] for at in range(len(rows))]


def count_errors(truth: str, heard: str, language: str | None) -> Errors:
    return compare_words(*normal_words(truth, heard, language))


def normal_words(truth: str, heard: str, language: str | None) -> tuple[list[str], list[str]]:
    """Those of the truth never depend on what was heard, so that all models are held to the same."""
    normal = normalise(truth, language)
    return words_of(normal), words_of(normalise(heard, language, like=normal))


def compare_words(truth: list[str], heard: list[str]) -> Errors:
    letters = characters_of(truth)
    wrong_words = _edits(jiwer.process_words(" ".join(truth), " ".join(heard)))
    return Errors(wrong_words, len(truth), wrong_characters(letters, characters_of(heard)), len(letters))


def wrong_characters(truth: str, heard: str) -> int:
    return _edits(jiwer.process_characters(truth, heard))


def differences(truth: list[str], heard: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Both texts in pieces, side by side. The pieces are in turn the same and different."""
    (chunks,) = jiwer.process_words(" ".join(truth), " ".join(heard)).alignments
    for _, members in groupby(chunks, lambda chunk: chunk.type == "equal"):
        run = list(members)
        yield (
            truth[run[0].ref_start_idx : run[-1].ref_end_idx],
            heard[run[0].hyp_start_idx : run[-1].hyp_end_idx],
        )


def _edits(output: jiwer.WordOutput | jiwer.CharacterOutput) -> int:
    return output.substitutions + output.deletions + output.insertions


def total(scores: Sequence[Errors]) -> Errors:
    return Errors(*map(sum, zip(Errors(0, 0, 0, 0), *scores, strict=True)))


def rates(scores: Sequence[Errors]) -> tuple[float, float]:
    """Word and character error, in percent."""
    wrong_words, words, wrong_letters, letters = total(scores)
    return 100 * wrong_words / max(words, 1), 100 * wrong_letters / max(letters, 1)


def change_interval(before: Sequence[Errors], after: Sequence[Errors]) -> tuple[float, float]:
    """The 95% interval of the change in word error, in points. Pairs cancel how hard each recording is."""
    extra = [new.wrong_words - old.wrong_words for old, new in zip(before, after, strict=True)]
    return interval(extra, [old.words for old in before])


def interval(parts: Sequence[int], wholes: Sequence[int], resamples: int = _RESAMPLES) -> tuple[float, float]:
    """The 95% interval of sum(parts) / sum(wholes), in percent, from drawing their pairs again and again."""
    above, below, random = np.array(parts), np.array(wholes), np.random.default_rng(0)
    at_once = max(1, (1 << 20) // len(parts))  # bounds the memory
    ratios = []
    for done in range(0, resamples, at_once):
        draws = random.integers(len(parts), size=(min(at_once, resamples - done), len(parts)))
        ratios.append(100 * above[draws].sum(1) / below[draws].sum(1).clip(min=1))
    low, high = np.percentile(np.concatenate(ratios), [2.5, 97.5])
    return float(low), float(high)
