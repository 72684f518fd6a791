"""Every option, declared once. The command builds its flags from these fields."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from stapes.errors import OptionError
from stapes.languages import language_code, language_tag

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Declared = TypeVar("_Declared", bound="DataclassInstance")

Precision = Literal["int8", "f16", "bf16", "f32"]
Backend = Literal[
    "cpu", "cuda", "rocm", "mps", "directml", "tensorrt", "migraphx", "openvino", "coreml", "webgpu"
]
EngineName = Literal["native", "onnx", "ctranslate2", "torch", "litert"]
EngineChoice = Literal["auto", EngineName]
Vad = Literal["energy", "silero", "off"]
Task = Literal["transcribe", "translate"]
Voices = str | Mapping[str, str | bytes | Sequence[str | bytes]]
"""A folder of samples, or each name's samples as paths or as the bytes of files."""

DEFAULT_MODEL = "small"
MAX_BEAM_SIZE = 32
MAX_SPEAKERS = 16  # in a dialogue
MAX_DIARIZED_SPEAKERS = 100
MAX_TERM_LENGTH = 200  # characters
MAX_THREADS = 1024
SPEAKER_OPTIONS = ("dialogue", "diarize", "speakers", "num_speakers", "voices", "speaker_model")
ARROW = r"=+ ?>|[⇒⟹\uf0e8]|＝＞"
"""What stands between the two sides of a replacement, as it is typed or as Word corrects it."""


class Unasked(int):
    """A default that can be told from the same number when a user gives it."""


