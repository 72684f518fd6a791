"""Rows from a manifest."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from stapes.datasets.paths import AudioFinder
from stapes.datasets.rows import Problem, Row, parse_seconds, split_name
from stapes.datasets.tables import read_entries
from stapes.errors import OptionError
from stapes.languages import language_code
from stapes.util.notices import muted
from stapes.writers.escaping import without_controls

_NO_LANGUAGE = ("", "auto", "und")


def manifest_rows(
    path: Path, split: str | None, wanted: Callable[[str | None], bool], cut: set[Path]
) -> Iterator[Row | Problem]:
    """Yield a manifest's rows of the `wanted` splits. `split` is that of the rows which name none.

    `cut` gains the recordings of which a row of any split takes only a part.
    """
    finder, cut_names = AudioFinder(path), set()
    for place, fields, fault in read_entries(path):
        origin = f"{path}: {place}"
        own_split = split_name(_text(fields, "split")) or split
        with suppress(OptionError):  # a wanted row's faults are reported below
            if _span(fields) != (0, None):
                cut_names.add(str(fields.get("audio")))
        if fault:  # its split cannot be known
            yield Problem(origin, fault)
        elif wanted(own_split):
            try:
                yield _row(origin, fields, own_split, finder)
            except OptionError as error:
                yield Problem(origin, str(error))
    for name in cut_names:
        with suppress(OptionError), muted():
            cut.add(finder.find(name).resolve())


def _row(origin: str, fields: Mapping[str, object], split: str | None, finder: AudioFinder) -> Row:
    if not _text(fields, "audio"):
        raise OptionError("no recording is named")
    if not isinstance(fields.get("text"), str | int | float):
        raise OptionError("there is no text")
    if "\ufffd" in (text := _text(fields, "text")):
        raise OptionError("its text is damaged, or in an unknown encoding; save the manifest as UTF-8")
    start_s, end_s = _span(fields)
    language = _text(fields, "language")
    return Row(
        origin=origin,
        audio=finder.find(str(fields["audio"])),
        text=text,
        start_s=start_s,
        end_s=end_s,
        duration_s=parse_seconds(_text(fields, "duration")) or 0.0,
        language=None if language.lower() in _NO_LANGUAGE else language_code(language),
        speaker=_text(fields, "speaker") or None,
        split=split,
    )


def _span(fields: Mapping[str, object]) -> tuple[float, float | None]:
    start_s, end_s = _seconds(fields, "start"), _seconds(fields, "end")
    # Without an offset, a duration only describes the file, and is often rounded or in other units.
    if start_s is not None and end_s is None and (duration_s := _seconds(fields, "duration")):
        end_s = start_s + duration_s
    if end_s is not None and end_s <= (start_s or 0):
        raise OptionError(f"its end ({end_s:g} s) is not after its start ({start_s or 0:g} s)")
    return start_s or 0.0, end_s


def _seconds(fields: Mapping[str, object], name: str) -> float | None:
    if not (text := _text(fields, name)):
        return None
    if (seconds := parse_seconds(text)) is None:
        raise OptionError(f"its {name} must be seconds or [h:]mm:ss, not {text!r}")
    return seconds


def _text(fields: Mapping[str, object], name: str) -> str:
    value = fields.get(name)
    return "" if value is None else " ".join(without_controls(str(value)).split())
