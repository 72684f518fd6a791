"""`stapes align`: time a script that the user already has."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.batch.naming import STDIN
from stapes.batch.plan import make_plan
from stapes.cli import process
from stapes.cli.delivery import Delivery
from stapes.cli.flags import Parser
from stapes.cli.loading import load_model
from stapes.cli.progress import Bar
from stapes.cli.request import add_shared_flags, request_from
from stapes.errors import OptionError
from stapes.options import SPEAKER_OPTIONS
from stapes.results import Result
from stapes.util.fingerprints import fingerprint
from stapes.util.storage import as_audio
from stapes.writers import FormatOptions, format_of, render

if TYPE_CHECKING:
    from stapes.writers.retiming import Subtitles

_EXAMPLES = {
    "stapes align talk.mp4 script.txt --output talk.srt": "subtitles in your own words",
    "stapes align talk.mp4 old.srt --output new.srt": "new times for old subtitles",
    "stapes align book.mp3 book.txt --format json": "the time of every word",
}


def make_parser() -> Parser:
    description = "Times the words of SCRIPT, which is plain text, SRT or WebVTT, in the recording FILE."
    parser = Parser("align", _EXAMPLES, description, operands="FILE SCRIPT")
    add_shared_flags(parser, "srt", without=(*SPEAKER_OPTIONS, "word_timestamps"))
    return parser


def main(argv: list[str]) -> int:
    values, files = make_parser().parse(argv)
    if len(files) != 2:
        raise OptionError("align takes a recording and a text file; try stapes align talk.mp4 script.txt")
    if not values.format:
        values.format = [format_of(values.output or "") or "srt"]
    from stapes.cli.script import read_script  # it needs NumPy, which --help does not

    request, path = request_from(values, files[:1]), Path(files[1])
    script = read_script(path)
    plan = make_plan(dataclasses.replace(request, sources=request.sources | {path: "the script"}))
    for error in plan.refused.values():
        raise error
    if plan.several:
        raise OptionError(f"{files[0]}: align takes one recording, and this names {len(plan.jobs)}")
    (job,), model = plan.jobs, load_model(request)
    # The output holds the user's own words, so only the same script may replace it.
    recording = None if job.audio == STDIN else fingerprint(job.inputs)
    with Delivery(plan, request.verbose) as delivery:
        with Bar() as bar:
            bar.begin(Path(job.audio).name)
            result = model.align(
                as_audio(job.audio),
                script.text,
                progress=bar.update,
                cancel=process.interrupted,
                **request.options,
            )
        origin = recording and recording + script.source
        renderer = partial(_render, script.subtitles, request.asked_limits)
        delivery.deliver(job, result, origin=origin, renderer=renderer)
    return int(delivery.went_astray)


def _render(
    subtitles: "Subtitles | None", asked: set[str], result: Result, format: str, **limits: Any
) -> str:
    """Return the transcript in a format. Subtitles keep their cues, unless an `asked` limit remakes them."""
    if subtitles and format in ("srt", "vtt") and asked <= {"time_offset", "title"}:
        offset_ms = FormatOptions(time_offset=limits.get("time_offset", 0)).offset_ms
        return subtitles.render(result, format, offset_ms)
    return render(subtitles.with_speakers(result) if subtitles else result, format, **limits)
