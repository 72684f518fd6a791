"""Measure the hallucination filter on sounds and short utterances that played no part in fitting it.

An utterance is lost if it gives no text, though it gives some with `vad="off"`. The exit status is 1 if a
target is missed. Transcripts are cached by `--tag`, so change that when the code changes.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filter_data
from common import argument_parser, positive, read_json, write_json
from filter_data import Example

import stapes
from stapes.pipeline.checks.hallucination import is_clear_voice
from stapes.vad.voice_network import is_voiceless

LEAST_SILENT, MOST_LOST = 0.98, 0.005
SETTINGS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "prompt": {"prompt": "The helper is called Marisol."},
    "glossary": {"glossary": ["Marisol", "Kubernetes", "Okonkwo", "ibuprofen"]},
    # Improbable text is not decoded again on the whole window, which takes most of a large model's time.
    "once": {"temperature": 0, "logprob_threshold": -100},
}


def transcribe(
    model: stapes.Model, examples: Sequence[Example], cache: Path, **options: Any
) -> dict[str, str]:
    """Return each example's text by its name. Only an utterance is given its language."""
    texts = read_json(cache)
    new = [one for one in examples if one.name not in texts]
    clips = (stapes.Clip(one.samples, language=one.language) for one in new)
    for one, stream in zip(new, model.stream_many(clips, **options), strict=True):
        texts[one.name] = stream.result().text
        if len(texts) % 5 == 0 or one is new[-1]:
            write_json(cache, texts)
    return {one.name: texts[one.name] for one in examples}


def may_be_dropped(utterance: Example, model: stapes.Model) -> bool:
    window = filter_data.first_window(utterance.samples, model)
    return window is None or not is_clear_voice(window.samples) or is_voiceless(window.samples)


def main() -> int:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--tag", default="latest", help="names the cached transcripts")
    add("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS), help="default: all")
    add("--every", type=positive, default=1, metavar="N", help="take an Nth of the utterances")
    add("--unclear", action="store_true", help="skip utterances that the filter keeps by their sound alone")
    add("--fitted", action="store_true", help="measure on the data that it was fitted on, to try a change")
    args: argparse.Namespace = parser.parse_args()
    sounds = filter_data.sounds(args.speech, held_out=not args.fitted)
    spoken = filter_data.utterances(args.speech, held_out=not args.fitted)[:: args.every]
    passed = True
    for name in args.models:
        model = stapes.load(name, threads=args.threads)
        folder = args.cache / "filter" / args.tag / Path(name).name
        tried = [one for one in spoken if not args.unclear or may_be_dropped(one, model)]
        for setting in args.settings:
            options = SETTINGS[setting]
            texts = transcribe(model, sounds + tried, folder / f"{setting}.json", **options)
            written = {one.name: texts[one.name] for one in sounds if texts[one.name]}
            empty = [one for one in tried if not texts[one.name]]
            unfiltered = transcribe(model, empty, folder / f"{setting}-off.json", vad="off", **options)
            lost = {clip: text for clip, text in unfiltered.items() if text}
            met = len(written) <= (1 - LEAST_SILENT) * len(sounds) and len(lost) <= MOST_LOST * len(spoken)
            passed &= met
            print(
                f"{name}, {setting}: {len(sounds) - len(written)} of {len(sounds)} sounds give no text, and "
                f"{len(lost)} of {len(spoken)} utterances are lost "
                f"({len(tried)} were decoded, and {len(empty)} gave no text){'' if met else ' MISSED'}"
            )
            for clip, text in (written | lost).items():
                print(f"    {clip}: {text[:60]}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
