"""The library's entry points."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, TypeVar, cast

from stapes.audio import Audio, audio_name
from stapes.call_options import Arguments, CallOptions, keywords_of, over
from stapes.checkpoints.sources import base_name
from stapes.devices.placement import place_model
from stapes.engines import Engine, ModelSpec
from stapes.errors import ModelError, OptionError
from stapes.model.variants import Abilities
from stapes.options import (
    DEFAULT_MODEL,
    EngineChoice,
    EngineName,
    LoadOptions,
    Options,
    Precision,
    check_keywords,
    from_keywords,
)
from stapes.pipeline.checks import Checks
from stapes.pipeline.context import RequestContext
from stapes.pipeline.read_ahead import ReadAhead
from stapes.pipeline.recognizer import Recognizer
from stapes.pipeline.scheduler import Scheduler, Task
from stapes.pipeline.sources import MonoSource, RefusedSource, WindowSource
from stapes.pipeline.stream import Stream
from stapes.pipeline.whisper.recognizer import WhisperRecognizer
from stapes.results import Progress, Result
from stapes.util import log, model_store
from stapes.util.stopwatch import Stopwatch
from stapes.vad import check_detector

if TYPE_CHECKING:
    from stapes.checkpoints import ModelSource
    from stapes.diarization import Diarizer
    from stapes.diarization.finder import SpeakerFinder
    from stapes.engines.transducer import Transducer, TransducerSpec
    from stapes.live import Live
    from stapes.pipeline.async_stream import AsyncStream

_Output = TypeVar("_Output")
_Recordings: TypeAlias = Audio | Sequence[Audio]
"""What makes one transcript. Only a dialogue can be a list."""


class Clip:
    """A recording for `Model.stream_many`, with a span or other options that override the call's."""

    def __init__(self, audio: _Recordings, options: Options | None = None, **keywords: Any) -> None:
        check_keywords([*(one.name for one in fields(Options)), "sample_rate", "diarize_from"], keywords)
        self.audio, self.options = audio, over(options, keywords)


class _Running(NamedTuple):
    """All that holds a model's memory in this process."""

    make_engine: "Callable[[Stopwatch], Engine | Transducer]"
    engine: "Engine | Transducer"
    scheduler: Scheduler
    stopwatch: Stopwatch
    diarizers: dict[str | None, "Diarizer"]
    """By speaker model, once asked for."""

    @classmethod
    def start(cls, make_engine: "Callable[[Stopwatch], Engine | Transducer]") -> Self:
        stopwatch = Stopwatch()
        engine = make_engine(stopwatch)
        return cls(make_engine, engine, Scheduler(engine), stopwatch, {})


