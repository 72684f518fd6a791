"""One track with several people, as the pipeline reads it: once for their turns, and then for their words."""

from collections.abc import Generator
from contextlib import ExitStack

from stapes.audio import Audio, Recording
from stapes.audio.parts import Parts
from stapes.diarization.finder import SpeakerFinder, name_speakers
from stapes.diarization.labels import Labeller
from stapes.pipeline.context import RequestContext
from stapes.pipeline.sources import MonoSource, QueuedWindow
from stapes.pipeline.windows import Window
from stapes.results import Segment, Turn
from stapes.util.notices import muted, redirect


class DiarizedSource(MonoSource):
    def __init__(self, audio: Audio, context: RequestContext, finder: SpeakerFinder, from_s: float) -> None:
        """Speakers are told apart from `from_s` on, which for a resumed run is before the options' start."""
        super().__init__(audio, context.with_options(word_timestamps=True))
        self.options, self.made_with = context.options, context.made_with
        self._files = ExitStack()
        self._survey = self._find_speakers(finder, from_s)
        self._labeller: Labeller | None = None

    def take(self, queued: QueuedWindow) -> tuple[list[Segment], float]:
        segments, done_s = super().take(queued)
        if segments and self._labeller is None:
            # Whisper hears words, as in a song, where the other networks hear no speech. They are someone's.
            self._set_turns([Turn(start=0, end=0, speaker=(*self.options.speakers, "Speaker 1")[0])])
            self.turns = ()
        if self._labeller:
            segments = [part for segment in segments for part in self._labeller.divide(segment)]
        return self._as_asked(segments), done_s

    def _read_windows(self) -> list[Window]:
        self.diarized_s = next(self._survey, None)
        return super()._read_windows() if self.diarized_s is None else []

    def _find_speakers(self, finder: SpeakerFinder, from_s: float) -> Generator[float, None, None]:
        self._parts = self._files.enter_context(Parts(self._audio, self._context.sample_rate))
        with muted():  # the second reading gives the same warnings
            recording = self._files.enter_context(self._open_from(from_s))
        recording.warns = False
        self._expect(recording.duration_s)
        survey = finder.survey(1, from_s, self.options)
        yield from (survey.feed(block[None]) for block in recording.blocks())
        recording.close()
        with redirect(lambda message: self.warnings.append(f"{self.name}: {message}")):
            (found,) = survey.finish()
            if found:
                self._set_turns(name_speakers(found, self.options.speakers))

    def _set_turns(self, turns: list[Turn]) -> None:
        self.turns, self.speakers = tuple(turns), tuple(dict.fromkeys(turn.speaker for turn in turns))
        self._labeller = Labeller(turns, self._context.recognizer.vocabulary)

    def _open(self) -> Recording:
        return self._open_from(self.options.start)

    def _open_from(self, start_s: float) -> Recording:
        options = self.options
        channel = None if options.channel is None else options.channel - 1
        return self._parts.open(options.track, channel, start_s, options.end)

    def _close(self) -> None:
        self._survey.close()
        super()._close()
        self._files.close()
