"""Measure two aids to tuned models: knowing re-encoded recordings, and preferring the tuned language.

Constants were chosen on the clips at even places (`--half tuning`), and are reported on the others.
"""

import tempfile
from collections import Counter
from pathlib import Path

import av
import corpora
import numpy as np
from common import argument_parser
from corpora import SAMPLE_RATE, Recording

import stapes
from stapes.datasets.sound_sketch import SketchIndex, band_energies, sketch

CODECS = {  # the file's name, the encoder, its rate and its bits a second
    "MP3, 32 kb/s": ("a.mp3", "libmp3lame", 16_000, 32_000),
    "AAC with no length in its header, 32 kb/s": ("a.aac", "aac", 22_050, 32_000),
    "Opus, 12 kb/s": ("a.ogg", "libopus", 16_000, 12_000),
    "G.711, 8 kHz": ("a.wav", "pcm_mulaw", 8000, 64_000),
}
ENCODED_CLIPS = 30
ODDS = (1, 3, 10, 30, 100, 300)


def encode(clip: Recording, path: Path, codec: str, rate: int, bit_rate: int) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(clip.samples()[None], format="flt", layout="mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def sketches(name: str, clips: list[Recording]) -> None:
    energies = {clip.name: band_energies(clip.files[0]) for clip in clips}
    known = {key: found for key, one in energies.items() if (found := sketch(one))}
    index = SketchIndex(known)
    shares = [
        share
        for key, one in energies.items()
        for other, share in index.wrong_shares(one).items()
        if other != key
    ]
    confused = [(key, other) for key, one in energies.items() for other in index.matches(one) if other != key]
    print(f"{name}: {len(known)} of {len(clips)} clips have a sketch; {len(confused)} of {len(shares)} pairs")
    print(f"  of like length are confused {confused[:4]}; least shares {np.sort(shares)[:6].round(2)}")
    sample = corpora.spread([clip for clip in clips if clip.name in known], ENCODED_CLIPS)
    with tempfile.TemporaryDirectory() as folder:
        for label, (file, *settings) in CODECS.items():
            again = {one.name: band_energies(encode(one, Path(folder, file), *settings)) for one in sample}
            worst = sorted(round(index.wrong_shares(one).get(key, 1), 2) for key, one in again.items())[-3:]
            found = sum(key in index.matches(one) for key, one in again.items())
            print(f"  {label}: {found} of {len(sample)} are known again; greatest shares {worst}")


def preference(model: stapes.Model, clips: list[Recording]) -> None:
    """Let each language in turn be the preferred one."""
    heard = [(clip.language, probs) for clip in clips if (probs := model.detect_language(clip.samples()))]
    for odds in ODDS:
        right, total = Counter[bool](), Counter[bool]()
        for preferred in {language for language, _ in heard}:
            for language, probs in heard:
                chosen = max(probs, key=lambda code: probs[code] * (odds if code == preferred else 1))
                right[language == preferred] += chosen == language
                total[language == preferred] += 1
        own, other = (right[kind] / total[kind] for kind in (True, False))
        print(f"odds {odds}, {len(heard)} clips: right for {own:.1%} in that language, {other:.1%} in others")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--half", choices=("tuning", "report"), default="report")
    parser.add_argument("--only", choices=("sketches", "preference"))
    args = parser.parse_args()
    half = slice(args.half == "report", None, 2)
    if args.only != "preference":
        for name in ("librispeech", "multilingual", "prompts"):
            sketches(name, corpora.clips(args.speech, name)[half])
    if args.only != "sketches":
        for name in args.models:
            print(name)
            preference(stapes.load(name, threads=args.threads), corpora.multilingual(args.speech)[half])


if __name__ == "__main__":
    main()
