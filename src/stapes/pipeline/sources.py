"""Reading recordings ahead of the scheduler, on the caller's thread."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stapes.audio import Audio, Recording, audio_name, open_audio
from stapes.ops import Floats
from stapes.options import Options
from stapes.pipeline.scheduler import Scheduler, Task
from stapes.pipeline.whisper.decoder import WhisperDecoder
from stapes.pipeline.windows import Window, WindowCutter
from stapes.results import Segment
from stapes.search.glossary import Glossary
from stapes.units import SAMPLE_RATE, SAMPLES_PER_POSITION
from stapes.util.stopwatch import Stopwatch
from stapes.vad import Stretch, make_detector


@dataclass(frozen=True)
class RequestContext:
    """What the recordings of one call have in common."""

    scheduler: Scheduler
    stopwatch: Stopwatch
    options: Options
    prompt: Sequence[int]
    glossary: Glossary | None
    sample_rate: int


class Segmenter:
    """One stream of samples on its way to windows, and the transcriber of those."""

    def __init__(self, order: RequestContext) -> None:
        engine, options = order.scheduler.engine, order.options
        self.transcriber = WhisperDecoder(engine, options, order.prompt, order.glossary)
        self._window_samples = engine.card.dims.n_audio_ctx * SAMPLES_PER_POSITION
        self._cutter = WindowCutter(self._window_samples)
        self._next_sample = round(options.start * SAMPLE_RATE)
        self._detector = make_detector(options, self._next_sample)

    def feed(self, block: Floats) -> list[Window]:
        stretches = self._detector.feed(block) if self._detector else [Stretch(self._next_sample, block)]
        self._next_sample += len(block)
        return self._cut(stretches)

    def finish(self) -> list[Window]:
        return self._cut(self._detector.finish() if self._detector else []) + self._flush()

    def _flush(self) -> list[Window]:
        """Make windows of the speech that was found so far, however little it is."""
        windows = self._cutter.finish()
        self._cutter = WindowCutter(self._window_samples)
        return windows

    def _cut(self, stretches: list[Stretch]) -> list[Window]:
        return [window for stretch in stretches for window in self._cutter.feed(*stretch)]


class WindowSource(ABC):
    """What makes one transcript: the windows that were read, in order, and how reading ended."""

    def __init__(self, name: str, order: RequestContext) -> None:
        self.name, self.options = name, order.options
        self.tasks: deque[Task] = deque()
        self.finished = False
        self.urgent = False
        """Whether the caller has nothing to read until the next window is done."""
        self.error: Exception | None = None
        self.duration_s: float | None = None
        self.speakers: tuple[str, ...] = ()
        self._order = order
        self._next_sample = round(order.options.start * SAMPLE_RATE)

    @property
    @abstractmethod
    def transcriber(self) -> WhisperDecoder | None:
        """The one whose language is the transcript's."""

    def read_block(self) -> None:
        with self._order.stopwatch.stage("audio"):
            tasks = self._read()
            if self.finished:
                self.duration_s = self._next_sample / SAMPLE_RATE
                self._close()
        for task in tasks:
            task.urgent, self.urgent = self.urgent, False
            self.tasks.append(task)
            self._order.scheduler.submit(task)

    def take(self, task: Task, segments: list[Segment]) -> tuple[list[Segment], float]:
        """Given each task's segments in turn: those that are now final, and up to what time they are."""
        return segments, task.end_s

    def take_rest(self) -> list[Segment]:
        """What `take` still holds after the last task."""
        return []

    def cancel(self) -> None:
        for task in self.tasks:
            task.cancelled = True
        self.tasks.clear()
        self.finished = True
        self._close()

    def _expect(self, duration_s: float | None) -> None:
        if duration_s is not None:
            self.duration_s = min(duration_s, self.options.end or duration_s)

    @abstractmethod
    def _read(self) -> list[Task]:
        """Read a block and count its samples, or else set `finished` and perhaps `error`."""

    @abstractmethod
    def _close(self) -> None: ...


class MonoSource(WindowSource):
    """A recording whose channels are heard together."""

    def __init__(self, audio: Audio, order: RequestContext) -> None:
        super().__init__(audio_name(audio), order)
        self._audio, self._voice = audio, Segmenter(order)
        self._recording: Recording | None = None
        self._blocks: Iterator[Floats] = iter(())

    @property
    def transcriber(self) -> WhisperDecoder:
        return self._voice.transcriber

    def _read(self) -> list[Task]:
        try:
            block = self._next_block()
        except Exception as error:  # raised in its turn, after the words before it
            block, self.error = None, error
        self.finished = block is None
        self._next_sample += 0 if block is None else len(block)
        windows = self._voice.finish() if block is None else self._voice.feed(block)
        return [Task(self.transcriber, window, window.clock(window.duration_s)) for window in windows]

    def _next_block(self) -> Floats | None:
        if self._recording is None:
            options, rate = self.options, self._order.sample_rate
            self._recording = open_audio(
                self._audio, sample_rate=rate, start=options.start, end=options.end, track=options.track
            )
            self._blocks = self._recording.blocks()
            self._expect(self._recording.duration_s)
        return next(self._blocks, None)

    def _close(self) -> None:
        if self._recording is not None:
            self._recording.close()


class ReadAhead:
    """The recordings of one call, read far enough to keep the batch full and no further."""

    def __init__(self, readings: Iterator[WindowSource], order: RequestContext) -> None:
        self._readings: Iterator[WindowSource] | None = readings
        self._upcoming: deque[WindowSource] = deque()
        self._failure: Exception | None = None
        self._begun = False
        self._limit = 2 * order.scheduler.engine.capacity

    def next_reading(self) -> WindowSource | None:
        if self._upcoming or self._add_reading():
            self._upcoming[0].urgent, self._begun = not self._begun, True
            return self._upcoming.popleft()
        if self._failure is not None:
            raise self._failure
        return None

    def read_more(self, current: WindowSource) -> bool:
        """Read a block of `current`, or else of a later recording. False if there is no call for one."""
        if not current.finished and not current.tasks:
            current.read_block()
            return True
        readings = [current, *self._upcoming]
        if sum(task.outcome is None for reading in readings for task in reading.tasks) >= self._limit:
            return False
        unread = next((reading for reading in readings if not reading.finished), None)
        if unread is not None:
            unread.read_block()
            return True
        # Recordings that give no windows, or whose results nobody reads, must not pile up either.
        return len(self._upcoming) < 8 * self._limit and self._add_reading()

    def cancel(self) -> None:
        self._readings = None
        for reading in self._upcoming:
            reading.cancel()
        self._upcoming.clear()

    def _add_reading(self) -> bool:
        try:
            if self._readings is not None:
                self._upcoming.append(next(self._readings))
        except StopIteration:
            self._readings = None
        except Exception as error:  # the caller's iterable failed, which is no fault of the recordings before
            self._readings, self._failure = None, error
        return self._readings is not None
