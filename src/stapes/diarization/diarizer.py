"""Speaker diarization of one track: segmentation, embedding, clustering and assignment."""

import math
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from stapes.checkpoints.speaker_models import CAMPPLUS, SEGMENTATION
from stapes.diarization.assignment import assign_frames, without_noises
from stapes.diarization.campplus import embed, read_campplus
from stapes.diarization.clustering import find_speakers
from stapes.diarization.evidence import Evidence, Gatherer
from stapes.diarization.fbank import fbank
from stapes.diarization.pyannet import read_pyannet, segment
from stapes.diarization.turns import SpeakerTurn, speaker_turns
from stapes.diarization.voices import Voice, match_voices
from stapes.errors import AudioError
from stapes.ops import Floats
from stapes.ops.machine import choose_kernel_set, usable_cores
from stapes.ops.sequence_backends import sequence_ops
from stapes.ops.sequences import SequenceOps
from stapes.util.notices import notify

# A chunk is brought to this level, so that a quiet voice does not meet the filter bank's floor.
_CHUNK_RMS = 0.1
_SHORTEST_SAMPLE_S = 1.0


class Diarizer:
    """Holds the two networks. Any number of threads may use it at once."""

    def __init__(
        self,
        speaker_model: str | os.PathLike[str] | None = None,
        *,
        threads: int | None = None,
        segmentation_model: Path | None = None,
    ) -> None:
        """Read the weights, and download those that have no path.

        `speaker_model` is the makers' checkpoint of CAM++, or an ONNX export of it. `segmentation_model` is
        for a process that was sent a copy of the pinned file.
        """
        self._new_ops = partial(
            sequence_ops, threads or usable_cores(), choose_kernel_set("int8"), quantize=True
        )
        path = CAMPPLUS.file() if speaker_model is None else Path(speaker_model).expanduser()
        self._campplus = read_campplus(self._new_ops(), path)
        self._pyannet = read_pyannet(self._new_ops(), segmentation_model or SEGMENTATION.file())
        self.kept_voices: dict[bytes, Voice] = {}
        """By the digest of their sample. See `finder.keep_voices`."""

    def voice(self, name: str, blocks: Iterable[Floats]) -> Voice:
        """Return the voice of whoever speaks most in a sample."""
        evidence = self.evidence(blocks)
        if (speech_s := sum(turn.end - turn.start for turn in find_turns(evidence))) < _SHORTEST_SAMPLE_S:
            found = "under a second of speech" if speech_s else "no speech"
            raise AudioError(f"{name}: the sample has {found}; record the person alone for 5 seconds or more")
        speakers = find_speakers(evidence)
        main = speakers.durations_s.argmax()
        return Voice(name, speakers.voices()[main], float(speakers.narrowness[main]))

    def evidence(self, blocks: Iterable[Floats]) -> Evidence:
        """Run the networks, which is nearly all of the work."""
        return self.gatherer().gather(blocks)

    def gatherer(self) -> Gatherer:
        ops = self._new_ops()
        return Gatherer(partial(segment, ops, self._pyannet), partial(self._embed, ops))

    def _embed(self, ops: SequenceOps, chunks: list[Floats], cells: list[int]) -> tuple[Floats, Floats]:
        gains = [_CHUNK_RMS / max(float(samples.std()), 1e-9) for samples in chunks]
        banks = [fbank(ops, samples * gain) for samples, gain in zip(chunks, gains, strict=True)]
        spectra = [
            cell.mean(axis=0) - 2 * math.log(gain)
            for bank, gain, count in zip(banks, gains, cells, strict=True)
            for cell in np.array_split(bank, count)
        ]
        return embed(ops, self._campplus, banks, cells), np.stack(spectra)


def find_turns(
    evidence: Evidence, least: int = 1, most: int | None = None, voices: Sequence[Voice] = ()
) -> list[SpeakerTurn]:
    if not len(evidence.embeddings):
        return []
    speakers = find_speakers(evidence, least, most)
    labels = without_noises(assign_frames(evidence, speakers.sums), evidence.is_certain)
    turns = speaker_turns(labels, match_voices(speakers, voices))
    if 0 < (found := len({turn.speaker for turn in turns})) < least:
        voices_found = "1 voice" if found == 1 else f"{found} voices"
        notify(f"{least} speakers were asked for, but only {voices_found} can be told apart")
    return turns