def about(text: str, metavar: str | None = None) -> dict[str, Any]:
    return {"help": text, "metavar": metavar}


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """How a model runs."""

    engine: EngineChoice = field(
        default="auto",
        metadata=about(f"what computes: {', '.join(get_args(EngineName))} or auto", "ENGINE"),
    )
    device: str = field(
        default="auto",
        metadata=about("cpu, gpu, or one such as cuda:1 that stapes doctor lists", "DEVICE"),
    )
    threads: int | None = field(
        default=None, metadata=about("threads to compute on (default: the cores this process may use)", "N")
    )
    precision: Precision | None = field(
        default=None,
        metadata=about("the arithmetic of the large products (default: int8 if native, f16 on a GPU)"),
    )
    adapter: str | None = field(
        default=None,
        metadata=about("a PEFT LoRA adapter to merge into the model (default model: its base)", "DIR"),
    )
    cache_dir: str | None = field(
        default=None, metadata=about("the folder that holds downloads (default: Hugging Face's cache)", "DIR")
    )
    offline: bool = field(default=False, metadata=about("fail instead of downloading a model"))

    def __post_init__(self) -> None:
        _check_choice("engine", self.engine, get_args(EngineChoice))
        _check_type("device", self.device, str, "a name such as cpu, gpu or cuda:1")
        object.__setattr__(self, "device", self.device.strip().lower())
        kind, colon, number = self.device.partition(":")
        _check_choice("device", kind, ("auto", "gpu", *get_args(Backend)))
        if colon and (kind in ("auto", "cpu") or not number.isdecimal() or len(number) > 3):
            raise OptionError(f"device must be a name, or a GPU's such as cuda:1, not {self.device!r}")
        if self.precision is not None:
            _check_choice("precision", self.precision, get_args(Precision))
        if self.threads is not None:
            check_number("threads", self.threads, 1, MAX_THREADS, whole=True)
        if self.cache_dir == "":
            raise OptionError("`cache_dir` is empty")
        _check_type("offline", self.offline, bool, "True or False")

    @property
    def device_kind(self) -> str:
        return self.device.partition(":")[0]

    @property
    def device_number(self) -> int | None:
        number = self.device.partition(":")[2]
        return int(number) if number else None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a recording is transcribed."""

    language: str | None = field(
        default=None,
        metadata=about(
            "the spoken language by name or code, or several to choose from, as in en,es (default: auto)",
            "LANGUAGE",
        ),
    )
    task: Task = field(default="transcribe", metadata=about("write what was said, or its English"))
    prompt: str | None = field(
        default=None, metadata=about("text that sets spelling and style, seen by every window", "TEXT")
    )
    glossary: Sequence[str] = field(
        default=(), metadata=about("names and terms to favour, and lines of wrong => right", "FILE")
    )
    vad: Vad = field(
        default="energy", metadata=about("how to find the speech; off gives the model everything")
    )
    vad_threshold: float | None = field(
        default=None,
        metadata=about("a fixed RMS for speech, such as 0.008 (default: follow the noise)", "RMS"),
    )
    track: int | str | None = field(
        default=None,
        metadata=about(
            "which audio track to take: its number from 1, or its language (default: the file's own choice)",
            "N|LANGUAGE",
        ),
    )
    channel: int | None = field(
        default=None, metadata=about("which channel of the track to take, from 1 (default: their mix)", "N")
    )
    dialogue: bool = field(
        default=False, metadata=about("take each channel, track or file as a speaker, and write their turns")
    )
    diarize: bool = field(
        default=False, metadata=about("tell the speakers on one track apart by their voices")
    )
    speakers: Sequence[str] = field(
        default=(),
        metadata=about("their names, in the order of their tracks, or else of first speech", "NAME,NAME..."),
    )
    num_speakers: str | int | tuple[int, int] | None = field(
        default=None, metadata=about("how many people speak (default: find out)", "N|MIN-MAX")
    )
    voices: Voices | None = field(
        default=None, metadata=about("name those who match a sample in this folder, such as Ann.wav", "DIR")
    )
    speaker_model: str | None = field(
        default=None,
        metadata=about("a CAM++ network for voices, as .pt or ONNX (default: download it)", "PATH"),
    )
    start: float = field(default=0.0, metadata=about("where in the recording to begin", "TIME"))
    end: float | None = field(default=None, metadata=about("where in the recording to stop", "TIME"))
    beam_size: int = field(default=Unasked(5), metadata=about("texts followed at once; 1 is greedy", "N"))
    patience: float = field(
        default=1.0, metadata=about("finished texts to wait for, as a multiple of the beam size", "X")
    )
    length_penalty: float | None = field(
        default=None, metadata=about("exponent of the length penalty (default: mean log-probability)", "X")
    )
    temperature: float | Sequence[float] = field(
        default=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        metadata=about("temperatures to try in turn while a result is doubtful", "T[,T...]"),
    )
    best_of: int = field(default=5, metadata=about("samples drawn at a temperature above 0", "N"))
    seed: int = field(default=0, metadata=about("seed of that sampling", "N"))
    compression_ratio_threshold: float | None = field(
        default=2.4, metadata=about("text that compresses better than this is doubtful", "X")
    )
    logprob_threshold: float | None = field(
        default=-1.0, metadata=about("text with a lower mean log-probability is doubtful", "X")
    )
    no_speech_threshold: float | None = field(
        default=0.6, metadata=about("improbable text is dropped above this no-speech probability", "X")
    )
    suppress_tokens: Sequence[int] = field(
        default=(-1,), metadata=about("token ids never to write; -1 is the model's own list", "ID[,ID...]")
    )
    timestamps: bool = field(
        default=True, metadata=about("let the model time each phrase; otherwise a window is one segment")
    )
    word_timestamps: bool = field(default=False, metadata=about("time each word"))
    condition_on_previous_text: bool = field(
        default=False, metadata=about("show each window the text before it (slower, and errors can spread)")
    )
    exact: bool = field(default=False, metadata=about("switch off every approximation but the precision"))

    def __post_init__(self) -> None:
        if self.language is not None:
            _check_type("language", self.language, str, "a name or a code")
            self._check_language(self.language)
        _check_choice("task", self.task, get_args(Task))
        if self.prompt is not None:
            _check_type("prompt", self.prompt, str, "text")
        _check_choice("vad", self.vad, get_args(Vad))
        if self.vad != "energy" and self.vad_threshold is not None:
            raise OptionError(
                f"vad_threshold is the energy detector's, and has no effect with vad {self.vad}"
            )
        if isinstance(self.glossary, str) or not isinstance(self.glossary, Sequence):
            raise OptionError(f"glossary must be a list of terms, not {self.glossary!r}")
        for term in self.glossary:
            _check_type("each term of the glossary", term, str, "text")
            if len(term) > MAX_TERM_LENGTH:
                raise OptionError(
                    f"a term of the glossary may have {MAX_TERM_LENGTH} characters, "
                    f"and the one that begins {term[:30]!r} has {len(term)}"
                )
        self._check_speakers()
        self._check_diarization()
        object.__setattr__(self, "track", checked_track(self.track))
        if self.channel is not None:
            check_number("channel", self.channel, 1, whole=True)
        check_number("start", self.start, 0)
        for name, low, high in (
            ("end", 0, math.inf),
            ("vad_threshold", 0, 1),
            ("length_penalty", 0, 10),
            ("compression_ratio_threshold", 0, math.inf),
            ("logprob_threshold", -math.inf, math.inf),
            ("no_speech_threshold", 0, 1),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high)
        if self.end is not None and self.end <= self.start:
            raise OptionError(f"end ({self.end:g} s) must come after start ({self.start:g} s)")
        check_number("beam_size", self.beam_size, 1, MAX_BEAM_SIZE, whole=True)
        check_number("best_of", self.best_of, 1, MAX_BEAM_SIZE, whole=True)
        check_number("patience", self.patience, 0.1, 10)
        check_number("seed", self.seed, 0, whole=True)
        if not self.temperatures:
            raise OptionError("temperature needs at least one value")
        for temperature in self.temperatures:
            check_number("temperature", temperature, 0, 10)
        _check_type("suppress_tokens", self.suppress_tokens, Sequence, "a list of token ids")
        for token in self.suppress_tokens:
            check_number("suppress_tokens", token, -1, whole=True)
        for name in (one.name for one in fields(self) if one.type is bool):
            _check_type(name, getattr(self, name), bool, "True or False")

    def _check_language(self, text: str) -> None:
        names = [name for name in text.split(",") if name.strip().lower() != "auto"]
        tags = [*dict.fromkeys(map(language_tag, names))]
        if len({tag.partition("-")[0] for tag in tags if "-" in tag}) < sum("-" in tag for tag in tags):
            raise OptionError(f"language may name only one script for each language, not {text!r}")
        detects = len(names) <= text.count(",")
        object.__setattr__(self, "language", ",".join(["auto"] * detects + tags) if tags else None)

    def _check_speakers(self) -> None:
        if isinstance(self.speakers, str) or not isinstance(self.speakers, Sequence):
            raise OptionError(f"speakers must be a list of names, not {self.speakers!r}")
        for name in self.speakers:
            _check_type("each speaker's name", name, str, "text")
        names = tuple(name.strip() for name in self.speakers)
        if names and not (self.dialogue or self.diarize):
            raise OptionError(
                "`speakers` names the voices, and has no effect without `dialogue` or `diarize`"
            )
        least, most = (2, MAX_SPEAKERS) if self.dialogue else (1, MAX_DIARIZED_SPEAKERS)
        if names and not (all(names) and least <= len(set(names)) == len(names) <= most):
            raise OptionError(f"speakers must be {least} to {most} different names, not {list(names)!r}")
        object.__setattr__(self, "speakers", names)

    def _check_diarization(self) -> None:
        for name in ("num_speakers", "voices", "speaker_model"):
            if getattr(self, name) is not None and not self.diarize:
                raise OptionError(f"`{name}` has no effect without `diarize`")
        if self.num_speakers is not None and self.dialogue:
            raise OptionError(
                "`num_speakers` counts the people on one track, so it cannot go with `dialogue`"
            )
        if self.diarize:
            from stapes.speaker_options import checked_count, checked_path, checked_voices

            object.__setattr__(self, "num_speakers", checked_count(self.num_speakers, MAX_DIARIZED_SPEAKERS))
            object.__setattr__(self, "voices", checked_voices(self.voices))
            if self.speaker_model is not None:
                object.__setattr__(self, "speaker_model", checked_path("`speaker_model`", self.speaker_model))

    @property
    def speaker_range(self) -> tuple[int, int | None]:
        """The least and the most people that diarization may find."""
        count = self.num_speakers
        return (1, None) if count is None else count if isinstance(count, tuple) else (int(count), int(count))

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes to choose from; none if any language may be detected."""
        return () if (self.language or "").startswith("auto,") else tuple(self.scripts)

    @property
    def scripts(self) -> dict[str, str]:
        """The code of each language that is named, with the script that its tag gives, or else ""."""
        scripts: dict[str, str] = {}
        for tag in self.language.removeprefix("auto,").split(",") if self.language else ():
            code, _, script = tag.partition("-")
            scripts[code] = script or scripts.get(code, "")
        return scripts

    @property
    def temperatures(self) -> tuple[float, ...]:
        return tuple(self.temperature) if isinstance(self.temperature, Sequence) else (self.temperature,)


