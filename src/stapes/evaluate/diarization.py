"""The diarization error rate (DER), with no collar and with overlapped speech scored."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from stapes.audio import open_audio
from stapes.diarization import Diarizer
from stapes.diarization.finder import SpeakerFinder, name_speakers
from stapes.evaluate.scores import FEWEST_FOR_INTERVAL, bootstrap_interval
from stapes.options import Options
from stapes.results import Progress, Turn

FORMAT_VERSION = 1


class SpeakerErrors(NamedTuple):
    """In seconds. Where two speak at once, each one's time counts."""

    speech: float
    missed: float
    false_alarm: float
    confusion: float


def speaker_errors(reference: Sequence[Turn], found: Sequence[Turn]) -> SpeakerErrors:
    """Compare two sets of turns, under the pairing of their speakers that shares the most time."""
    edges = np.unique([time for turn in (*reference, *found) for time in (turn.start, turn.end)])
    seconds, (said, heard) = np.diff(edges), (_activity(turns, edges) for turns in (reference, found))
    shared = (said * seconds) @ heard.T
    n_said, n_heard = said.sum(axis=0), heard.sum(axis=0)
    paired = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return SpeakerErrors(
        float(seconds @ n_said),
        float(seconds @ (n_said - n_heard).clip(0)),
        float(seconds @ (n_heard - n_said).clip(0)),
        max(0.0, float(seconds @ np.minimum(n_said, n_heard) - paired)),
    )


def evaluate(
    diarizer: Diarizer,
    references: Mapping[Path, Sequence[Turn]],
    options: Options,
    progress: Callable[[Progress, str], None],
) -> dict[str, Any]:
    """Diarize each recording, and return the figures of each and of all, as plain data."""
    finder, rows, errors = SpeakerFinder(diarizer, None), [], []
    for path, reference in references.items():
        survey = finder.survey(1, 0.0, options)
        with open_audio(path) as recording:
            for block in recording.blocks():
                progress(Progress(done_s=survey.feed(block[None]), total_s=recording.duration_s), path.name)
        found = name_speakers(survey.finish()[0], ())
        errors.append(speaker_errors(reference, found))
        counts = (len({turn.speaker for turn in turns}) for turns in (reference, found))
        rows.append(
            {"audio": str(path), **dict(zip(("speakers", "speakers_found"), counts, strict=True))}
            | _rates(errors[-1])
        )
    table = np.array(errors).reshape(-1, len(SpeakerErrors._fields))
    wrong_ms, speech_ms = (np.rint(1000 * one).tolist() for one in (table[:, 1:].sum(axis=1), table[:, 0]))
    interval = bootstrap_interval(wrong_ms, speech_ms) if len(rows) >= FEWEST_FOR_INTERVAL else None
    total = _rates(SpeakerErrors(*table.sum(axis=0).tolist()))
    return {"format_version": FORMAT_VERSION, **total, "der_interval": interval, "recordings": rows}


def table_of(document: Mapping[str, Any]) -> list[list[str]]:
    def percents(figures: Mapping[str, Any]) -> list[str]:
        rates = (figures[name] for name in ("der", *SpeakerErrors._fields[1:]))
        return ["-" if rate is None else f"{rate:.1f}%" for rate in rates]

    rows = [["Recording", "DER", "Missed", "False alarm", "Confusion", "Speakers", "Found"]]
    for one in document["recordings"]:
        rows.append([one["audio"], *percents(one), str(one["speakers"]), str(one["speakers_found"])])
    interval = (
        " (95% interval: {:.1f} to {:.1f})".format(*found) if (found := document["der_interval"]) else ""
    )
    return [*rows, [f"All{interval}", *percents(document), "", ""]]


def _rates(errors: SpeakerErrors) -> dict[str, float | None]:
    speech, *wrong = errors
    seconds = {"der": sum(wrong), **dict(zip(SpeakerErrors._fields[1:], wrong, strict=True))}
    return {"speech_seconds": speech} | {
        name: 100 * s / speech if speech else None for name, s in seconds.items()
    }


def _activity(turns: Sequence[Turn], edges: NDArray[np.float64]) -> NDArray[np.int8]:
    """Return (speakers, spans between edges), with 1 where that speaker talks."""
    rows = {speaker: row for row, speaker in enumerate(dict.fromkeys(turn.speaker for turn in turns))}
    active = np.zeros((len(rows), max(0, len(edges) - 1)), np.int8)
    for turn in turns:
        active[rows[turn.speaker], slice(*np.searchsorted(edges, [turn.start, turn.end]))] = 1
    return active
