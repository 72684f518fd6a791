"""The settings of a tuning run. The command builds its flags from these fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from stapes.errors import OptionError
from stapes.options import LoadOptions, about, check_number

_RATES, _BASE_WIDTH = {"lora": 7.5e-4, "full": 2.5e-5}, 512
_TINY_STEPS, _TINY_WIDTH = 220, 384
_LEAST_EPOCHS, _MOST_EPOCHS = 3, 12


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What is trained, and how. Its fields decide the result, so a run resumes only with the same."""

    method: Literal["lora", "full"] = field(
        default="lora", metadata=about("train small matrices beside the weights, or the weights themselves")
    )
    rank: int = field(default=16, metadata=about("of LoRA's matrices", "N"))
    freeze_encoder: bool = field(default=False, metadata=about("train only the decoder, which is quicker"))
    freeze_layers: int = field(
        default=0, metadata=about("leave the lowest layers of the encoder and the decoder as they are", "N")
    )
    cache: bool = field(
        default=True,
        metadata=about("keep a frozen encoder's output on disk; each pass then hears the same augmentation"),
    )
    epochs: int | None = field(
        default=None, metadata=about("passes over the data (default: 3; up to 12 for few rows)", "N")
    )
    batch_size: int = field(default=8, metadata=about("rows in each step, for each process", "N"))
    accumulate: int = field(
        default=1, metadata=about("batches whose gradients are summed before each update", "N")
    )
    learning_rate: float | None = field(
        default=None,
        metadata=about("at its peak (default: 7.5e-4 for lora, 2.5e-5 for full; less above base)", "X"),
    )
    warmup: float = field(default=0.1, metadata=about("share of the steps in which the rate rises", "X"))
    clip: float = field(default=1.0, metadata=about("greatest norm of a step's gradient", "X"))
    validation: float = field(
        default=0.1, metadata=about("share of the rows to hold out, if none are marked validation", "X")
    )
    patience: int = field(
        default=3, metadata=about("stop after so many checks without a lower validation loss", "N")
    )
    rehearsal: float = field(
        default=1.0, metadata=about("strength of the pull towards what the model did before; 0 is none", "X")
    )
    """The weight of the replay loss (self-distillation), which replay.py describes."""
    restore_style: bool = field(
        default=True, metadata=about("give texts without capitals or punctuation the model's own")
    )
    precision: Literal["auto", "bf16", "f16", "f32"] = field(
        default="auto", metadata=about("the arithmetic of the large products")
    )
    exact: bool = field(default=False, metadata=about("compute all of each window's silence"))
    seed: int = field(default=0, metadata=about("of the order, the augmentation and LoRA's start", "N"))

    def __post_init__(self) -> None:
        for name, low, high in (
            ("rank", 1, 1024),
            ("freeze_layers", 0, 1024),
            ("epochs", 1, 10_000),
            ("batch_size", 1, 4096),
            ("accumulate", 1, 4096),
            ("patience", 1, 10_000),
            ("seed", 0, 2**32 - 1),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high, whole=True)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 1e-12, 1)
        check_number("warmup", self.warmup, 0, 1)
        check_number("clip", self.clip, 1e-6)
        check_number("validation", self.validation, 0.001, 0.5)
        check_number("rehearsal", self.rehearsal, 0, 100)
        if self.method == "full" and self.rank != Tuning.rank:
            raise OptionError("rank is LoRA's, and has no effect with method full")

    @property
    def caches(self) -> bool:
        return self.cache and self.freeze_encoder

    def peak_rate(self, width: int) -> float:
        """Return the peak learning rate. A wider model sums more changed weights, so takes smaller steps."""
        power = 1 if self.method == "lora" else 1.5
        return self.learning_rate or _RATES[self.method] * min(1.0, _BASE_WIDTH / width) ** power

    def epochs_for(self, steps_per_epoch: int, width: int) -> int:
        """Return the number of epochs. Few rows need more, and a small model has the most to learn."""
        steps = _TINY_STEPS * min(1.0, _TINY_WIDTH / width) ** 2
        return self.epochs or min(_MOST_EPOCHS, max(_LEAST_EPOCHS, round(steps / steps_per_epoch)))


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The settings of data augmentation."""

    augment: bool = field(default=True, metadata=about("vary the recordings in the ways below"))
    noise_share: float = field(default=0.5, metadata=about("share of the windows that get noise", "X"))
    snr: Sequence[float] = field(
        default=(5.0, 25.0), metadata=about("range of the signal-to-noise ratio, in dB", "LOW,HIGH")
    )
    noise: str | None = field(
        default=None, metadata=about("a folder of your own noises (default: synthetic noise)", "DIR")
    )
    gain: float = field(default=6.0, metadata=about("greatest change of level, in dB", "DB"))
    speed: float = field(default=0.1, metadata=about("greatest change of speed, as a share", "X"))
    spec_augment: bool = field(default=True, metadata=about("mask bands and moments of the spectrogram"))

    def __post_init__(self) -> None:
        check_number("noise_share", self.noise_share, 0, 1)
        if len(self.snr) not in (1, 2) or self.snr[0] > self.snr[-1]:
            raise OptionError("snr must be one number, or the lowest and the highest, as in 5,25")
        for ratio in self.snr:
            check_number("snr", ratio, -20, 100)
        check_number("gain", self.gain, 0, 60)
        check_number("speed", self.speed, 0, 0.5)
        changed = [name for name, value in vars(self).items() if value != getattr(Augmentation, name)]
        if not self.augment and changed != ["augment"]:
            raise OptionError(f"{changed[1]} has no effect without augment")


@dataclass(frozen=True, kw_only=True)
class TuningJob:
    model: str
    output: Path
    tuning: Tuning = field(default_factory=Tuning)
    augmentation: Augmentation = field(default_factory=Augmentation)
    machine: LoadOptions = field(default_factory=LoadOptions)
    """Only its device and threads count."""
    skip_bad_rows: bool = False
