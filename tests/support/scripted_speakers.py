"""Stand-ins for the two speaker networks. In their audio, each sample is a bit mask of who speaks."""

import numpy as np

from stapes.diarization.campplus import EMBEDDING_SIZE
from stapes.diarization.clusters import NOISE_S, unit
from stapes.diarization.evidence import Gatherer
from stapes.diarization.fbank import N_MELS
from stapes.diarization.pyannet import FRAME_SAMPLES, POWERSET, RECEPTIVE_SAMPLES, WINDOW_FRAMES
from stapes.units import SAMPLE_RATE

PEOPLE = np.arange(20)


def script_audio(turns, seconds=None):
    """Return the audio of turns of (start, end, person)."""
    masks = np.zeros(round((seconds or max(end for _, end, _ in turns) + 1) * SAMPLE_RATE), np.int32)
    for start, end, person in turns:
        masks[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] |= 1 << person
    return masks.astype(np.float32)


class ScriptedNetworks:
    def __init__(self, likeness=0.2, hears_changes=True, seed=0, lines=None, doubted=()):
        """`likeness` is the cosine between any two voices. Without `hears_changes`, windows hear one.

        With `lines`, person `p` is on the telephone line `lines[p]`. The windows are unsure of the `doubted`.
        """
        self.random, self.hears_changes, self.embedded_s = np.random.default_rng(seed), hears_changes, 0
        self.doubted, self.spectra = list(doubted), np.zeros((len(PEOPLE), N_MELS))
        for person, line in enumerate(lines or ()):
            self.spectra[person] = np.random.default_rng(line).standard_normal(N_MELS)
            self.spectra[person, 60:] -= 10
        axes = np.eye(EMBEDDING_SIZE, dtype=np.float32)
        self.voices = likeness**0.5 * axes[-1] + (1 - likeness) ** 0.5 * axes[PEOPLE]

    def evidence(self, blocks):
        return self.gatherer().gather(blocks)

    def gatherer(self):
        return Gatherer(self.segment, self.embed)

    def segment(self, windows):
        return np.stack(
            [self._classes(_talking(one[RECEPTIVE_SAMPLES // 2 :])[:WINDOW_FRAMES]) for one in windows]
        )

    def _classes(self, talking):
        present = self.random.permutation(np.flatnonzero(talking.any(axis=0)))
        slots = np.zeros((len(PEOPLE), 3))
        slots[present, np.arange(len(present)) % 3 * self.hears_changes] = 1
        distances = np.abs((talking @ slots > 0)[:, None] - POWERSET).sum(axis=2)
        classes = np.eye(len(POWERSET), dtype=np.float32)
        doubt = np.float32(0.3) * talking[:, self.doubted].any(axis=1, keepdims=True)
        return (1 - doubt) * classes[distances.argmin(axis=1)] + doubt * classes[0]

    def embed(self, chunks, cells):
        self.embedded_s += sum(map(len, chunks)) / SAMPLE_RATE
        parts = [
            part
            for chunk, count in zip(chunks, cells, strict=True)
            for part in np.array_split(_talking(chunk[FRAME_SAMPLES // 2 :]), count)
        ]
        shares = np.stack([part.mean(axis=0) for part in parts])
        voices = shares @ self.voices
        noise = unit(self.random.standard_normal(voices.shape))
        seconds = np.array([[len(part) * FRAME_SAMPLES / SAMPLE_RATE] for part in parts])
        spectra = shares @ self.spectra + self.random.normal(0, 0.5, (len(parts), N_MELS)) / np.sqrt(seconds)
        return (voices + noise * np.sqrt(NOISE_S / seconds)).astype(np.float32), spectra.astype(np.float32)


def _talking(samples):
    return samples[::FRAME_SAMPLES, None].astype(int) >> PEOPLE & 1
