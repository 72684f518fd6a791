"""Sources of windows: recordings, read on the caller's thread and only as far ahead as the batch needs."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from stapes.audio import Audio, Recording, audio_name, open_audio
from stapes.ops import Floats
from stapes.pipeline.checks.level import with_soft_speech_raised
from stapes.pipeline.checks.seams import Overlaps, SeamRepair
from stapes.pipeline.context import RequestContext
from stapes.pipeline.recognizer import TranscriptDecoder
from stapes.pipeline.scheduler import Task
from stapes.pipeline.windows import Window, WindowCutter
from stapes.results import Segment, Turn
from stapes.units import SAMPLE_RATE
from stapes.util.notices import redirect
from stapes.vad import Stretch, make_detector

_LEAST_UNWRITTEN_S = 2.0  # amid text, less is mostly a hesitation


class Segmenter:
    """Turns one stream of samples into windows: voice activity detection (VAD), and then cutting."""

    def __init__(self, context: RequestContext) -> None:
        recognizer = context.recognizer
        self._new_cutter = partial(
            WindowCutter, recognizer.window_samples, overlap=recognizer.overlaps_windows
        )
        self._cutter = self._new_cutter()
        self._next_sample = round(context.options.start * SAMPLE_RATE)
        self._detector = make_detector(context.options, self._next_sample)

    def feed(self, block: Floats) -> list[Window]:
        stretches = self._detector.feed(block) if self._detector else [Stretch(self._next_sample, block)]
        self._next_sample += len(block)
        return self._cut(stretches)

    def finish(self) -> list[Window]:
        return self._cut(self._detector.finish() if self._detector else []) + self._flush()

    def _flush(self) -> list[Window]:
        """Make windows of the speech that was found so far, however little it is."""
        windows = self._cutter.finish()
        self._cutter = self._new_cutter()
        return windows

    def _cut(self, stretches: list[Stretch]) -> list[Window]:
        return [window for stretch in stretches for window in self._cutter.feed(*stretch)]


class QueuedWindow(NamedTuple):
    task: Task[list[Segment]]
    settled_s: float
    """No later window of the source has speech before this time."""
    overlaps: Overlaps


class WindowSource(ABC):
    """What makes one transcript: the windows that were read, in order, and how reading ended."""

    def __init__(self, name: str, context: RequestContext) -> None:
        self.name, self.options, self.made_with = name, context.options, context.made_with
        self.queue: deque[QueuedWindow] = deque()
        self.finished = False
        self.urgent = False
        """Whether the caller has nothing to read until the next window is done."""
        self.error: Exception | None = None
        self.warnings: list[str] = []
        self.duration_s: float | None = None
        self.speakers: tuple[str, ...] = ()
        self.turns: tuple[Turn, ...] = ()
        self.diarized_s: float | None = None
        """While speakers are being told apart, which comes before any window: the time reached."""
        self.skips_before_s = 0.0
        """Windows that end sooner are cut as ever, but not decoded."""
        self._context = context
        self._decoders: list[TranscriptDecoder] = []
        self._next_sample = round(context.options.start * SAMPLE_RATE)

    @property
    @abstractmethod
    def decoder(self) -> TranscriptDecoder | None:
        """The decoder whose language is the transcript's."""

    def read_block(self) -> None:
        with self._context.stopwatch.stage("audio"), redirect(self.warnings.append):
            windows = self._read()
            if self.finished:
                self.duration_s = self._next_sample / SAMPLE_RATE
                self._close()
        for queued in (one for one in windows if not self._skips(one.task)):
            queued.task.urgent, self.urgent = self.urgent, False
            self.queue.append(queued)
            self._context.scheduler.submit(queued.task)

    @abstractmethod
    def take(self, queued: QueuedWindow) -> tuple[list[Segment], float]:
        """Take each finished window in turn. Return the segments that are now final, and the time reached."""

    def take_rest(self) -> list[Segment]:
        """Return what `take` still holds after the last window."""
        return []

    def warn_about(self, segments: Sequence[Segment]) -> None:
        """Note what is wrong with the whole transcript."""
        self.warnings += [f"{self.name}: {one}" for one in self._context.recognizer.warnings_about(segments)]
        least_s = _LEAST_UNWRITTEN_S if segments else 0.0
        unwritten = (span for decoder in self._decoders for span in decoder.unwritten)
        if spans := sorted((start, end) for start, end in unwritten if end - start >= least_s):
            self.warnings.append(
                f"{self.name}: the model wrote nothing for {sum(end - start for start, end in spans):.1f} s "
                f"of speech, first at {spans[0][0]:.0f} s; another model may hear it"
            )

    def cancel(self) -> None:
        for queued in self.queue:
            queued.task.cancelled = True
        self.queue.clear()
        self.finished = True
        self._close()

    def _skips(self, task: Task[list[Segment]]) -> bool:
        window = task.window
        return window is not None and window.clock(window.duration_s) < self.skips_before_s

    def _as_asked(self, segments: list[Segment]) -> list[Segment]:
        """Drop the words that were timed only for the source's own use."""
        return segments if self.options.word_timestamps else [replace(one, words=None) for one in segments]

    def _expect(self, duration_s: float | None) -> None:
        if duration_s is not None:
            self.duration_s = min(duration_s, self.options.end or duration_s)

    @abstractmethod
    def _read(self) -> list[QueuedWindow]:
        """Read a block and count its samples, or else set `finished` and perhaps `error`."""

    @abstractmethod
    def _close(self) -> None: ...


