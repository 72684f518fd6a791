"""A dialogue as the pipeline reads it: a segmenter for each speaker, and their segments merged into turns."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from stapes.audio import Audio, audio_name
from stapes.audio.chunks import Samples
from stapes.dialogue.crosstalk import CrosstalkCanceller
from stapes.dialogue.speaker import SpeakerSegmenter
from stapes.dialogue.tracks import SpeakerTracks, Survey
from stapes.dialogue.turns import TurnMerger
from stapes.pipeline.checks.seams import Overlaps
from stapes.pipeline.context import RequestContext
from stapes.pipeline.recognizer import TranscriptDecoder
from stapes.pipeline.scheduler import Task
from stapes.pipeline.sources import QueuedWindow, WindowSource
from stapes.results import Segment
from stapes.units import SAMPLE_RATE

if TYPE_CHECKING:
    from stapes.diarization.finder import SpeakerFinder
    from stapes.diarization.labels import Labeller

_OPENING_S = 60.0  # of speech, within which a language is settled


class DialogueSource(WindowSource):
    def __init__(
        self,
        audio: Audio | Sequence[Audio],
        context: RequestContext,
        finder: "SpeakerFinder | None",
        from_s: float,
    ) -> None:
        """With a `finder`, the people on each track are told apart, from `from_s` on."""
        audios = audio if isinstance(audio, list | tuple) else [cast(Audio, audio)]
        super().__init__(" + ".join(map(audio_name, audios)), context)
        self._tracks = SpeakerTracks(audios, self.name, context.options, context.sample_rate)
        survey = Survey(from_s, partial(self._diarize, finder, from_s)) if finder else None
        self._blocks = self._tracks.blocks(survey)
        self._labellers: dict[str, Labeller] = {}
        self._crosstalk = CrosstalkCanceller()
        self._segmenters: list[SpeakerSegmenter] = []
        self._turns = TurnMerger(context.recognizer.vocabulary, context.options.start)
        self._openings_s = defaultdict[object, float](float)

    @property
    def decoder(self) -> TranscriptDecoder | None:
        lead = max(self._segmenters, key=lambda speaker: speaker.spoken_s or 0.0, default=None)
        return lead.decoder if lead else None

    def take(self, queued: QueuedWindow) -> tuple[list[Segment], float]:
        speaker = next(speaker for speaker in self._segmenters if speaker.decoder is queued.task.decoder)
        segments = speaker.seams.add(queued.task.result(), queued.overlaps)
        for segment in segments:
            speaker.spoken_s = (speaker.spoken_s or 0.0) + segment.end - segment.start
        if labeller := self._labellers.get(speaker.name):
            self._turns.add([part for segment in segments for part in labeller.divide(segment)])
        else:
            self._turns.add([dataclasses.replace(segment, speaker=speaker.name) for segment in segments])
        known_s = min(queued.settled_s, *(one.seams.held_from_s for one in self._segmenters))
        return self._as_asked(self._turns.take(known_s)), self._turns.done_s

    def take_rest(self) -> list[Segment]:
        whole = (
            not (self.options.start or self.skips_before_s) and self.options.end is None and not self.error
        )
        for speaker in self._segmenters:
            if whole and speaker.spoken_s is None:
                self.warnings.append(f"{self.name}: no speech was heard from {speaker.name!r}")
        return self._as_asked(self._turns.take())

    def _skips(self, task: Task[list[Segment]]) -> bool:
        """Decode each speaker's opening all the same, so that their language is that of an unbroken run."""
        if not (task.window and super()._skips(task)):
            return False
        if self.options.languages or self._openings_s[task.decoder] >= _OPENING_S:
            return True
        if not task.window.trail:  # or else its text would be held for a window that never comes
            self._openings_s[task.decoder] += task.window.duration_s
        return False

    def _read(self) -> list[QueuedWindow]:
        block = None
        try:
            block = next(self._blocks)
        except StopIteration:
            self.finished = True
        except Exception as error:  # raised in its turn, after the words before it
            self.finished, self.error = True, error
        self._add_speakers()
        if self.finished:
            return self._segment(self._crosstalk.finish())
        return [] if block is None else self._segment(self._crosstalk.feed(block))

    def _diarize(self, finder: "SpeakerFinder", from_s: float, blocks: Iterator[Samples]) -> Iterator[None]:
        from stapes.diarization.finder import name_within_track
        from stapes.diarization.labels import Labeller

        def without_crosstalk() -> Iterator[Samples]:  # or each voice would be found on the other tracks too
            canceller = CrosstalkCanceller()
            for block in blocks:
                yield from canceller.feed(block)
            yield from canceller.finish()

        survey = finder.survey(len(self._tracks.speakers), from_s, self.options)
        for block in without_crosstalk():
            self.diarized_s = survey.feed(block)
            yield None
        self.diarized_s, names, turns = None, [], []
        for track, found in zip(self._tracks.speakers, survey.finish(), strict=True):
            own = name_within_track(found, track)
            names += [turn.speaker for turn in own] or [track]
            turns += own
            if own:
                self._labellers[track] = Labeller(own, self._context.recognizer.vocabulary)
        self.speakers, self.turns = (
            tuple(dict.fromkeys(names)),
            tuple(sorted(turns, key=lambda turn: turn.start)),
        )

    def _add_speakers(self) -> None:
        if self._tracks.speakers and not self._segmenters:
            self.speakers = self.speakers or self._tracks.speakers
            self._expect(self._tracks.duration_s)
            # Turns are ordered and divided by the times of their words.
            context = self._context.with_options(word_timestamps=True)
            self._segmenters = [SpeakerSegmenter(name, context) for name in self._tracks.speakers]
            self._decoders += [speaker.decoder for speaker in self._segmenters]

    def _segment(self, blocks: list[Samples]) -> list[QueuedWindow]:
        self._next_sample += sum(block.shape[1] for block in blocks)
        windows = []
        for row, speaker in enumerate(self._segmenters):
            new = [window for block in blocks for window in speaker.feed(block[row])]
            new += speaker.finish() if self.finished else []
            windows += [(window, speaker.decoder) for window in new]
        windows.sort(key=lambda pair: pair[0].clock(0))
        settled = [] if self.finished else [speaker.settled for speaker in self._segmenters]
        unread_s = min(settled, default=self._next_sample) / SAMPLE_RATE
        later_starts = [*(window.clock(0) for window, _ in windows[1:]), unread_s]
        return [
            QueuedWindow(Task(decoder, window), min(later_s, unread_s), Overlaps.of(window))
            for (window, decoder), later_s in zip(windows, later_starts, strict=False)
        ]

    def _close(self) -> None:
        self._blocks.close()
        self._tracks.close()
