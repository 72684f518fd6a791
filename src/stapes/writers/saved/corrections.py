"""Correcting a whole transcript: a glossary's replacements, and new names for its speakers."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.errors import OptionError
from stapes.results import Result, Segment
from stapes.util.notices import notify


def with_replacements(result: Result, glossary: Sequence[str], name: str) -> Result:
    from stapes.util.term_lists import replacements_in, spoken_terms
    from stapes.writers.replacing import Replacer

    if terms := spoken_terms(glossary):
        notify(
            f"{name}: a term such as {terms[0]!r} guides only a model; "
            "to correct a saved transcript, write a line as wrong => right"
        )
    replacer = Replacer(glossary)
    segments = [*replacer.add(result.segments), *replacer.finish()]
    if len(segments) < len(result.segments):
        segments = [replace(segment, id=number) for number, segment in enumerate(segments)]
    if unused := [one.wrong for one in replacements_in(glossary) if one not in replacer.used]:
        more = f" or {len(unused) - 1} more of the glossary" * (len(unused) > 1)
        has_capitals = unused[0] != unused[0].lower()
        advice = "; in small letters it would match any case" * has_capitals
        notify(f"{name}: has no {unused[0]!r}{more} to replace{advice}")
    return replace(result, segments=tuple(segments))


def renamed(result: Result, names: Sequence[str], name: str) -> Result:
    """Return the transcript with new names, in the order of its speakers. One name twice makes two one."""
    if isinstance(names, str) or not all(isinstance(one, str) and one.strip() for one in names):
        raise OptionError(f"`speakers` must be a list of names, not {names!r}")
    if not result.speakers:
        raise OptionError(f"{name}: it has no speakers for `speakers` to rename")
    if len(names) != len(result.speakers):
        raise OptionError(
            f"{name}: `speakers` needs a name for each of its {len(result.speakers)} speakers, "
            f"in this order: {', '.join(result.speakers)}"
        )
    new = {old: one.strip() for old, one in zip(result.speakers, names, strict=True)}
    segments = tuple(_renamed_segment(segment, new) for segment in result.segments)
    turns = tuple(replace(turn, speaker=new[turn.speaker]) for turn in result.turns)
    return replace(result, segments=segments, turns=turns, speakers=tuple(dict.fromkeys(new.values())))


def _renamed_segment(segment: Segment, new: dict[str, str]) -> Segment:
    words = segment.words and tuple(
        replace(word, speaker=new[word.speaker]) if word.speaker in new else word for word in segment.words
    )
    return replace(segment, speaker=segment.speaker and new[segment.speaker], words=words)
