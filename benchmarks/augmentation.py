"""Data augmentation for the hallucination filter: other voices, speeds, noises, rooms and channels."""

from collections.abc import Sequence

import numpy as np
import soxr
import vocoder
from corpora import SAMPLE_RATE
from numpy.random import Generator
from vocoder import FRAME_RATE, HERTZ, wander

from stapes.ops import Floats


def altered_sound(samples: Floats, others: Sequence[Floats], random: Generator) -> Floats:
    """Return a cut of a sound at another speed, perhaps mixed with another, through some other channel."""
    samples = at_speed(loud_cut(samples, random.uniform(0.5, 5), random), 2 ** random.uniform(-0.8, 0.5))
    if random.random() < 0.25:
        samples = with_formants_moved(samples, 2 ** random.uniform(-0.4, 0.6))
    if random.random() < 0.25:
        samples = mixed(samples, others, random.uniform(0, 20), random)
    return through_channel(samples, random)


def altered_speech(samples: Floats, noises: Sequence[Floats], random: Generator) -> Floats:
    """Return speech in another voice, perhaps in noise, through some other channel."""
    samples = in_another_voice(samples, random)
    if random.random() < 0.45:
        samples = mixed(samples, noises, random.uniform(0, 25), random)
    return through_channel(samples, random)


def in_another_voice(samples: Floats, random: Generator) -> Floats:
    """Return speech that may be whispered, sung, synthetic, higher or lower."""
    for share, alter in ((0.08, whispered), (0.07, sung), (0.06, revoiced)):
        if random.random() < share:
            return alter(samples, random)
    return at_speed(samples, 2 ** random.uniform(-0.25, 0.55)) if random.random() < 0.55 else samples


def amid_sound(samples: Floats, noises: Sequence[Floats], snr_db: float, random: Generator) -> Floats:
    """Return a longer sound with the speech somewhere in it."""
    noise = _noise(len(samples) + 4 * SAMPLE_RATE, samples.std(), noises, snr_db, random)
    start = random.integers(len(noise) - len(samples))
    noise[start : start + len(samples)] += samples
    return noise


def loud_cut(samples: Floats, seconds: float, random: Generator) -> Floats:
    """Return a random stretch around a loud moment."""
    count, energy = round(seconds * SAMPLE_RATE), np.square(samples[::16], dtype=np.float64).cumsum()
    middle = 16 * np.searchsorted(energy, random.random() * energy[-1])
    start = int(np.clip(middle - random.uniform(0.2, 0.8) * count, 0, max(0, len(samples) - count)))
    return samples[start : start + count]


def between_pauses(samples: Floats, random: Generator) -> Floats:
    """Fade a sound in and out, and put silence around it, so that a cut of talk is like a lone word."""
    rise, fall = random.uniform(0.005, 0.04) * SAMPLE_RATE, random.uniform(0.02, 0.12) * SAMPLE_RATE
    at = np.arange(len(samples), dtype=np.float32)
    faded = samples * np.minimum(1, np.minimum(at / rise, at[::-1] / fall))
    return np.pad(faded, random.integers(SAMPLE_RATE // 2, size=2))


def at_speed(samples: Floats, speed: float) -> Floats:
    return soxr.resample(samples, round(SAMPLE_RATE * speed, -2), SAMPLE_RATE, "LQ")


def mixed(samples: Floats, noises: Sequence[Floats], snr_db: float, random: Generator) -> Floats:
    return samples + _noise(len(samples), samples.std(), noises, snr_db, random)


def whispered(samples: Floats, random: Generator) -> Floats:
    envelopes = vocoder.analyse(samples)[1] * np.minimum(1, HERTZ / 800) ** 2
    return vocoder.synthesize(envelopes, np.full(len(envelopes), 100), 1, random)


def sung(samples: Floats, random: Generator) -> Floats:
    """Draw out the vowels, and put them on notes with vibrato."""
    envelopes = vocoder.analyse(samples)[1]
    loudness = envelopes[:, HERTZ < 1500].sum(axis=1)
    lengths = 1 + random.uniform(0.5, 3) * (loudness > 0.4 * loudness.max())
    envelopes = envelopes[np.searchsorted(lengths.cumsum(), np.arange(lengths.sum() - 1))]
    time = np.arange(len(envelopes)) / FRAME_RATE
    notes = (time / random.uniform(0.2, 0.9)).astype(int)
    semitones = np.convolve(random.integers(-4, 5, notes[-1] + 1)[notes], np.full(7, 1 / 7), "same")
    semitones += random.uniform(0, 0.8) * np.sin(2 * np.pi * random.uniform(4.5, 7) * time)
    pitch = 2 ** (random.uniform(6.8, 9.2) + semitones / 12)
    return vocoder.synthesize(envelopes, pitch, 10 ** random.uniform(-2.5, -1), random)


def revoiced(samples: Floats, random: Generator) -> Floats:
    """Give speech a made-up pitch, low or high, so that the vocoder does not mark a sound as no speech."""
    envelopes = vocoder.analyse(samples)[1]
    octaves = random.uniform(6.3, 8.6) + random.uniform(0, 0.3) * wander(len(envelopes), 20, random)
    return vocoder.synthesize(envelopes, 2**octaves, 10 ** random.uniform(-2.5, -0.5), random)


def with_formants_moved(samples: Floats, factor: float) -> Floats:
    spectra, envelopes = vocoder.analyse(samples)
    bins = np.minimum(np.arange(len(HERTZ)) / factor, len(HERTZ) - 1).astype(int)
    return vocoder.overlap_add(spectra * np.minimum(envelopes[:, bins] / envelopes, 30))


def equalized(samples: Floats, spread_db: float, random: Generator, echo: float = 0) -> Floats:
    """Colour a sound, perhaps as a telephone does. `echo` is a room's amplitude over the direct sound's."""
    size = 4096 * (len(samples) // 4096 + 3)
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    gains_db = np.interp(hertz, np.geomspace(60, 8000, 7), random.normal(0, spread_db, 7))
    if random.random() < 0.3:
        gains_db += np.interp(hertz, (100, 300, 3400, 4000), (-30, 0, 0, -70))
    spectrum = np.fft.rfft(samples, size) * 10 ** (gains_db / 20)
    if echo:
        echoes = random.standard_normal(8000) * np.exp(-np.arange(8000) / random.uniform(400, 2400))
        echoes[0] = np.linalg.norm(echoes) / echo
        spectrum *= np.fft.rfft(echoes, size)
    return np.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def through_channel(samples: Floats, random: Generator, echo: float | None = None) -> Floats:
    """Return a sound as another microphone would give it, perhaps in a room or overloaded."""
    if echo is None:
        echo = 2 ** random.uniform(-2, 2) * (random.random() < 0.3)
    samples = equalized(samples, 4, random, echo)
    samples /= np.abs(samples).max() + 1e-9
    if random.random() < 0.12:
        samples = np.tanh(random.uniform(1.5, 8) * samples)
    samples += random.standard_normal(len(samples), np.float32) * 10 ** random.uniform(-4.5, -2.3)
    return samples * 10 ** random.uniform(-1.5, -0.1)


def _noise(count: int, level: float, noises: Sequence[Floats], snr_db: float, random: Generator) -> Floats:
    noise = np.resize(loud_cut(noises[random.integers(len(noises))], count / SAMPLE_RATE, random), count)
    return noise * (level / (noise.std() + 1e-9) * 10 ** (-snr_db / 20))
