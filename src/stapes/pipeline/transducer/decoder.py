"""A transducer's window decoder: from a window to timed segments, through each check that is switched on."""

from functools import partial

from stapes.engines.transducer import Emission, TransduceRequest
from stapes.pipeline.checks.level import at_speaking_level
from stapes.pipeline.scheduler import Steps
from stapes.pipeline.transducer.glossary_search import search_with_glossary
from stapes.pipeline.transducer.segments import segments_of
from stapes.pipeline.transducer.setup import TransducerSetup
from stapes.pipeline.transducer.words import SpokenWord, spoken_words
from stapes.pipeline.windows import Window
from stapes.results import Segment
from stapes.vad.voice_network import is_voiceless


class TransducerDecoder:
    """Its segments always have their words, which cost nothing."""

    sequential = False
    language_probability = None

    def __init__(self, setup: TransducerSetup) -> None:
        self.options, self.language = setup.options, setup.language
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

    def is_made_up(self, words: list[SpokenWord], window: Window) -> bool:
        return False

    def with_skipped(
        self, words: list[SpokenWord], window: Window, known: int = 0
    ) -> Steps[list[SpokenWord]]:
        yield from ()
        return words

    def segments(self, words: list[SpokenWord], window: Window) -> list[Segment]:
        return segments_of(words, window, self.options, self.language, False)

    def transduce(self, window: Window) -> Steps[list[SpokenWord]]:
        """Return the model's words for a window, unchecked."""
        tokenizer, glossary = self._setup.tokenizer, self._setup.glossary
        samples = at_speaking_level(window.samples, window.levels) if self._checks.level else window.samples
        search = partial(search_with_glossary, tokenizer, glossary) if glossary else None
        emissions: list[Emission] = yield TransduceRequest(samples, search)
        return spoken_words(emissions, tokenizer, window.positions)
