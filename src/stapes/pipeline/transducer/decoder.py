"""A transducer's window decoder: from a window to timed segments, through each check that is switched on.

Parakeet does not loop, and its front end evens out the level. But it writes a word for a bark or a sneeze,
and passes over whole sentences after music, in noise, or in a second language. benchmarks/transducer.py
measures the checks.
"""

from collections.abc import Sequence
from functools import partial

from stapes.engines.transducer import Emission, TransduceRequest
from stapes.pipeline.checks import skipped_speech
from stapes.pipeline.checks.hallucination import CLEAR_VOICE
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.transducer.glossary_search import search_with_glossary
from stapes.pipeline.transducer.segments import segments_of
from stapes.pipeline.transducer.setup import TransducerSetup
from stapes.pipeline.transducer.words import SpokenWord, mean_logprob, spoken_words, text_of
from stapes.pipeline.windows import Window, quietest
from stapes.results import Segment
from stapes.units import POSITIONS_PER_SECOND, SAMPLES_PER_POSITION
from stapes.vad.voice_network import is_voiceless, voice_log_odds

# The evidence of speech is the voice network's log-odds, the mean log-probability, and the text's variety.
_A_DISTINCT_TOKEN, _LEAST_VOICE = 0.2, -3.0
_LEAST_EVIDENCE, _LEAST_TO_RECOVER = 1.0, 5.0  # more for a sound that the model has passed over once
_LEAST_VOICE_TO_RETRY = 1.0
_MOST_RETRIES = 3
_LEAST_LEFT_OUT, _SHORTEST_DIVISIBLE = POSITIONS_PER_SECOND // 2, 3 * POSITIONS_PER_SECOND


class TransducerDecoder:
    """Its segments always have their words, which cost nothing."""

    sequential = False
    language_probability = None

    def __init__(self, setup: TransducerSetup) -> None:
        self.options, self.language = setup.options, setup.language
        self.unwritten: list[tuple[float, float]] = []
        self._setup, self._checks = setup, setup.checks
        self._filters = setup.checks.hallucination_filter and setup.options.no_speech_threshold is not None

    def decode(self, window: Window) -> Steps[list[Segment]]:
        if self.skips(window):
            return []
        words = yield from self.transduce(window)
        words = yield from self.with_skipped([] if self.is_made_up(words, window) else words, window)
        return self.segments(words, window)

    def skips(self, window: Window) -> bool:
        """Return whether a window is so clearly without a voice that it need not be encoded."""
        return self._filters and is_voiceless(window.samples)

    def transduce(self, window: Window) -> Steps[list[SpokenWord]]:
        """Return the model's words for a window, unchecked."""
        tokenizer, glossary = self._setup.tokenizer, self._setup.glossary
        search = partial(search_with_glossary, tokenizer, glossary) if glossary else None
        emissions: list[Emission] = yield TransduceRequest(window.samples, search)
        return spoken_words(emissions, tokenizer, window.positions)

    def is_made_up(self, words: Sequence[SpokenWord], window: Window) -> bool:
        return self._filters and not _is_speech(words, window, _LEAST_EVIDENCE)

    def with_skipped(
        self, words: list[SpokenWord], window: Window, known: int = 0
    ) -> Steps[list[SpokenWord]]:
        """Add the words of any speech, after the first `known` positions, that has none."""
        if not self._checks.skipped_speech_recovery:
            return words
        return (yield from self._recover(words, window, known, _MOST_RETRIES))

    def segments(self, words: Sequence[SpokenWord], window: Window) -> list[Segment]:
        return segments_of(words, window, self.options, self.language)

    def _recover(
        self, words: list[SpokenWord], window: Window, known: int, retries: int
    ) -> Steps[list[SpokenWord]]:
        """Decode each gap alone, as there the model has nothing else to attend to."""
        written = [(word.text.encode(), word.span) for word in words]
        gaps = skipped_speech.skipped_spans(window, [(0, known), *(word.span for word in words)])
        if not (gaps or words or known or window.lead):  # a single word is too short to count as a gap
            gaps = [(0, window.positions)] * (window.positions < _SHORTEST_DIVISIBLE)
        for gap in gaps:
            sound = window.part(*gap)
            if (voice := voice_log_odds(sound.samples, CLEAR_VOICE)) < _LEAST_VOICE_TO_RETRY:
                continue
            parts = _parts_to_retry(gap, window) if retries else []
            if not parts and voice >= CLEAR_VOICE:
                self.unwritten.append((sound.clock(0), sound.clock(sound.duration_s)))
            for begin, end in parts:
                found = yield from self.transduce(part := window.part(begin, end))
                is_sure = (
                    _is_speech(found, part, _LEAST_TO_RECOVER)
                    and mean_logprob(found) >= skipped_speech.RETRY_LOGPROB
                )
                found = yield from self._recover(found if is_sure else [], part, 0, retries - 1)
                if found and not skipped_speech.is_echo(text_of(found), gap, written, window):
                    words = words + [word.later_by(begin) for word in found]
        return sorted(words, key=lambda word: word.begin)


def _is_speech(words: Sequence[SpokenWord], window: Window, least: float) -> bool:
    if not words:
        return False
    variety = len({one.token for word in words for one in word.emissions})
    lacking = least - mean_logprob(words) - _A_DISTINCT_TOKEN * variety
    return lacking <= _LEAST_VOICE or voice_log_odds(window.samples, lacking) >= lacking


def _parts_to_retry(gap: tuple[int, int], window: Window) -> list[tuple[int, int]]:
    """Return the gap, or its halves if it is nearly the window that has just given no text for it."""
    begin, end = gap
    if end - begin <= window.positions - _LEAST_LEFT_OUT:
        return [gap]
    if end - begin < _SHORTEST_DIVISIBLE:
        return []
    first, last = ((begin + (end - begin) * thirds // 3) * SAMPLES_PER_POSITION for thirds in (1, 2))
    cut = quietest(window.samples, first, last) // SAMPLES_PER_POSITION
    return [(begin, cut), (cut, end)]
