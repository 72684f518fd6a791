"""Readying a dataset for training: the validation split, and what the untuned model can fill in."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from stapes.api import Clip, Model
from stapes.datasets.rows import Problem, Row
from stapes.datasets.samples import SampleReader
from stapes.engines import ModelSpec
from stapes.errors import AudioError, OptionError
from stapes.results import Progress, Result
from stapes.train import style
from stapes.train.examples import text_tokens, token_room

_LEAST_ROWS = 4
_MOST_HELD_OUT = 500
_LONGEST_UNDIVIDED_S = 6.0
_DETECTED_ROWS = 24


def find_problems(
    rows: Sequence[Row], spec: ModelSpec, reader: SampleReader, progress: Callable[[Progress], None]
) -> list[Row | Problem]:
    """Return each row, or why it would stop the run hours later. This decodes all the audio."""
    found: list[Row | Problem] = []
    for row in rows:
        try:
            spec.tokenizer.language_token(row.language or "en")
            reader.read(row)
            if (count := len(text_tokens(spec.tokenizer, row.text))) > (room := token_room(spec.dims)):
                raise OptionError(f"the text has {count} tokens, and the model takes {room}: cut the row")
            found.append(row)
        except (AudioError, OptionError) as error:
            found.append(Problem(row.origin, str(error)))
        progress(Progress(done_s=len(found), total_s=len(rows)))
    return found


def hold_out(rows: Sequence[Row], share: float) -> tuple[list[Row], list[Row]]:
    """Split the rows into training and validation. The split follows their audio, and not the seed."""
    trained = [row for row in rows if row.split != "validation"]
    if len(trained) < _LEAST_ROWS:
        raise OptionError(
            f"tuning needs at least {_LEAST_ROWS} rows to train on, and there are {len(trained)}"
        )
    spoken = sorted(
        (row for row in rows if row.text), key=lambda row: hashlib.sha256(row.identity.encode()).digest()
    )
    marked = [row for row in spoken if row.split == "validation"]
    held = (marked or spoken[: max(1, round(share * len(rows)))])[:_MOST_HELD_OUT]
    taken = {row.identity for row in held}
    trained = [row for row in trained if row.identity not in taken]
    if not (held and any(row.text for row in trained)):
        raise OptionError("tuning needs different recordings with text, to train on and to hold out")
    return trained, held


def likely_language(rows: Sequence[Row], model: Model, reader: SampleReader) -> str:
    """Return one language for all rows, by the votes of the longest: in a short clip the model often errs."""
    votes: dict[str, float] = {}
    longest = sorted(rows, key=lambda row: (bool(row.text), row.duration_s))[-_DETECTED_ROWS:]
    for stream in model.stream_many(map(reader.read, longest), beam_size=1, temperature=0):
        if language := (result := stream.result()).language:
            votes[language] = votes.get(language, 0) + (result.language_probability or 1)
    if not votes or max(votes.values()) < 0.7 * sum(votes.values()):
        found = f"the model hears {', '.join(sorted(votes))} in them" if votes else "no speech was heard"
        raise OptionError(f"the rows name no language, and {found}: give `language`, or a language column")
    return max(votes, key=votes.__getitem__)


def complete(
    rows: Sequence[Row],
    model: Model,
    spec: ModelSpec,
    reader: SampleReader,
    restore: bool,
    progress: Callable[[Progress], None],
) -> list[Row]:
    """Return the rows with the times of their phrases and, for `restore`, with capitals and punctuation."""
    cased = [row.text for row in rows if row.text.lower() != row.text.upper()]
    shouted = sum(map(str.isupper, cased)) > len(cased) / 2

    def lacks(row: Row) -> tuple[bool, bool]:
        capitals = row.text.islower() or (shouted and row.text.isupper())
        return restore and capitals, restore and not style.has_punctuation(row.text)

    def is_undivided(row: Row) -> bool:
        return not row.cues and row.duration_s > _LONGEST_UNDIVIDED_S

    def fill(row: Row, hypothesis: Result) -> Row:
        capitals, punctuation = lacks(row)
        text = style.restyle(row.text, hypothesis.text, capitals=capitals, punctuation=punctuation)
        cues = style.divide(text, hypothesis.segments) if is_undivided(row) else style.recut(row.cues, text)
        fits = len(text_tokens(spec.tokenizer, text)) <= token_room(spec.dims)
        return replace(row, text=text, cues=cues) if fits else row

    wanting = [index for index, row in enumerate(rows) if row.text and (any(lacks(row)) or is_undivided(row))]
    completed = list(rows)
    clips = (Clip(reader.read(rows[index]), language=rows[index].language) for index in wanting)
    streams = model.stream_many(clips, beam_size=1, temperature=0)
    for done, (index, stream) in enumerate(zip(wanting, streams, strict=True), 1):
        completed[index] = fill(rows[index], stream.result())
        progress(Progress(done_s=done, total_s=len(wanting)))
    return completed
