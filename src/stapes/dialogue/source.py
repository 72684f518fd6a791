"""A dialogue as the pipeline reads it: a voice for each speaker, and their segments merged into turns."""

import dataclasses
from collections.abc import Sequence
from typing import cast

from stapes.audio import Audio, audio_name
from stapes.audio.chunks import Samples
from stapes.dialogue.crosstalk import CrosstalkCanceller
from stapes.dialogue.speaker import SpeakerSegmenter
from stapes.dialogue.tracks import SpeakerTracks
from stapes.dialogue.turns import TurnMerger
from stapes.pipeline.scheduler import Task
from stapes.pipeline.sources import RequestContext, WindowSource
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.results import Segment
from stapes.units import SAMPLE_RATE
from stapes.util.notices import notify


class DialogueSource(WindowSource):
    def __init__(self, audio: Audio | Sequence[Audio], order: RequestContext) -> None:
        audios = audio if isinstance(audio, list | tuple) else [cast(Audio, audio)]
        super().__init__(" + ".join(map(audio_name, audios)), order)
        self._cast = SpeakerTracks(audios, self.name, order.options, order.sample_rate)
        self._blocks = self._cast.blocks()
        self._leaks = CrosstalkCanceller()
        self._voices: list[SpeakerSegmenter] = []
        self._turns = TurnMerger(order.scheduler.engine.card.tokenizer, order.options.start)

    @property
    def transcriber(self) -> WhisperDecoder | None:
        lead = max(self._voices, key=lambda voice: voice.spoken_s or 0.0, default=None)
        return lead.transcriber if lead else None

    def take(self, task: Task, segments: list[Segment]) -> tuple[list[Segment], float]:
        voice = next(voice for voice in self._voices if voice.transcriber is task.transcriber)
        for segment in segments:
            voice.spoken_s = (voice.spoken_s or 0.0) + segment.end - segment.start
        self._turns.add([dataclasses.replace(segment, speaker=voice.name) for segment in segments])
        return self._as_asked(self._turns.take(task.end_s)), self._turns.done_s

    def take_rest(self) -> list[Segment]:
        whole = not self.options.start and self.options.end is None and self.error is None
        for voice in self._voices:
            if whole and voice.spoken_s is None:
                note = f"{self.name}: no speech was heard from {voice.name!r}"
                notify(note)
        return self._as_asked(self._turns.take())

    def _as_asked(self, segments: list[Segment]) -> list[Segment]:
        if self.options.word_timestamps:
            return segments
        return [dataclasses.replace(segment, words=None) for segment in segments]

    def _read(self) -> list[Task]:
        block = None
        try:
            block = next(self._blocks)
        except StopIteration:
            self.finished = True
        except Exception as error:  # raised in its turn, after the words before it
            self.finished, self.error = True, error
        self._meet_the_speakers()
        if self.finished:
            return self._hear(self._leaks.finish())
        return [] if block is None else self._hear(self._leaks.feed(block))

    def _meet_the_speakers(self) -> None:
        if self._cast.speakers and not self._voices:
            self.speakers = self._cast.speakers
            self._expect(self._cast.duration_s)
            # Turns are ordered and divided by the times of their words.
            options = dataclasses.replace(self.options, word_timestamps=True)
            order = dataclasses.replace(self._order, options=options)
            self._voices = [SpeakerSegmenter(name, order) for name in self.speakers]

    def _hear(self, blocks: list[Samples]) -> list[Task]:
        self._next_sample += sum(block.shape[1] for block in blocks)
        windows = []
        for row, voice in enumerate(self._voices):
            new = [window for block in blocks for window in voice.feed(block[row])]
            new += voice.finish() if self.finished else []
            windows += [(window, voice.transcriber) for window in new]
        windows.sort(key=lambda pair: pair[0].clock(0))
        settled = [] if self.finished else [voice.settled for voice in self._voices]
        unread_s = min(settled, default=self._next_sample) / SAMPLE_RATE
        # Here a task's `end_s` is the time before which no later task has any speech.
        later_starts = [*(window.clock(0) for window, _ in windows[1:]), unread_s]
        return [
            Task(transcriber, window, min(later_s, unread_s))
            for (window, transcriber), later_s in zip(windows, later_starts, strict=False)
        ]

    def _close(self) -> None:
        self._blocks.close()
        self._cast.close()
