"""`stapes listen`: caption microphones, the system's audio or a pipe."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from stapes.batch.naming import STDIN
from stapes.batch.plan import make_plan
from stapes.cli import console
from stapes.cli.flags import Parser
from stapes.cli.live.flags import add_microphone_flags, add_model_flags, list_microphones
from stapes.cli.live.signals import ending_on_signal
from stapes.cli.loading import load_model
from stapes.cli.request import request_from
from stapes.cli.values import as_path
from stapes.desktop.devices import SYSTEM, find_device
from stapes.desktop.microphone import Microphone, quiet_portaudio
from stapes.errors import AudioError, OptionError
from stapes.options import MAX_SPEAKERS, Options
from stapes.units import SAMPLE_RATE
from stapes.writers import FORMATS, FormatOptions
from stapes.writers.destination import descriptor_of

if TYPE_CHECKING:
    from stapes.audio.pcm_stream import PipedAudio
    from stapes.live.feeder import Feeder

_FORMATS = [format for format in FORMATS if format != "rttm"]
_EXAMPLES = {
    "stapes listen": "caption the microphone",
    "stapes listen --system-audio --output call.srt": "both sides of a call",
    "arecord -f S16_LE -r 16000 | stapes listen": "PCM or WAV from a pipe",
}
_POLL_S = 0.02
_BUFFER_S = 3600.0  # 230 MB at most. A microphone's sound is nowhere else, so late words beat lost ones.


class _SoundSource(NamedTuple):
    sound: "Microphone | PipedAudio"
    names: Sequence[str | None]
    """The name of its one speaker, or of the speaker on each channel."""
    is_playback: bool = False


def main(argv: list[str]) -> int:
    values, words = make_parser().parse(argv)
    if values.list_microphones:
        return list_microphones()
    from stapes.cli.live.output import LiveOutput
    from stapes.live.feeder import Feeder
    from stapes.live.multi_speaker import Conversation, LiveSpeaker

    piped = _is_piped(values, words)
    request = request_from(values, [STDIN if piped else os.devnull])
    plan = make_plan(request)
    for error in plan.refused.values():
        raise error
    with ExitStack() as stack:
        if not piped and (plan.stream is None or descriptor_of(plan.stream) != 2):
            stack.enter_context(quiet_portaudio())
        # Before the model loads, so that the first words are not lost.
        sources = [_open_pipe(values)] if piped else _open_microphones(values, stack)
        model, speakers, feeders = load_model(request), [], []
        for sound, names, is_playback in sources:
            lives = [
                stack.enter_context(model.listen(sample_rate=sound.rate, **request.options)) for _ in names
            ]
            for name, live in zip(names, lives, strict=True):
                live.pause_s = live.pause_s if values.pause is None else values.pause
                live.buffer_s = _BUFFER_S
                speakers.append(LiveSpeaker(name, live, is_playback))
            feeders.append(Feeder(sound, lives, console.error))
        with LiveOutput(plan, Conversation(speakers)) as output, ending_on_signal(lambda: _stop(feeders)):
            for feeder in feeders:
                feeder.start()
            while not output.update():
                time.sleep(_POLL_S)
    return int(output.failed or any(feeder.failed for feeder in feeders))


def _open_pipe(values: argparse.Namespace) -> _SoundSource:
    from stapes.audio.pcm_stream import PipedAudio

    pipe = PipedAudio(SAMPLE_RATE if values.sample_rate is None else values.sample_rate, values.channels or 1)
    return _SoundSource(pipe, _names(values.names, pipe.channels, "channels") or [None])


def _open_microphones(values: argparse.Namespace, stack: ExitStack) -> list[_SoundSource]:
    devices = list(map(find_device, (values.microphone or [None]) + [SYSTEM] * values.system_audio))
    if len(set(devices)) < len(devices):
        raise AudioError(f"{max(devices, key=devices.count).name}: cannot be two speakers")
    usual = ["Me", "Others"] if values.system_audio and len(devices) == 2 else [one.name for one in devices]
    names = _names(values.names, len(devices), "microphones") or (usual if len(devices) > 1 else [None])
    sources = [
        _SoundSource(stack.enter_context(Microphone(device)), [name], device.loopback)
        for device, name in zip(devices, names, strict=True)
    ]
    console.say(f"listening to {' and '.join(one.name for one in devices)}; Ctrl-C ends")
    return sources


def _stop(feeders: Sequence["Feeder"]) -> None:
    for feeder in feeders:
        feeder.stop()


def _is_piped(values: argparse.Namespace, words: list[str]) -> bool:
    from stapes.audio.pcm_stream import is_piped

    if words not in ([], [STDIN]):
        raise OptionError(f"listen takes no file, only - for standard input; try stapes {words[0]}")
    devices, layout = values.microphone or values.system_audio, (values.sample_rate, values.channels)
    if devices and (words or layout != (None, None)):
        raise OptionError("-, --sample-rate and --channels are for standard input, and not for a microphone")
    if values.channels is not None and not 1 <= values.channels <= MAX_SPEAKERS:
        raise OptionError(f"--channels must be from 1 to {MAX_SPEAKERS}, not {values.channels}")
    return not devices and (bool(words) or layout != (None, None) or (sys.stdin is not None and is_piped()))


def _names(given: str | None, count: int, what: str) -> Sequence[str | None]:
    names = () if given is None else Options(dialogue=True, speakers=given.split(",")).speakers
    if names and len(names) != count:
        raise OptionError(f"--speakers has {len(names)} names, and the number of {what} is {count}")
    return names


def make_parser() -> Parser:
    description = "Captions speech as it is spoken. Only committed words go to a pipe. Ctrl-C ends."
    parser = Parser("listen", _EXAMPLES, description, operands="[-]")
    add = parser.add_argument
    add_microphone_flags(parser, several=True)
    add("--system-audio", action="store_true", help="add what the computer plays, as a second speaker")
    add("--speakers", dest="names", metavar="NAME,NAME...", help="for the microphones, or a pipe's channels")
    add("--sample-rate", type=int, metavar="HZ", help=f"of 16-bit PCM in a pipe (default: {SAMPLE_RATE})")
    add("--channels", type=int, metavar="N", help="of that PCM (default: 1)")
    add("--pause", type=float, metavar="SECONDS", help="the quiet that ends a line (default: 0.7)")
    add("--output", type=as_path, metavar="FILE", help="also keep the transcript in this file")
    add(
        "-f",
        "--format",
        choices=_FORMATS,
        nargs=1,
        default=[],
        metavar="|".join(_FORMATS),
        help="of --output, or else of standard output (default: the extension, or txt)",
    )
    add("-v", "--verbose", action="store_true", help="show the engine")
    add_model_flags(parser, "base")
    parser.add_options("subtitles and documents", FormatOptions)
    parser.set_defaults(output_dir=None)
    return parser