def checked_track(track: int | str | None) -> int | str | None:
    """Return a track's number, or the code of its language."""
    if isinstance(track, str):
        try:
            return language_code(track)
        except OptionError as error:
            raise OptionError(f"track must be a number or a language: {error}") from None
    if track is not None:
        check_number("track", track, 1, whole=True)
    return track


def is_replacement(entry: str) -> bool:
    """Return whether an entry of a glossary is one such as "wrong => right", and not a term."""
    return bool(re.search(rf"[^\s=<]\s*(?:{ARROW})", entry))


def from_keywords(declaration: type[_Declared], keywords: Mapping[str, Any]) -> _Declared:
    check_keywords([one.name for one in fields(declaration)], keywords)
    return declaration(**keywords)


def check_keywords(names: Sequence[str], keywords: Mapping[str, Any]) -> None:
    """Raise TypeError for an unknown keyword. Python's own would name a class that the caller never saw."""
    if unknown := [keyword for keyword in keywords if keyword not in names]:
        from difflib import get_close_matches

        from stapes.foreign_options import answer_for

        near = get_close_matches(unknown[0], names, n=1)
        advice = f"did you mean {near[0]!r}?" if near else f"there are {', '.join(names)}"
        raise TypeError(f"unknown option {unknown[0]!r}; {answer_for(unknown[0]) or advice}")


def _check_type(name: str, value: object, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise OptionError(f"{name} must be {wanted}, not {value!r}")


def _check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_number(name: str, value: float, low: float, high: float = math.inf, whole: bool = False) -> None:
    wanted = "a whole number" if whole else "a finite number"
    _check_type(name, value, Integral if whole else Real, wanted)
    if not (low <= value <= high and math.isfinite(value)):
        limits = f" from {low:g} to {high:g}" if high < math.inf else f" of {low:g} or more"
        raise OptionError(f"{name} must be {wanted}{limits if low > -math.inf else ''}, not {value!r}")
