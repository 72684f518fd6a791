"""Data augmentation: speed perturbation, gain, additive noise and SpecAugment."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import soxr

from stapes.audio import open_audio
from stapes.datasets.paths import is_media
from stapes.datasets.rows import MAX_ROW_S, Row
from stapes.datasets.samples import SampleReader
from stapes.errors import OptionError
from stapes.ops import Floats
from stapes.train.options import Augmentation
from stapes.units import SAMPLE_RATE, SAMPLES_PER_FRAME

_SHARE_VARIED = 0.5  # in speed, and again with masks: the rest keep the sound that the user really has
_BANDS, _WIDEST_BAND = 2, 0.12  # of the mel bins
_FRAMES_PER_MASK, _LONGEST_MASK = 150, 8  # a mask hides less than a syllable
_LOWEST_HERTZ = 80


class Augmenter:
    def __init__(self, options: Augmentation, noises: Sequence[Row], reader: SampleReader) -> None:
        """`noises` are stretches of the user's own noise, if any."""
        self._options, self._noises, self._reader = options, noises, reader

    def draw_speed(self, random: np.random.Generator) -> float:
        augmented = self._options.augment and random.random() < _SHARE_VARIED
        return 1 + random.uniform(-1, 1) * self._options.speed if augmented else 1.0

    def vary_sound(self, samples: Floats, random: np.random.Generator) -> Floats:
        options = self._options
        if not options.augment:
            return samples
        if random.random() < options.noise_share:
            snr_db = random.uniform(options.snr[0], options.snr[-1])
            samples = mix(samples, self._draw_noise(len(samples), random), snr_db)
        return samples * np.float32(10 ** (random.uniform(-options.gain, options.gain) / 20))

    def spec_augment(self, mel: Floats, samples: int, random: np.random.Generator) -> None:
        """Apply SpecAugment's frequency and time masks, in place, to the frames of the first `samples`."""
        if not (self._options.augment and self._options.spec_augment and random.random() < _SHARE_VARIED):
            return
        sound = mel[: max(1, samples // SAMPLES_PER_FRAME)]
        mean, (frames, bins) = sound.mean(), sound.shape
        for first in random.integers(bins, size=_BANDS):
            sound[:, first : first + random.integers(round(_WIDEST_BAND * bins) + 1)] = mean
        for first in random.integers(frames, size=frames // _FRAMES_PER_MASK):
            sound[first : first + random.integers(_LONGEST_MASK + 1)] = mean

    def _draw_noise(self, count: int, random: np.random.Generator) -> Floats:
        if not self._noises:
            return synthetic_noise(count, random)
        noise = self._reader.read(self._noises[int(random.integers(len(self._noises)))])
        return np.resize(np.roll(noise, random.integers(len(noise))), count)


def find_noises(folder: Path) -> list[Row]:
    """Return every recording in a folder, cut into rows of at most 30 s."""
    files = sorted(path for path in folder.rglob("*") if is_media(path) and not path.name.startswith("."))
    noises = []
    for file in files:
        with open_audio(file) as recording:
            length_s = sum(map(len, recording.blocks())) / SAMPLE_RATE
        edges = np.linspace(0, length_s, math.ceil(length_s / MAX_ROW_S) + 1).tolist()
        noises += [Row(origin=str(file), audio=file, text="", start_s=a, end_s=b) for a, b in pairwise(edges)]
    if not noises:
        raise OptionError(f"{folder}: {'it holds no recordings' if folder.is_dir() else 'no such folder'}")
    return noises


def at_speed(samples: Floats, speed: float) -> Floats:
    """Resample to play faster or slower, with the pitch following."""
    if speed == 1:
        return samples
    return np.asarray(soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, "LQ"), np.float32)


def mix(signal: Floats, noise: Floats, snr_db: float) -> Floats:
    """Add noise at a signal-to-noise ratio, which is of mean powers over the whole length."""
    if not (power := float(noise.var())):
        return signal
    return signal + noise * np.float32((float(signal.var()) / power) ** 0.5 * 10 ** (-snr_db / 20))


def synthetic_noise(count: int, random: np.random.Generator) -> Floats:
    """Return noise of unit power, from white to brown, with bumps in its spectrum and a wandering level."""
    size = 1 << max(count, 2).bit_length()
    octaves = np.log2(np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), _LOWEST_HERTZ) / _LOWEST_HERTZ)
    gains_db = np.interp(octaves, range(8), random.normal(0, 4, 8) - random.uniform(0, 6) * np.arange(8))
    spectrum = random.standard_normal(2 * len(octaves), np.float32).view(np.complex64) * 10 ** (gains_db / 20)
    knots = np.arange(0, count + SAMPLE_RATE, SAMPLE_RATE // 4)
    levels = np.interp(
        np.arange(count), knots, 10 ** (random.normal(0, random.uniform(0, 6), len(knots)) / 20)
    )
    noise = np.fft.irfft(spectrum)[:count] * levels
    return np.asarray(noise / np.sqrt(np.square(noise).mean()), np.float32)
