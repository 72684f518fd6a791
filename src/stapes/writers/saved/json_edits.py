"""Finding what was edited by hand in a JSON transcript.

Each text is there up to three times: in the top-level text, in its segment, and in the segment's words.
The checksums tell which copy is still the original, so that an edit to any other is taken. A file with
none has them inferred. Where they cannot tell, the segment's text is taken, with a warning.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from stapes.results import Segment, Word, checksum
from stapes.util.notices import notify
from stapes.util.scripts import is_unspaced
from stapes.writers.kept_cues import has_other_cue
from stapes.writers.saved.json_originals import inferred_checksums
from stapes.writers.saved.json_source import JsonSource
from stapes.writers.word_times import divided_like, with_text

_SHOWN = 40  # characters of each text in a warning


def with_edits(
    segments: list[Segment], whole: str | None, checksums: list[str], source: JsonSource
) -> list[Segment]:
    """Return segments whose words and text agree, with the edits of all three copies."""
    is_complete = len(checksums) == len(segments) + 1
    numbers = range(len(segments)) if is_complete else [segment.id for segment in segments]
    sums = [checksums[number + 1] if 0 <= number < len(checksums) - 1 else None for number in numbers]
    whole = whole and whole.strip()
    # Without checksums, two copies that agree against the segments show those to be the edited ones.
    follows_words = whole == "".join(map(_timed_text, segments)).strip()
    is_spaced = whole == "".join(segment.text for segment in segments).strip()
    if not checksums:
        timed_texts = [*map(_timed_text, segments)]
        sums = inferred_checksums(segments, timed_texts, None if is_spaced or follows_words else whole)

    edited, disputed, reworded = [], [], []
    for at, (segment, original) in enumerate(zip(segments, sums, strict=True)):
        text, timed = segment.text, _timed_text(segment)
        if timed.strip() != text.strip():
            if checksum(text) == original:
                segment = _with_edited_words(segment)
            else:
                disputed += [at] * (checksum(timed) != original and not (follows_words and not original))
                segment = with_text(segment, _apart(text))
        elif not is_spaced and checksum(text) != original and (apart := _apart(text)) != text:
            words = segment.words and tuple(spaced_like([*segment.words], apart))
            segment = replace(segment, text=apart, words=words)
        if segment.extra and checksum(segment.text) == original and has_other_cue(segment):
            reworded.append(at)
        edited.append(segment)
    if reworded:
        remark = "differs from the segment's text, which is taken; make the edit there"
        notify(source.about(("segments", reworded[0], "cue"), remark))
    if disputed:
        one, more = segments[disputed[0]], f", as in {len(disputed) - 1} more" * (len(disputed) > 1)
        remark = f"differ from its text, which is taken{more}: {_difference(_timed_text(one), one.text)}"
        notify(source.about(("segments", disputed[0], "words"), remark))

    if whole is None or is_spaced or follows_words or checksums[:1] == [checksum(whole)]:
        return edited
    if any(sums) and (is_complete or not checksums):
        return _with_edited_whole(segments, edited, whole, sums, source)
    if _squeezed(whole) != _squeezed(joined := "".join(segment.text for segment in edited)):
        notify(
            source.about(
                ("text",), f"differs from the segments, which are taken: {_difference(whole, joined)}"
            )
        )
    return edited


def spaced_like(words: list[Word], text: str) -> list[Word]:
    """Return the words with their leading spaces, which some programs leave out."""
    joined = "".join(word.word for word in words)
    if joined == text or (joined.strip() == text.strip() and not text[:1].isspace()):
        return words
    if joined.strip() != text.strip() and any(word.word[:1].isspace() for word in words):
        return words  # they have been edited, or the text has
    if _squeezed(joined) != _squeezed(text):
        return [replace(word, word=_apart(word.word)) for word in words]
    ends = [0, *(found.end() for found in re.finditer(r"\S", text))]
    cuts = [ends[count] for count in accumulate((len(_squeezed(word.word)) for word in words), initial=0)]
    return [replace(word, word=text[a:b]) for word, (a, b) in zip(words, pairwise(cuts), strict=True)]


def _with_edited_words(segment: Segment) -> Segment:
    """Return the segment with the text of its words. One that was typed over may have lost its space."""
    words = [
        word
        if word.word in segment.text and f" {word.word}" not in segment.text
        else replace(word, word=_apart(word.word))
        for word in segment.words or ()
        if word.word.strip()
    ]
    return replace(segment, text="".join(word.word for word in words), tokens=(), words=tuple(words))


def _with_edited_whole(
    read: Sequence[Segment], edited: list[Segment], whole: str, sums: Sequence[str | None], source: JsonSource
) -> list[Segment]:
    """Give each segment its part of the top-level text, unless it has an edit of its own."""
    originals = [
        next((text for text in (one.text, _timed_text(one)) if checksum(text) == original), None)
        for one, original in zip(read, sums, strict=True)
    ]
    known = [one.text if text is None else text for one, text in zip(edited, originals, strict=True)]
    parts = divided_like(known, " " * known[0].startswith(" ") + whole)
    segments, disputed = edited.copy(), []
    for at, (segment, part) in enumerate(zip(edited, parts, strict=True)):
        new, own = part.strip(), segment.text.strip()
        if new == own or checksum(new) == sums[at]:
            continue
        # Beside a segment whose original is unknown, more words may be those that were deleted from it.
        may_be_neighbours = (at and originals[at - 1] is None and new.endswith(own)) or (
            None in originals[at + 1 : at + 2] and new.startswith(own)
        )
        if checksum(own) == sums[at] and not may_be_neighbours:
            segments[at] = with_text(segment, part)
        else:
            disputed.append(at)
    if disputed:
        at, more = disputed[0], f", as in {len(disputed) - 1} more" * (len(disputed) > 1)
        difference = _difference(parts[at], edited[at].text)
        remark = f"is taken over the top-level text, which differs{more}: {difference}"
        notify(source.about(("segments", at, "text"), remark))
    return segments


def _timed_text(segment: Segment) -> str:
    return "".join(word.word for word in segment.words) if segment.words else segment.text


def _apart(text: str) -> str:
    """Return a text with the leading space that keeps it from the one before, if its script has spaces."""
    first = next(filter(str.isalnum, text[:2]), None)
    is_ending = re.match(r"['’.,-]\w", text)
    return f" {text}" if first and not (text[0].isspace() or is_ending or is_unspaced(first)) else text


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _difference(other: str, taken: str) -> str:
    """Return both texts from the word at which they first differ."""
    other, taken = " ".join(other.split()), " ".join(taken.split())
    same = next((at for at, pair in enumerate(zip(other, taken, strict=False)) if pair[0] != pair[1]), None)
    same = min(len(other), len(taken)) if same is None else same
    begin = max(taken.rfind(" ", 0, same) + 1, same - _SHOWN // 2)
    return f"{taken[begin : begin + _SHOWN]!r}, and not {other[begin : begin + _SHOWN]!r}"
