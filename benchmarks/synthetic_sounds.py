"""Made-up sounds without speech, as the real ones that the hallucination filter is fitted on are few."""

import numpy as np
import vocoder
from augmentation import equalized
from corpora import SAMPLE_RATE
from numpy.random import Generator
from vocoder import FRAME_RATE, HERTZ, wander

from stapes.ops import Floats

Range = tuple[float, float]

NOISES = ("beeps", "tune", "siren", "noise", "knocks")
VOCAL = ("sneeze", "cough", "laugh", "bark", "wail", "breath")


def synthetic_sound(kind: str, random: Generator) -> Floats:
    if kind in NOISES:
        return _noise(kind, random)
    parts = [_pause((0.05, 0.4), random), *_vocal(kind, random), _pause((0.2, 0.5), random)]
    return np.concatenate(parts)


def _noise(kind: str, random: Generator) -> Floats:
    count = round(random.uniform(1, 5) * SAMPLE_RATE)
    time, step_s = np.arange(count) / SAMPLE_RATE, random.uniform(0.1, 0.8)
    step, phase = (time / step_s).astype(int), time / step_s % 1
    if kind in ("noise", "knocks"):
        wave = equalized(random.standard_normal(count), random.uniform(0, 18), random)
        swell = 1 + random.random() ** 2 * np.sin(2 * np.pi * phase)
        return wave * (swell if kind == "noise" else np.exp(-phase * random.uniform(4, 40)))
    semitones = random.integers(0, 13 if kind == "tune" else 1, step[-1] + 1)[step]
    if kind == "siren":
        semitones = random.uniform(1, 6) * np.sin(2 * np.pi * time / (3 * step_s))
    pitch = 2 ** (random.uniform(6.3, 10) + semitones / 12)
    angle, decay = 2 * np.pi * pitch.cumsum() / SAMPLE_RATE, random.uniform(0.5, 4)
    harmonics = range(1, min(12, int(7000 / pitch.max())) + 1)
    wave = sum(np.sin((n * angle).astype(np.float32)) / n**decay for n in harmonics)
    if kind == "beeps":
        return (wave + random.integers(2) * np.sin(random.uniform(1.05, 1.9) * angle)) * (phase < 0.6)
    return wave * np.exp(-phase * random.uniform(0, 5)) if kind == "tune" else wave


def _vocal(kind: str, random: Generator) -> list[Floats]:
    vowel = np.array([random.uniform(*hertz) for hertz in ((400, 950), (1000, 2100), (2300, 3200))])
    voice = 2 ** random.uniform(7.3, 8.9)

    def call(seconds: Range, pitch: float, breath: Range, decay: Range, formants: Floats = vowel) -> Floats:
        return _call(random.uniform(*seconds), pitch, breath, random.uniform(*decay), formants, random)

    def gap(*seconds: float) -> Floats:
        return _pause(seconds, random)

    if kind == "sneeze":
        gasp = call((0.15, 0.6), voice, (0.1, 1), (-3, 0)) * random.uniform(0, 0.6) ** 2
        burst = call((0.08, 0.3), voice, (1, 1), (0, 2), random.uniform(1800, 6000, 3))
        tail = call((0.08, 0.35), 1.3 * voice, (0.05, 0.9), (1, 5), vowel * random.uniform(0.6, 1.1))
        return [gasp, gap(0.03, 0.25), burst * random.uniform(0.4, 1.5), tail]
    count, parts = random.integers(1, 4), []
    for index in range(count + 3 * (kind == "laugh")):
        if kind == "cough":
            parts += [call((0.05, 0.2), voice, (0.7, 1), (1, 4))]
            parts += [0.5 * call((0.05, 0.15), voice, (0.1, 0.9), (1, 4)), gap(0.03, 0.3)]
        elif kind == "laugh":
            parts += [call((0.06, 0.14), voice * 0.95**index, (0.05, 0.6), (0, 2)) * 0.85**index]
            parts += [0.15 * call((0.07, 0.14), voice, (1, 1), (0, 1))]
        elif kind == "bark":
            parts += [call((0.1, 0.3), 1.3 * voice, (0.05, 0.8), (0, 3), 0.85 * vowel), gap(0.05, 0.6)]
        elif kind == "wail":
            parts += [call((0.4, 1.3), 300 + voice, (0.005, 0.3), (-0.5, 1), 1.3 * vowel), gap(0.1, 0.5)]
        else:
            parts += [call((0.3, 1), voice, (1, 1), (-2, 3), vowel * random.uniform(0.8, 1.2)), gap(0.1, 0.5)]
    return parts


def _call(
    seconds: float, pitch: float, breath: Range, decay: float, formants: Floats, random: Generator
) -> Floats:
    """Return one burst of voice at unit peak, whose pitch and first formant rise and fall as a jaw opens."""
    count = round(seconds * FRAME_RATE) + 2
    time = np.linspace(0, 1, count)
    arch = np.sin(np.pi * time ** random.uniform(0.4, 1)) - 0.6
    octaves = random.uniform(0.1, 0.7) * arch + random.uniform(0, 0.07) * wander(count, 1.5, random)
    centres = formants * 2 ** np.outer(arch, random.uniform((0, -0.1, 0), (0.6, 0.25, 0.05)))
    widths = (60 + 0.06 * formants) * random.uniform(0.7, 2.5)
    peaks = 1 / np.hypot(1, (HERTZ[:, None] - centres[:, None]) / widths) ** random.uniform(1, 2)
    envelopes = peaks @ (random.uniform(0.2, 1) ** np.arange(3))
    level = np.exp(-decay * time) * np.minimum(1, np.minimum(time / random.uniform(0.02, 0.2), 6 - 6 * time))
    shares = np.linspace(*random.uniform(*breath, 2), count)
    wave = vocoder.synthesize(envelopes * level[:, None], pitch * 2**octaves, shares, random)
    return wave / np.abs(wave).max()


def _pause(seconds: Range, random: Generator) -> Floats:
    return np.zeros(round(random.uniform(*seconds) * SAMPLE_RATE), np.float32)