class MonoSource(WindowSource):
    """A recording whose channels are mixed down."""

    def __init__(self, audio: Audio, context: RequestContext) -> None:
        super().__init__(audio_name(audio), context)
        self._audio, self._segmenter = audio, Segmenter(context)
        self._decoder = context.recognizer.new_decoder()
        self._decoders.append(self._decoder)
        self._recording: Recording | None = None
        self._blocks: Iterator[Floats] = iter(())
        self._seams = SeamRepair(context.recognizer.vocabulary, context.options.word_timestamps)

    @property
    def decoder(self) -> TranscriptDecoder:
        return self._decoder

    def take(self, queued: QueuedWindow) -> tuple[list[Segment], float]:
        return self._seams.add(queued.task.result(), queued.overlaps), queued.settled_s

    def first_window(self) -> Window | None:
        """Read only as far as the first window, and give up the rest."""
        try:
            while not self.finished:
                if windows := self._read_windows():
                    return windows[0]
            return None
        finally:
            self.cancel()

    def _read(self) -> list[QueuedWindow]:
        try:
            windows = self._read_windows()
        except Exception as error:  # raised in its turn, after the words before it
            self.finished, self.error, windows = True, error, self._segmenter.finish()
        if self._context.recognizer.checks.level:  # not in a dialogue, where soft talk is another's crosstalk
            windows = [with_soft_speech_raised(window) for window in windows]
        return [
            QueuedWindow(Task(self._decoder, one), one.clock(one.duration_s), Overlaps.of(one))
            for one in windows
        ]

    def _read_windows(self) -> list[Window]:
        if self._recording is None:
            self._recording = self._open()
            self._blocks = self._recording.blocks()
            self._expect(self._recording.duration_s)
        if (block := next(self._blocks, None)) is None:
            self.finished = True
            return self._segmenter.finish()
        self._next_sample += len(block)
        return self._segmenter.feed(block)

    def _open(self) -> Recording:
        options = self.options
        return open_audio(
            self._audio,
            sample_rate=self._context.sample_rate,
            start=options.start,
            end=options.end,
            track=options.track,
            channel=options.channel,
        )

    def _close(self) -> None:
        if self._recording is not None:
            self._recording.close()


class RefusedSource(WindowSource):
    """A recording whose own options cannot be honoured. It fails in its turn, and takes no other with it."""

    def __init__(self, name: str, context: RequestContext, error: Exception) -> None:
        super().__init__(name, context)
        self.finished, self.error = True, error

    @property
    def decoder(self) -> None:
        return None

    def take(self, queued: QueuedWindow) -> tuple[list[Segment], float]:
        raise AssertionError("a refused recording has no windows")

    def _read(self) -> list[QueuedWindow]:
        return []

    def _close(self) -> None:
        pass
