"""`stapes align`: time a script that the user already has."""

import dataclasses
from pathlib import Path

from stapes.batch.naming import STDIN
from stapes.batch.plan import make_plan
from stapes.cli import process
from stapes.cli.delivery import Delivery
from stapes.cli.flags import Parser
from stapes.cli.loading import load_model
from stapes.cli.progress import Bar
from stapes.cli.request import add_shared_flags, request_from
from stapes.errors import OptionError
from stapes.util.fingerprints import fingerprint
from stapes.util.storage import as_audio
from stapes.util.text_files import read_text
from stapes.writers import format_of
from stapes.writers.subtitle_reader import has_cues, shown_cues

MAX_SCRIPT_BYTES = 16 << 20  # over a hundred hours of talk

_EXAMPLES = {
    "stapes align talk.mp4 script.txt --output talk.srt": "subtitles in your own words",
    "stapes align talk.mp4 old.srt --output new.srt": "new times for old subtitles",
    "stapes align book.mp3 book.txt --format json": "the time of every word",
}


def make_parser() -> Parser:
    description = "Times the words of SCRIPT, which is plain text, SRT or WebVTT, in the recording FILE."
    parser = Parser("align", _EXAMPLES, description, operands="FILE SCRIPT")
    add_shared_flags(parser, "srt", without=("dialogue", "speakers", "word_timestamps"))
    return parser


def main(argv: list[str]) -> int:
    values, files = make_parser().parse(argv)
    if len(files) != 2:
        raise OptionError("align takes a recording and a text file; try stapes align talk.mp4 script.txt")
    if not values.format:
        values.format = [format_of(values.output or "") or "srt"]
    request, script = request_from(values, files[:1]), Path(files[1])
    text = read_script(script)
    plan = make_plan(dataclasses.replace(request, sources=request.sources | {script: "the script"}))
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
                as_audio(job.audio), text, progress=bar.update, cancel=process.interrupted, **request.options
            )
        delivery.deliver(job, result, origin=recording and recording + text)
    return int(delivery.went_astray)


def read_script(path: Path) -> str:
    """Return a script's text: plain text as it is, and of subtitles a line for each cue."""
    text = read_text(path, "the script", "save it as UTF-8 text", MAX_SCRIPT_BYTES)
    lines = (" ".join(cue.lines) for cue in shown_cues(text)) if has_cues(text) else text.splitlines()
    text = "\n".join(line.rstrip() for line in lines if line.strip())
    if not any(map(str.isalnum, text)):
        raise OptionError(f"{path}: the script has no words")
    return text
