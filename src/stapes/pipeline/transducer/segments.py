"""Gathering a window's words into segments: sentences, divided at pauses and where they are too long."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from stapes.options import Options
from stapes.pipeline.transducer.words import SpokenWord, mean_logprob, text_of
from stapes.pipeline.windows import Window
from stapes.results import Segment, Word, compression_ratio
from stapes.util.sentences import ends_sentence

_PAUSE_S, _LONGEST_S = 1.0, 10.0
# A long sentence is divided at its longest pause. These count as that many seconds more.
_CLAUSE_BONUS_S, _MIDDLE_BONUS_S = 0.5, 0.6
# Beyond a word or two, this model is surer than Whisper, on whose scale `logprob_threshold` is.
_LOGPROB_SCALE, _SHORTEST_SURE = 0.4, 8  # tokens


def segments_of(
    spoken: Sequence[SpokenWord], window: Window, options: Options, language: str | None
) -> list[Segment]:
    if not spoken:
        return []
    words = [one.on_clock(window) for one in spoken]
    starts = [0]
    if options.timestamps:
        starts += [at for at in range(1, len(words)) if _are_apart(words[at - 1], words[at], language)]
        starts = [at for edges in pairwise([*starts, len(words)]) for at in _short_parts(words, *edges)]
    logprob, ratio = mean_logprob(spoken), compression_ratio(text_of(spoken).encode())
    least, most = options.logprob_threshold, options.compression_ratio_threshold
    is_short = sum(len(word.emissions) for word in spoken) < _SHORTEST_SURE
    is_improbable = least is not None and logprob < least * (1 if is_short else _LOGPROB_SCALE)
    doubtful = is_improbable or (most is not None and ratio > most)
    return [
        Segment(
            id=0,
            start=words[first].start,
            end=words[end - 1].end,
            text=text_of(spoken[first:end]),
            tokens=tuple(one.token for word in spoken[first:end] for one in word.emissions),
            avg_logprob=logprob,
            no_speech_prob=0.0,  # it has no such token
            compression_ratio=ratio,
            temperature=0.0,
            doubtful=doubtful,
            language=language,
            words=tuple(words[first:end]),
        )
        for first, end in pairwise([*starts, len(words)])
    ]


def _are_apart(before: Word, after: Word, language: str | None) -> bool:
    return after.start - before.end >= _PAUSE_S or ends_sentence(before.word, after.word, language)


def _short_parts(words: Sequence[Word], first: int, end: int) -> Iterator[int]:
    """Yield the index of each part's first word."""
    start_s, length_s = words[first].start, words[end - 1].end - words[first].start
    if length_s <= _LONGEST_S or end - first < 2:
        yield first
        return

    def merit(at: int) -> float:
        before, after = words[at - 1], words[at]
        share = (after.start - start_s) / length_s
        is_clause = not before.word[-1].isalnum()
        return (
            after.start - before.end + _CLAUSE_BONUS_S * is_clause + _MIDDLE_BONUS_S * 4 * share * (1 - share)
        )

    cut = max(range(first + 1, end), key=merit)
    yield from _short_parts(words, first, cut)
    yield from _short_parts(words, cut, end)
