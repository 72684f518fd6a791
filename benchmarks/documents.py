"""The time that the command takes to write a saved transcript in each format, against its length.

The transcripts are made up from the sentences of `librispeech`, with seeded times, and two speakers.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

from common import argument_parser
from corpora import manifest

# By name: the input, the output's extension, and more flags.
CASES = {
    **{f"JSON to {format}": ("a.json", format) for format in ("json", "txt", "srt", "ass", "html", "docx")},
    "JSON to json, 1,000 replacements": ("a.json", "json", "--glossary", "glossary.txt"),
    'JSON to json, each "the" edited in the top-level text': ("edited.json", "json"),
    "SRT to vtt": ("a.srt", "vtt"),
}


def made_up(sentences: list[list[str]], hours: float) -> dict[str, Any]:
    chance, clock_s, segments = random.Random(0), 0.0, []
    for number in count():
        if clock_s > 3600 * hours:
            break
        said, words = chance.choice(sentences)[: chance.randint(6, 22)], []
        for at, word in enumerate(said):
            mark = "." * (chance.random() < 0.7) if at == len(said) - 1 else "," * (chance.random() < 0.08)
            start_s, clock_s = clock_s, clock_s + chance.uniform(0.15, 0.5)
            text = f" {word if at else word.title()}{mark}"
            words.append({"word": text, "start": start_s, "end": clock_s, "probability": chance.random()})
        fields = {"start": words[0]["start"], "end": clock_s, "speaker": "AB"[number // 5 % 2]}
        text = "".join(word["word"] for word in words)
        segments.append(fields | {"text": text, "words": words, "tokens": [*range(len(words))]})
        clock_s += chance.choice([0, 0, 0.2, 0.5, 1.2])
    return {"language": "en", "segments": segments}


def cpu_seconds(*words: str) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, "-m", "stapes", *words], check=True, stderr=subprocess.DEVNULL)
    return used() - before


def measure(sentences: list[list[str]], hours: float) -> list[float]:
    """Return the time of each case. The files go in the working folder."""
    Path("made.json").write_text(json.dumps(made_up(sentences, hours)))
    cpu_seconds("made.json", "--output", "a.json")
    document = json.loads(Path("a.json").read_bytes())
    Path("edited.json").write_text(
        json.dumps(document | {"text": document["text"].replace(" the ", " a b ")})
    )
    words = random.Random(0).sample(sorted({word for words in sentences for word in words}), 1000)
    Path("glossary.txt").write_text("".join(f"{word} => {word}x\n" for word in words))
    return [
        cpu_seconds(source, "--output", "a.srt" if extension == "srt" else f"out.{extension}", *flags)
        for source, extension, *flags in CASES.values()
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--hours", nargs="+", type=float, default=[1, 10], help="default: 1 10")
    arguments = parser.parse_args()
    sentences = [row["text"].lower().split() for row in manifest(arguments.speech / "librispeech")]
    columns = []
    for hours in arguments.hours:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            columns.append(measure(sentences, hours))
    print("| CPU seconds |", " | ".join(f"{hours:g} h" for hours in arguments.hours), "|")
    print("| --- |" + " --- |" * len(columns))
    for name, *seconds in zip(CASES, *columns, strict=True):
        print(f"| {name} |", " | ".join(f"{one:.1f}" for one in seconds), "|")


if __name__ == "__main__":
    main()
