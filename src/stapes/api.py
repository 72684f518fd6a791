"""The library's entry points."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar, cast

from stapes.audio import Audio
from stapes.devices.placement import place_model
from stapes.engines import ModelSpec
from stapes.errors import AudioError, OptionError
from stapes.options import (
    DEFAULT_MODEL,
    EngineChoice,
    EngineName,
    LoadOptions,
    Options,
    Precision,
    from_keywords,
)
from stapes.pipeline.scheduler import Scheduler
from stapes.pipeline.sources import MonoSource, ReadAhead, RequestContext, WindowSource
from stapes.pipeline.stream import Stream
from stapes.pipeline.whisper.fallback import prompt_room
from stapes.results import Progress, Result
from stapes.search.glossary import Glossary
from stapes.units import SAMPLE_RATE
from stapes.util.notices import notify
from stapes.util.stopwatch import Stopwatch
from stapes.vad import check_detector

if TYPE_CHECKING:
    from stapes.live import Live

_Keywords = ParamSpec("_Keywords")
_Input = TypeVar("_Input")
_Output = TypeVar("_Output")
_Recordings: TypeAlias = Audio | Sequence[Audio]
"""What makes one transcript. Only a dialogue can be a list."""


@dataclass(frozen=True, kw_only=True)
class _CallOptions(Options):
    """The options, and what only a program can give."""

    sample_rate: int = SAMPLE_RATE
    progress: Callable[[Progress], None] | None = None
    cancel: threading.Event | None = None


def _keywords_of(
    declaration: Callable[_Keywords, _CallOptions],
) -> Callable[
    [Callable[["Model", _Input, _CallOptions], _Output]],
    Callable[Concatenate["Model", _Input, _Keywords], _Output],
]:
    """Give a method the fields of the options as its keywords, typed, without declaring them again.

    `declaration` is for the type checker, which reads the keywords from it.
    """

    def decorate(method: Callable[["Model", _Input, _CallOptions], _Output]) -> Any:
        def call(self: "Model", audio: _Input, *none: _Keywords.args, **options: _Keywords.kwargs) -> _Output:
            if none:
                raise TypeError(f"{method.__name__}() takes options by keyword, as in language='en'")
            return method(self, audio, from_keywords(_CallOptions, options))

        call.__name__, call.__qualname__, call.__doc__ = method.__name__, method.__qualname__, method.__doc__
        return call

    return decorate


class Model:
    """A loaded model, from `load`. Any number of threads may use it at once, and share its batches."""

    def __init__(self, model: str | os.PathLike[str], options: LoadOptions) -> None:
        choice = place_model(model, options)
        self._source, plan = choice.source, choice.config
        self.name: str = self._source.name
        self.engine: EngineName = plan.engine
        self.device: str = plan.device
        self.placement: str = str(choice)
        """Where and how it runs, in one line."""
        self.kernels: str | None = choice.kernels
        """Not public: it is for our own reports."""
        self.precision: Precision = plan.precision
        self.threads: int = plan.threads
        self._make_engine = choice.loaded
        self._start()

    def _start(self) -> None:
        self._stopwatch = Stopwatch()
        self._scheduler = Scheduler(self._make_engine(self._stopwatch))
        self._process = os.getpid()

    @property
    def card(self) -> ModelSpec:
        """Its shape and its vocabulary. Not public: it is for our own front ends."""
        return self._scheduler.engine.card

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of the languages that this model knows."""
        return self.card.tokenizer.languages

    @property
    def stage_seconds(self) -> dict[str, float]:
        """The time spent so far in each stage. Reading audio overlaps the others. Not public."""
        return self._stopwatch.seconds()

    @_keywords_of(_CallOptions)
    def transcribe(self, audio: _Recordings, options: _CallOptions) -> Result:
        """Transcribe a path, a file object, bytes or an array. The keywords are the fields of `Options`,
        and `sample_rate` (of an array), `progress` (a function of `Progress`) and `cancel` (an Event).
        With `dialogue`, `audio` may also be a list with a recording for each speaker."""
        return next(self._streams([audio], options)).result()

    @_keywords_of(_CallOptions)
    def stream(self, audio: _Recordings, options: _CallOptions) -> Stream:
        """Like `transcribe`, but gives each segment as soon as it is ready."""
        return next(self._streams([audio], options))

    @_keywords_of(_CallOptions)
    def stream_many(
        self, audio: Iterable[_Recordings], options: _CallOptions
    ) -> Generator[Stream, None, None]:
        """A stream for each recording, in order. Later ones are read ahead, to fill the batches."""
        if isinstance(audio, str | bytes | os.PathLike):
            raise OptionError("stream_many takes several recordings; use stream for one")
        return self._streams(audio, options)

    @_keywords_of(_CallOptions)
    def detect_language(self, audio: Audio, options: _CallOptions) -> dict[str, float]:
        """Each language's probability in the first 30 s of speech, the likeliest first. Empty if silent."""
        from stapes.pipeline.detection import language_odds

        return language_odds(audio, self._order(options))

    def listen(self, **options: Any) -> "Live":
        """Transcribe audio as it arrives: feed samples, receive events. The keywords are `transcribe`'s."""
        from stapes.live import Live

        return Live(self._order(from_keywords(_CallOptions, options)))

    def align(self, audio: Audio, text: str, **options: Any) -> Result:
        """Time a script: a segment with words for each of its lines. The keywords are `transcribe`'s."""
        from stapes.pipeline.text_alignment import script_lines, time_script

        if not isinstance(text, str) or not (lines := script_lines(text)):
            raise OptionError(f"the script must be text with words in it, not {text!r:.40}")
        if options.get("dialogue") or options.pop("word_timestamps", True) is not True:
            raise OptionError(
                "align times the words of one track: it cannot do dialogue, or without word times"
            )
        stream = self.stream(audio, word_timestamps=True, **options)
        heard = stream.result()
        if not heard.segments:
            raise AudioError(f"{stream.name}: no speech was heard, so the script cannot be timed")
        segments = time_script(lines, heard.segments, self.card.tokenizer.encode)
        if len(unheard := [one for one in segments if one.doubtful]) == len(segments):
            raise AudioError(
                f"{stream.name}: the script is not what is said there, which begins {heard.text[:60]!r}"
            )
        if unheard:
            notify(
                f"{stream.name}: {len(unheard)} of the script's {len(segments)} lines were not heard, "
                f"and their times are guesses; the first is {unheard[0].text.strip()[:60]!r}"
            )
        return replace(heard, segments=tuple(segments))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one GGUF file that `load` takes, with its weights as they were in the source."""
        from stapes.conversion.convert import write_model

        write_model(self._source, Path(path), "gguf", "lossless")

    def _order(self, options: _CallOptions) -> RequestContext:
        if self._process != os.getpid():  # forked, perhaps in the middle of a step
            self._start()
        scheduler = self._scheduler
        self._check(options)
        terms = [term.strip() for term in options.glossary if term.strip()]
        glossary = Glossary(terms, self.card.tokenizer) if terms else None
        return RequestContext(
            scheduler, self._stopwatch, options, self._prompt_tokens(options), glossary, options.sample_rate
        )

    def _streams(self, audios: Iterable[_Recordings], options: _CallOptions) -> Generator[Stream, None, None]:
        order = self._order(options)
        read_ahead = ReadAhead(_readings(iter(audios), order), order)

        def streams() -> Generator[Stream, None, None]:
            try:
                while (reading := read_ahead.next_reading()) is not None:
                    yield Stream(reading, read_ahead, order.scheduler, options.progress, options.cancel)
            finally:
                read_ahead.cancel()

        return streams()

    def _check(self, options: Options) -> None:
        dims, tokenizer, _ = self.card
        try:
            self._scheduler.engine.check(options)
            for language in options.languages:
                tokenizer.language_token(language)
            if options.task == "translate" and not tokenizer.multilingual:
                raise OptionError("this model knows only English, and cannot translate")
        except OptionError as error:
            raise OptionError(f"{self.name}: {error}") from None
        check_detector(options)
        if options.task == "translate" and dims.n_text_layer < dims.n_audio_layer:
            message = "turbo and distilled models were not trained to translate; large-v3 and medium were"
            notify(f"{self.name}: {message}")

    def _prompt_tokens(self, options: Options) -> list[int]:
        if not options.prompt or not options.prompt.strip():
            return []
        dims, tokenizer, _ = self.card
        tokens, room = tokenizer.encode(" " + options.prompt.strip()), prompt_room(dims.n_text_ctx)
        if len(tokens) > room:
            message = f"the prompt has {len(tokens)} tokens, and the model sees only the last {room}"
            notify(message)
        return tokens[-room:]


def _readings(audios: Iterator[_Recordings], order: RequestContext) -> Iterator[WindowSource]:
    if order.options.dialogue:
        from stapes.dialogue.source import DialogueSource

        return (DialogueSource(audio, order) for audio in audios)
    return (MonoSource(cast(Audio, audio), order) for audio in audios)  # opening refuses a list


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    engine: EngineChoice = LoadOptions.engine,
    device: str = LoadOptions.device,
    threads: int | None = LoadOptions.threads,
    precision: Precision | None = LoadOptions.precision,
    adapter: str | os.PathLike[str] | None = None,
) -> Model:
    """Load a model by name, hub id, folder or file, downloading it the first time."""
    adapter = None if adapter is None else os.fspath(adapter)
    return Model(
        model,
        LoadOptions(engine=engine, device=device, threads=threads, precision=precision, adapter=adapter),
    )
