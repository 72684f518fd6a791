"""Count the windows that are kept from the encoder as clearly without a voice: of sounds, and of hard speech.

The sounds, the speakers and the noises are those that played no part in training the voice network. The
music is not held out, as there is no other.
"""

import argparse
from collections.abc import Callable

import augmentation
import filter_data
import numpy as np
from augmentation import amid_sound, mixed
from common import argument_parser, positive
from corpora import spread

import stapes
from stapes.ops import Floats
from stapes.vad.voice_network import is_voiceless


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--count", type=positive, default=100, help="utterances of each kind (default: 100)")
    args: argparse.Namespace = parser.parse_args()
    model, random = stapes.load("tiny", threads=args.threads), np.random.default_rng(0)
    sounds = filter_data.sounds(args.speech, held_out=True)
    spoken = filter_data.utterances(args.speech, held_out=True)
    noises = [one.samples for one in sounds if not one.is_vocal]
    music = [one.samples for one in filter_data.sounds(args.speech, held_out=False) if one.kind == "music"]

    def report(name: str, clips: list[Floats]) -> None:
        windows = [window for clip in clips if (window := filter_data.first_window(clip, model))]
        skipped = sum(is_voiceless(window.samples) for window in windows)
        print(f"{name}: of {len(clips)}, the VAD passes {len(windows)}, and {skipped} of those are skipped")

    report("noises", noises)
    report("cries, barks and sneezes", [one.samples for one in sounds if one.is_vocal])
    conditions: dict[str, Callable[[Floats], Floats]] = {
        "as they are": lambda samples: samples,
        "whispered": lambda samples: augmentation.whispered(samples, random),
        "sung over music": lambda samples: mixed(augmentation.sung(samples, random), music, 0, random),
        "far": lambda samples: mixed(augmentation.through_channel(samples, random, 8), noises, 10, random),
        "10 dB under music": lambda samples: amid_sound(samples, music, -10, random),
        "as loud as a noise": lambda samples: amid_sound(samples, noises, 0, random),
        "5 dB under a noise": lambda samples: amid_sound(samples, noises, -5, random),
        "10 dB under a noise": lambda samples: amid_sound(samples, noises, -10, random),
    }
    for kind, is_sentence in (("sentences", True), ("words and phrases", False)):
        chosen = spread([one for one in spoken if (one.kind == "sentence") == is_sentence], args.count)
        for condition, alter in conditions.items():
            report(f"{kind}, {condition}", [alter(one.samples) for one in chosen])


if __name__ == "__main__":
    main()
