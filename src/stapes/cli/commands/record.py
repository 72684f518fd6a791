"""`stapes record`: read sentences aloud, into a folder that `finetune` takes."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.cli.live.flags import add_microphone_flags, list_microphones
from stapes.cli.values import as_path
from stapes.desktop.devices import InputDevice, find_device
from stapes.desktop.microphone import Microphone, quiet_portaudio
from stapes.errors import AudioError, OptionError
from stapes.languages import language_code
from stapes.util.text_files import read_text, split_lines

if TYPE_CHECKING:
    from stapes.datasets.recorder import Takes

MAX_BYTES = 16 << 20
_LONGEST_SENTENCE = 600  # characters: nobody reads more in one window of 30 s
_KEYS = "Enter starts a take, and Enter ends it. Before a take: r redoes the last, s skips, q quits."
_EXAMPLES = {
    "stapes record sentences.txt --output my-voice": "again to go on later",
    "stapes record sentences.txt --output my-voice --microphone headset": "a part of its name",
}


def make_parser() -> Parser:
    parser = Parser(
        "record",
        _EXAMPLES,
        f"Asks you to read each line of SCRIPT aloud, and keeps the takes for stapes finetune.\n{_KEYS}",
        operands="SCRIPT",
        required="--output DIR",
        aliases={"--output-dir": "--output"},
    )
    parser.add_argument(
        "-o", "--output", type=as_path, metavar="DIR", help="the folder of the takes and their manifest"
    )
    parser.add_argument("--language", metavar="LANGUAGE", help="to write in the manifest")
    add_microphone_flags(parser)
    return parser


def main(argv: list[str]) -> int:
    values, files = make_parser().parse(argv)
    if values.list_microphones:
        return list_microphones()
    if len(files) != 1 or values.output is None:
        raise OptionError("record takes a text file and a folder: stapes record sentences.txt --output DIR")
    from stapes.datasets.recorder import Takes

    language = None if values.language is None else language_code(values.language)
    sentences, device = read_sentences(Path(files[0])), find_device(values.microphone)
    with Takes(values.output, language) as takes:
        try:
            _read_aloud(sentences, takes, device)
        finally:
            done = sum(map(takes.has, sentences))
            advice = (
                "the same command goes on" if done < len(sentences) else "stapes finetune --data takes it"
            )
            console.say(f"{done} of {len(sentences)} sentences are in {takes.manifest}; {advice}")
    return 0


def read_sentences(path: Path) -> list[str]:
    """Return the script's sentences in order, without repeats."""
    text = read_text(
        path, "the list of sentences", "save it as UTF-8 text with one sentence a line", MAX_BYTES
    )
    sentences = []
    for number, raw in enumerate(split_lines(text), 1):
        line = " ".join(raw.split())
        if len(line) > _LONGEST_SENTENCE:
            raise OptionError(f"{path}: line {number} is too long to say in 30 s; write one sentence a line")
        if any(map(str.isalnum, line)) and not line.startswith(("# ", "```")):
            sentences.append(line)
    if not sentences:
        raise OptionError(f"{path}: has no sentences; write one a line")
    return list(dict.fromkeys(sentences))


def _read_aloud(sentences: list[str], takes: "Takes", device: InputDevice) -> None:
    waiting = [number for number, sentence in enumerate(sentences) if not takes.has(sentence)]
    behind = [number for number, sentence in enumerate(sentences) if takes.has(sentence)]
    if not waiting:
        return
    console.say(f"recording from {device.name}. {_KEYS}")
    while True:
        if waiting:
            print(
                f"\n[{waiting[0] + 1}/{len(sentences)}] {console.printable(sentences[waiting[0]])}",
                flush=True,
            )
        else:
            console.say("that was the last; Enter quits, and r redoes it")
        key = _key()
        if key == "r" and behind:
            waiting.insert(0, behind.pop())
        elif key in (None, "q") or not (waiting or key):
            return
        elif key not in ("", "s") or not waiting:
            console.say(_KEYS)
        elif key == "s" or _take(sentences[waiting[0]], takes, device):
            behind.append(waiting.pop(0))


def _take(sentence: str, takes: "Takes", device: InputDevice) -> bool:
    """Record one take, and return whether it was kept."""
    from stapes.datasets.recorder import judge

    blocks: list[bytes] = []
    with quiet_portaudio(), Microphone(device) as microphone:
        sound = iter(microphone)
        blocks.append(next(sound))
        console.say("speak now; Enter ends")
        ended = _key() is not None
        microphone.stop()
        try:
            blocks += sound
        except AudioError as error:
            raise AudioError(f"{error}; this take was not kept") from error
    if not ended:
        return False
    take = judge(b"".join(blocks), microphone.rate, sentence)
    if take.samples is not None:
        takes.add(sentence, take.samples)
    if take.problem:
        problem = take.problem if microphone.has_signal else microphone.mute_notice
        console.warning(f"{problem}; {'once more' if take.samples is None else 'r redoes it'}")
    return take.samples is not None


def _key() -> str | None:
    """Return the line that the user typed, or None at the end of the input."""
    line = sys.stdin.readline() if sys.stdin is not None else ""
    return line.strip().lower() if line else None
