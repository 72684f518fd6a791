"""Finds and names the speakers of a recording's tracks, as one call's options ask."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path

from stapes.audio import open_audio
from stapes.diarization.diarizer import Diarizer, find_turns
from stapes.diarization.evidence import Gatherer
from stapes.diarization.turns import SpeakerTurn
from stapes.diarization.voices import Voice
from stapes.errors import AudioError, OptionError
from stapes.ops import Floats
from stapes.options import Options, Voices
from stapes.results import Turn
from stapes.units import SAMPLE_RATE
from stapes.util.notices import notify
from stapes.util.voice_samples import voice_samples

_LONGEST_SAMPLE_S = 120.0  # more adds nothing to a voice
_STRAY_S = 3.0


class SpeakerFinder:
    """Holds the known voices for as long as the call lasts. They are never written anywhere."""

    def __init__(self, diarizer: Diarizer, voices: Voices | None) -> None:
        self._diarizer = diarizer
        self._voices = [_voice(diarizer, name, sample) for name, sample in voice_samples(voices)]

    def survey(self, tracks: int, start_s: float, options: Options) -> "TrackSurvey":
        return TrackSurvey([self._diarizer.gatherer() for _ in range(tracks)], start_s, options, self._voices)


def keep_voices(diarizer: Diarizer, voices: Voices | None) -> None:
    """Hear these samples once, for all later calls that give their bytes."""
    for name, sample in voice_samples(voices):
        voice = _voice(diarizer, name, sample)
        data = sample if isinstance(sample, bytes) else sample.read_bytes()
        diarizer.kept_voices[sha256(data).digest()] = voice


def _voice(diarizer: Diarizer, name: str, sample: Path | bytes) -> Voice:
    if isinstance(sample, bytes) and (kept := diarizer.kept_voices.get(sha256(sample).digest())):
        return kept._replace(name=name)
    label = os.fspath(sample) if isinstance(sample, Path) else name
    try:
        with open_audio(sample, end=_LONGEST_SAMPLE_S) as recording:
            return diarizer.voice(label, recording.blocks())._replace(name=name)
    except AudioError as error:  # it dooms the whole call, and not one recording
        raise OptionError(f"`voices`: {error}") from None


@dataclass
class TrackSurvey:
    """The diarization of each track of one recording."""

    gatherers: list[Gatherer]
    start_s: float
    options: Options
    voices: Sequence[Voice]
    n_samples: int = 0

    def feed(self, block: Floats) -> float:
        """Take a block of (tracks, n), and return the time reached."""
        for gatherer, samples in zip(self.gatherers, block, strict=True):
            gatherer.feed(samples)
        self.n_samples += len(block[0])
        return float(self.start_s + self.n_samples / SAMPLE_RATE)

    def finish(self) -> list[list[SpeakerTurn]]:
        """Return each track's turns, on the recording's clock."""
        found = (find_turns(one.finish(), *self.options.speaker_range, self.voices) for one in self.gatherers)
        at = self.start_s
        return [[one._replace(start=at + one.start, end=at + one.end) for one in turns] for turns in found]


def name_speakers(turns: Sequence[SpeakerTurn], given: Sequence[str]) -> list[Turn]:
    """Name those whose voices are known, then the others from `given` in order, and number the rest."""
    names = {turn.speaker: turn.name for turn in turns}
    unknown = [speaker for speaker, name in names.items() if name is None]
    spare = [name for name in given if name not in names.values()]
    unknown = _with_strays_last(unknown, turns, len(unknown) - len(spare)) if spare else unknown
    names.update(zip(unknown, spare, strict=False))
    for speaker in unknown[len(spare) :]:
        numbered = (f"Speaker {number}" for number in count(speaker + 1))
        names[speaker] = next(name for name in numbered if name not in names.values())
    if given and turns and len(spare) != len(unknown):
        heard = "1 speaker was" if len(names) == 1 else f"{len(names)} speakers were"
        notify(
            f"{heard} heard, and `speakers` names {len(given)}, so check who has which name; "
            "`num_speakers` fixes their number"
        )
    return _named(turns, names)


def _with_strays_last(speakers: list[int], turns: Sequence[SpeakerTurn], surplus: int) -> list[int]:
    """Where there are more voices than names, keep a ring or a cough from taking the first person's name."""
    spoken_s = dict.fromkeys(speakers, 0.0)
    for turn in (turn for turn in turns if turn.speaker in spoken_s):
        spoken_s[turn.speaker] += turn.end - turn.start
    least = sorted(speakers, key=lambda speaker: (spoken_s[speaker], -speaker))[: max(surplus, 0)]
    return sorted(speakers, key=lambda speaker: speaker in least and spoken_s[speaker] < _STRAY_S)


def name_within_track(turns: Sequence[SpeakerTurn], track: str) -> list[Turn]:
    """Name the people on one track of a dialogue after it, unless their voices are known."""
    names = {turn.speaker: turn.name for turn in turns}
    for speaker, name in names.items():
        names[speaker] = name or (track if len(names) == 1 else f"{track} ({speaker + 1})")
    return _named(turns, names)


def _named(turns: Sequence[SpeakerTurn], names: Mapping[int, str | None]) -> list[Turn]:
    return [Turn(start=one.start, end=one.end, speaker=str(names[one.speaker])) for one in turns]
