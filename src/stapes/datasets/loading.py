"""Loading a dataset: from a path to rows that are checked against their audio."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from stapes.audio import open_audio
from stapes.datasets.layouts import LayoutScan
from stapes.datasets.rows import Problem, Row, misfit
from stapes.errors import AudioError, OptionError
from stapes.options import Options
from stapes.results import Progress
from stapes.units import SAMPLE_RATE
from stapes.util.notices import notify
from stapes.util.sampled_blocks import Sampling, sampled_blocks

_PROBLEMS_IN_A_LINE, _PROBLEMS_SHOWN = 3, 100
_LINGER_S = 2.0  # a last subtitle may stay up after the sound has ended
_SAME_LENGTH_S = 0.05
_SAMPLING = Sampling(16, 1 << 14)


class BadRowsError(OptionError):
    """Some rows cannot be used, and the rest could."""


class NoSplitsError(OptionError):
    """A split was asked for, of rows that name none."""


def read_rows(
    path: Path,
    *,
    splits: Collection[str | None] = (),
    language: str | None = None,
    skip_bad: bool = False,
    must_fit: bool = True,
    progress: Callable[[Progress], None] | None = None,
) -> list[Row]:
    """Return the rows of a manifest, a folder, or a recording with its text. Raises OptionError.

    `splits` keeps only those, where None stands for rows that name none. `language` is for rows that name
    none, and leaves out those that name another. Without `must_fit`, a text too long for its audio is only
    warned of. `progress` counts rows.
    """
    languages = Options(language=language).languages
    scan = LayoutScan(splits, languages)
    if not (found := list(scan.rows(path))):
        kind = NoSplitsError if scan.splits_seen == {None} else OptionError
        raise kind(f"{path}: {_why_empty(path, splits, scan.splits_seen)}")
    if languages:
        found = _in_languages(path, found, languages)
    rows, problems, misfits = [], [], []
    measure = lru_cache(maxsize=1024)(_measure)
    for done, row in enumerate(_with_first_parts(found, scan.cut), 1):
        checked = _checked(row, measure) if isinstance(row, Row) else row
        if isinstance(checked, Problem):
            problems.append(checked)
        elif (cause := misfit(checked)) and (must_fit or skip_bad):
            problems.append(Problem(checked.origin, cause))
        else:
            misfits += [Problem(checked.origin, cause)] if cause else []
            rows.append(checked)
        if progress:
            progress(Progress(done_s=done, total_s=len(found)))
    warn_of(misfits)
    raise_or_skip(path, problems, len(rows), skip_bad)
    if silent := [row for row in rows if not row.text]:
        message = f"rows with no text are taken for silence: {len(silent)}, such as {silent[0].origin}"
        notify(message)
    return rows


def warn_of(problems: Sequence[Problem]) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        notify(str(problem))
    if len(problems) > _PROBLEMS_SHOWN:
        notify(f"and {len(problems) - _PROBLEMS_SHOWN} more rows")


def _in_languages(path: Path, found: list[Row | Problem], languages: Sequence[str]) -> list[Row | Problem]:
    kept = [row for row in found if isinstance(row, Problem) or row.language in (None, *languages)]
    if not kept:
        raise OptionError(f"{path}: every row names a language other than {' or '.join(languages)}")
    if len(kept) < len(found):
        message = (
            f"{len(found) - len(kept)} rows in languages other than {' or '.join(languages)} are left out"
        )
        notify(f"{path}: {message}")
    if len(languages) > 1:
        return kept
    return [replace(row, language=languages[0]) if isinstance(row, Row) else row for row in kept]


def _with_first_parts(found: Sequence[Row | Problem], cut: set[Path]) -> Iterator[Row | Problem]:
    """Give an end to the first row of a cut recording, which may state a duration and no offset."""
    for row in found:
        if cut and isinstance(row, Row) and row.is_whole and row.duration_s and row.audio.resolve() in cut:
            row = replace(row, end_s=row.duration_s)
        yield row


def raise_or_skip(source: object, problems: Sequence[Problem], n_good: int, skip_bad: bool) -> None:
    """Raise for the bad rows of the dataset `source`, or with `skip_bad` only warn of them."""
    if not problems:
        return
    share = f"{source}: {len(problems)} of {len(problems) + n_good} rows"
    if skip_bad and n_good:
        warn_of(problems)
        notify(f"{share} are left out")
        return
    kind = BadRowsError if n_good else OptionError
    if len(problems) <= _PROBLEMS_IN_A_LINE:
        raise kind("; ".join(map(str, problems)))
    warn_of(problems)
    raise kind(f"{share} cannot be used; the first is {problems[0]}")


def _why_empty(path: Path, wanted: Collection[str | None], seen: set[str | None]) -> str:
    if not seen and not path.is_dir():
        return "the manifest has no rows"
    if not seen:
        return (
            "the folder has neither recordings with a .txt, .srt or .vtt of the same name, nor a manifest "
            "called manifest, metadata, train, dev or test; a manifest of another name must be given itself"
        )
    others = f"only {', '.join(sorted(filter(None, seen)))}" if any(seen) else "and no row names a split"
    return f"there are no {' or '.join(filter(None, wanted))} rows, {others}"


def _checked(row: Row, measure: Callable[[Path, bool], tuple[float, str]]) -> Row | Problem:
    """Check a row against its recording's length.

    An MP3 header's length may be a guess, so the file is decoded before a row is rejected.
    """
    try:
        checked = _fit_to_recording(row, *measure(row.audio, False))
        if isinstance(checked, Problem) or misfit(checked):
            checked = _fit_to_recording(row, *measure(row.audio, True))
    except AudioError as error:
        return Problem(row.origin, str(error))
    return checked


def _fit_to_recording(row: Row, length_s: float, fingerprint: str) -> Row | Problem:
    """Return the row with its true duration and its fingerprint, if it lies within the recording."""
    if not length_s:
        return Problem(row.origin, f"{row.audio} holds no sound")
    end_s = length_s if row.end_s is None else row.end_s
    if not row.cues and abs(end_s - row.start_s - length_s) <= _SAME_LENGTH_S:
        # The whole of a clip, perhaps with its times in the recording from which it was cut.
        return replace(row, start_s=0.0, end_s=None, duration_s=length_s, fingerprint=fingerprint)
    last_start_s = row.start_s + (row.cues[-1].start_s if row.cues else 0)
    if last_start_s >= length_s or end_s > length_s + _LINGER_S:
        reach_s = max(end_s, row.start_s)
        return Problem(row.origin, f"it runs to {reach_s:.1f} s, and {row.audio} ends at {length_s:.1f} s")
    duration_s = min(end_s, length_s) - row.start_s
    return replace(
        row,
        end_s=row.end_s and min(row.end_s, length_s),
        duration_s=duration_s,
        cues=tuple(cue._replace(end_s=min(cue.end_s, duration_s)) for cue in row.cues),
        fingerprint=fingerprint,
    )


def _measure(audio: Path, decode: bool) -> tuple[float, str]:
    """Return a recording's length in seconds and its fingerprint."""
    with open_audio(audio) as recording:
        length_s = recording.duration_s
        if decode or not length_s:
            recording.warns = False  # it will when it is read for use
            length_s = sum(map(len, recording.blocks())) / SAMPLE_RATE
    return length_s, _fingerprint(audio)


def _fingerprint(audio: Path) -> str:
    """Hash a file's size and blocks from all through it, as hours of video would take long to hash."""
    blocks = b"".join(sampled_blocks(audio, _SAMPLING))
    return hashlib.sha256(audio.stat().st_size.to_bytes(8) + blocks).hexdigest()[:20]
