"""The cue that a segment was in a subtitle file, which travels in its `extra` and so in the JSON."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stapes.results import Segment, milliseconds
from stapes.writers import escaping
from stapes.writers.cues import SubtitleCue
from stapes.writers.subtitle_reader import text_and_markup
from stapes.writers.word_times import divided_like

# What a cue has and a segment's text lacks: line breaks, the places of tags, and marks of direction.
_MARKS = f"\n{escaping.MARKUP_PLACE}\u200e\u200f\u202a-\u202e"
_UNSEEN = re.compile(rf"[\s{_MARKS}]")


def cue_record(format: str, body: str, settings: str, is_labelled: bool | None) -> dict[str, Any]:
    """Return a segment's `extra`. `body` is the cue's text as it was written, without a speaker's name.

    `is_labelled` says whether that name stood in the text; it is None for a voice tag, or with no speaker.
    """
    fields = {"format": format, "text": body, "settings": settings or None, "labelled": is_labelled}
    return {"cue": {name: value for name, value in fields.items() if value is not None}}


def kept_cue(segment: Segment) -> tuple[SubtitleCue, bool | None] | None:
    """Return a segment's own cue and `is_labelled`, if it has one. An edited text goes into the old lines."""
    if (record := _record(segment)) is None:
        return None
    source = record["format"]
    text, markup = text_and_markup(record["text"], source == "vtt")
    if _differs(text, segment.text):
        text = _reworded(text, escaping.one_line(segment.text))
    # No line may be blank, even once its markup is left out: that would end the cue.
    text = re.sub(rf"\n(?=[\s{escaping.MARKUP_PLACE}]*?(?:\n|\Z))", "", text)
    text = re.sub(r" *\n *", "\n", re.sub(rf"\A([\s{escaping.MARKUP_PLACE}]*)\n", r"\1", text)).strip()
    settings = " ".join(re.findall(r"\w+:[\w.,%-]+", str(record.get("settings", ""))))
    start_ms = milliseconds(segment.start)
    end_ms = max(milliseconds(segment.end), start_ms + 1)
    cue = SubtitleCue(
        start_ms, end_ms, text, segment.speaker, markup=markup, source=source, settings=settings
    )
    return cue, is_labelled if isinstance(is_labelled := record.get("labelled"), bool) else None


def has_other_cue(segment: Segment) -> bool:
    """Return whether a segment has a cue of its own, with other words than its text."""
    if (record := _record(segment)) is None:
        return False
    return _differs(text_and_markup(record["text"], record["format"] == "vtt")[0], segment.text)


def with_cue_in_step(segment: Segment) -> Segment:
    """Return the segment with its text in its cue, so that the JSON keeps no word that was corrected."""
    if not (segment.extra and has_other_cue(segment) and (kept := kept_cue(segment))):
        return segment
    cue, escape = kept[0], escaping.for_vtt if kept[0].source == "vtt" else escaping.for_srt
    text = escaping.with_markup(escape(cue.text), cue.markup)
    return replace(segment, extra={**segment.extra, "cue": {**segment.extra["cue"], "text": text}})


def _record(segment: Segment) -> Mapping[str, Any] | None:
    record = (segment.extra or {}).get("cue")
    if isinstance(record, Mapping) and isinstance(record.get("text"), str):
        return record if record.get("format") in ("srt", "vtt") and escaping.one_line(segment.text) else None
    return None


def _differs(shown: str, text: str) -> bool:
    return _UNSEEN.sub("", shown) != _UNSEEN.sub("", text)


def _reworded(old: str, new: str) -> str:
    """Return `new` with the `_MARKS` that `old` has."""
    pieces = re.split(f"([{_MARKS}])", old)
    parts, marks = pieces[::2], ["", *pieces[1::2]]
    parts = [" " * (mark == "\n") + part for mark, part in zip(marks, parts, strict=True)]
    text = "".join(mark + part for mark, part in zip(marks, divided_like(parts, new), strict=True))
    return re.sub(f"\n([{_MARKS}]*) ", "\n\\1", text)  # a line break stands for the space