class Model:
    """A loaded model, from `load`. Any number of threads may use it at once, and share its batches."""

    def __init__(self, model: str | os.PathLike[str], options: LoadOptions) -> None:
        began = time.perf_counter()
        self._store = model_store.current.get().changed(options.cache_dir, options.offline)
        with model_store.using(self._store):
            placement = place_model(model, options)
        self._source, config = placement.source, placement.config
        self.name: str = self._source.name
        self.engine: EngineName = config.engine
        self.device: str = config.device
        self.placement: str = str(placement)
        """Where and how it runs, in one line."""
        self.kernels: str | None = placement.kernels
        """Not public: it is for our own reports."""
        self.precision: Precision = config.precision
        self.threads: int = config.threads
        self._running: _Running | None = _Running.start(placement.loaded)
        self.languages: tuple[str, ...] = self.spec.languages
        """The codes of the languages that this model knows."""
        self.abilities: Abilities = self.spec.abilities
        """Not public: our own front ends ask it what the model can do."""
        self.checks = Checks(level=self.abilities.needs_level)
        """Not public: a benchmark switches a check off here to measure it."""
        log.info("loaded %s in %.2f s: %s", self.name, time.perf_counter() - began, self.placement)

    def close(self) -> None:
        """Cancel the work in flight, and give the model's memory back. It cannot be used again."""
        running, self._running = self._running, None
        if running is None:
            return
        if not running.scheduler.is_inherited:
            running.scheduler.close()
        del running
        from stapes.engines.memory import return_freed_memory

        return_freed_memory(self.engine, self.device)
        log.info("closed %s", self.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _Running:
        if (running := self._running) is None:
            raise ModelError(f"{self.name}: the model is closed; load it again")
        if running.scheduler.is_inherited:
            running = self._running = _Running.start(running.make_engine)
        return running

    @property
    def scheduler(self) -> Scheduler:
        """The owner of the engine in this process. Not public."""
        return self._open().scheduler

    @property
    def source(self) -> "ModelSource":
        """The files that it was loaded from. Not public."""
        return self._source

    @property
    def spec(self) -> "ModelSpec | TransducerSpec":
        """Its shape and vocabulary. Not public: it is for our own front ends."""
        return self._open().engine.spec

    @property
    def stage_seconds(self) -> dict[str, float]:
        """The time spent so far in each stage. Reading audio overlaps the others. Not public."""
        return self._open().stopwatch.seconds()

    @keywords_of(Arguments)
    def transcribe(self, audio: _Recordings, options: CallOptions) -> Result:
        """Transcribe a path, a file object, bytes or an array.

        With `dialogue`, `audio` may also be a list with a recording for each speaker."""
        return next(self._streams([audio], options)).result()

    @keywords_of(Arguments)
    def stream(self, audio: _Recordings, options: CallOptions) -> Stream:
        """Like `transcribe`, but gives each segment as soon as it is ready."""
        return next(self._streams([audio], options))

    @keywords_of(Arguments)
    async def transcribe_async(self, audio: _Recordings, options: CallOptions) -> Result:
        """Like `transcribe`, for asyncio. Cancelling the task stops the work."""
        async with self._async_stream(audio, options) as stream:
            return await stream.result()

    @keywords_of(Arguments)
    def stream_async(self, audio: _Recordings, options: CallOptions) -> "AsyncStream":
        """Like `stream`, for `async for`. Cancelling the task stops the work."""
        return self._async_stream(audio, options)

    @keywords_of(Arguments)
    def stream_many(
        self, audio: Iterable[_Recordings | Clip], options: CallOptions
    ) -> Generator[Stream, None, None]:
        """Yield a stream for each recording or `Clip`, in order. Later ones are read ahead."""
        if isinstance(audio, str | bytes | os.PathLike | Clip):
            raise OptionError("stream_many takes several recordings; use stream for one")
        return self._streams(audio, options)

    @keywords_of(Arguments)
    def detect_language(self, audio: Audio, options: CallOptions) -> dict[str, float]:
        """Return each language's probability in the first 30 s of speech, the likeliest first, if any."""
        context = self._context(options)
        detector = context.recognizer.language_detector()
        if (window := MonoSource(audio, context).first_window()) is None:
            return {}
        (probs,) = self.run_tasks([Task(detector, window)])
        return probs

    def listen(self, options: Options | None = None, **keywords: Any) -> "Live":
        """Transcribe audio as it arrives: feed samples, receive events. The keywords are `transcribe`'s."""
        from stapes.live import Live

        return Live(self._context(from_keywords(CallOptions, over(options, keywords))))

    def align(self, audio: Audio, text: str, options: Options | None = None, **keywords: Any) -> Result:
        """Time a script: a segment with words for each of its lines. The keywords are `transcribe`'s."""
        from stapes.pipeline.text_alignment import script_lines, time_script

        if not isinstance(text, str) or not (lines := script_lines(text)):
            raise OptionError(f"the script must be text with words in it, not {text!r:.40}")
        chosen = over(options, {"word_timestamps": True} | keywords)
        if chosen.get("dialogue") or chosen.get("diarize") or chosen["word_timestamps"] is not True:
            raise OptionError(
                "align times the words of one track: it cannot tell speakers apart, or do without word times"
            )
        stream = self.stream(audio, **chosen)
        return time_script(lines, stream.result(), stream.name, self.spec.tokenizer.encode)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one GGUF file that `load` takes, with its weights as they were in the source."""
        from stapes.conversion.convert import write_model

        self._open()
        with model_store.using(self._store):
            write_model(self._source, Path(path), "gguf", "lossless")

    def check_options(self, **options: Any) -> None:
        """Raise or warn as `transcribe` would for these keywords, and start no work. Not public."""
        self._context(from_keywords(CallOptions, options))

    def diarizer(self, speaker_model: str | None = None, segmentation: Path | None = None) -> "Diarizer":
        """Return the networks that tell speakers apart, which are loaded at their first use. Not public."""
        from stapes.diarization import Diarizer

        if speaker_model not in (diarizers := self._open().diarizers):
            with model_store.using(self._store.changed(None, model_store.current.get().offline)):
                diarizers[speaker_model] = Diarizer(
                    speaker_model, threads=self.threads, segmentation_model=segmentation
                )
        return diarizers[speaker_model]

    def run_tasks(self, tasks: Iterable[Task[_Output]]) -> Generator[_Output, None, None]:
        """Yield the results of tasks that bring their own window decoders, in order. Not public."""
        return self.scheduler.run(tasks)

    def _context(self, options: CallOptions, like: Recognizer | None = None) -> RequestContext:
        """Check the options. `like` is the call's own, whose work and warnings a clip does not repeat."""
        _, engine, scheduler, stopwatch, _ = self._open()
        recognizer: Recognizer
        if isinstance(engine.spec, ModelSpec):
            recognizer = WhisperRecognizer.of(self.name, engine, options, self.checks, like)
        else:
            from stapes.pipeline.transducer.recognizer import TransducerRecognizer

            recognizer = TransducerRecognizer.of(self.name, engine.spec, options, self.checks, like)
        check_detector(options)
        facts = self._source.public_facts | {"engine": self.engine, "precision": self.precision}
        return RequestContext(scheduler, stopwatch, recognizer, options.sample_rate, facts)

    def _finder(self, options: Options) -> "SpeakerFinder | None":
        if not options.diarize:
            return None
        from stapes.diarization.finder import SpeakerFinder

        return SpeakerFinder(self.diarizer(options.speaker_model), options.voices)

    def _async_stream(self, audio: _Recordings, options: CallOptions) -> "AsyncStream":
        from stapes.pipeline.async_stream import AsyncStream

        def open_stream(progress: Callable[[Progress], None] | None, cancel: threading.Event) -> Stream:
            return next(self._streams([audio], replace(options, progress=progress, cancel=cancel)))

        return AsyncStream(open_stream, options.progress, options.cancel)

    def _streams(
        self, items: Iterable[_Recordings | Clip], options: CallOptions
    ) -> Generator[Stream, None, None]:
        context, finder = self._context(options), self._finder(options)

        def source_of(item: _Recordings | Clip) -> WindowSource:
            if not isinstance(item, Clip):
                return _source(item, context, finder, options.diarize_from)
            try:
                own = replace(options, **item.options)
                is_alike = item.options.keys().isdisjoint(("diarize", "voices", "speaker_model"))
                own_finder = finder if is_alike else self._finder(own)
                return _source(
                    item.audio, self._context(own, context.recognizer), own_finder, own.diarize_from
                )
            except OptionError as error:
                return RefusedSource(audio_name(cast(Audio, item.audio)), context, error)

        read_ahead = ReadAhead(map(source_of, items), self._open().engine.capacity)

        def streams() -> Generator[Stream, None, None]:
            try:
                while (source := read_ahead.next_source()) is not None:
                    yield Stream(source, read_ahead, context.scheduler, options.progress, options.cancel)
            finally:
                read_ahead.cancel()

        return streams()


def _source(
    audio: _Recordings, context: RequestContext, finder: "SpeakerFinder | None", diarize_from: float | None
) -> WindowSource:
    from_s = context.options.start if diarize_from is None else diarize_from
    if context.options.dialogue:
        from stapes.dialogue.source import DialogueSource

        return DialogueSource(audio, context, finder, from_s)
    if finder:
        from stapes.diarization.source import DiarizedSource

        return DiarizedSource(cast(Audio, audio), context, finder, from_s)
    return MonoSource(cast(Audio, audio), context)  # opening refuses a list


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    engine: EngineChoice = LoadOptions.engine,
    device: str = LoadOptions.device,
    threads: int | None = LoadOptions.threads,
    precision: Precision | None = LoadOptions.precision,
    adapter: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    offline: bool = LoadOptions.offline,
) -> Model:
    """Load a model by name, hub id, folder or file, downloading it the first time unless `offline`.

    The default is the base that `adapter` names, or else small. `cache_dir` holds the downloads.
    """
    options = LoadOptions(
        engine=engine,
        device=device,
        threads=threads,
        precision=precision,
        adapter=None if adapter is None else os.fspath(adapter),
        cache_dir=None if cache_dir is None else os.fspath(cache_dir),
        offline=offline,
    )
    if model is None:
        with model_store.using(model_store.current.get().changed(options.cache_dir, offline)):
            model = DEFAULT_MODEL if adapter is None else base_name(adapter)
    return Model(model, options)
