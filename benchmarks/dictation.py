"""Measure the latency from the second call of `stapes dictate` to its text, through a real sound server.

Fails if the median is over a second, or over half of the time that the warm model takes for the whole
recording. The second call comes as soon as the recording has been played. This needs PulseAudio.
"""

import subprocess
import sys
import time
from statistics import median

import corpora
import numpy as np
from common import HERE, argument_parser, note, positive
from corpora import SAMPLE_RATE, spread
from scoring import error_percent, word_score

import stapes
from stapes.units import SAMPLES_PER_POSITION
from stapes.vad.energy import loud_positions

sys.path.insert(0, str(HERE.parent))
from tests.support.desktop import sound_server

MOST_S, MOST_SHARE = 1.0, 0.5


def main() -> int:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["small"])
    parser.add_argument("--count", type=positive, default=8, metavar="N", help="dictations (default: 8)")
    parser.add_argument("--abrupt", action="store_true", help="cut off the quiet after the last word")
    arguments = parser.parse_args()
    clips = [clip for clip in corpora.librispeech(arguments.speech) if 9.5 <= clip.duration_s <= 10.5]
    clips, failed = spread(clips, arguments.count), False
    print("| Model | Wait: median, most | Whole recording | Share | Word error: file, live |")
    print("| --- " * 5 + "|")
    for name in arguments.models:
        model, waits, wholes, scores = stapes.load(name, threads=arguments.threads), [], [], []
        flags = ["--model", name, "--threads", str(arguments.threads), "--language", "en", "--pause", "none"]
        with sound_server() as desktop:

            def dictate(samples: np.ndarray, flags: list[str] = flags) -> tuple[str, float]:
                command, pipe = [sys.executable, "-m", "stapes", "dictate", *flags], subprocess.PIPE
                with subprocess.Popen(command, env=desktop.env, stdout=pipe, stderr=pipe, text=True) as first:
                    assert first.stdout and first.stderr and "listening" in first.stderr.readline()
                    desktop.play(samples)
                    pressed = time.perf_counter()
                    with subprocess.Popen(command, env=desktop.env):
                        return first.stdout.readline(), time.perf_counter() - pressed

            dictate(warming := clips[0].samples()[: 4 * SAMPLE_RATE])
            model.transcribe(warming, language="en")
            for clip in clips:
                samples = clip.samples()
                if arguments.abrupt:
                    samples = samples[
                        : (np.flatnonzero(loud_positions(samples))[-1] + 1) * SAMPLES_PER_POSITION
                    ]
                text, wait_s = dictate(samples)
                began = time.perf_counter()
                whole = model.transcribe(samples, language="en").text
                wholes.append(time.perf_counter() - began)
                waits.append(wait_s)
                scores.append((word_score(clip.text, whole), word_score(clip.text, text)))
                note(f"{wait_s:.3f} s, whole {wholes[-1]:.3f} s: {text.strip()}")
        share = median(wait_s / whole_s for wait_s, whole_s in zip(waits, wholes, strict=True))
        errors = ", ".join(f"{error_percent(side):.1f}%" for side in zip(*scores, strict=True))
        times = f"{median(waits):.2f} s, {max(waits):.2f} s | {median(wholes):.2f} s"
        print(f"| {name} | {times} | {share:.2f} | {errors} |")
        failed |= median(waits) > MOST_S or share > MOST_SHARE
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
