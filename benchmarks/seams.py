"""Count the errors near the seams between windows against those elsewhere.

On LibriSpeech's chapters, joined with no silence added, it counts inserted words. On `longform`, whose
references have punctuation, it counts false sentence ends.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import corpora
import jiwer
import numpy as np
from common import argument_parser
from corpora import SAMPLE_RATE, Recording
from scoring import error_percent, word_score

import stapes
from stapes.evaluate.normalise import normalise
from stapes.options import Options
from stapes.pipeline.windows import WindowCutter
from stapes.vad import make_detector

CORPORA = {
    "chapters": corpora.chapters,
    "tuning": corpora.tuning,
    "longform": lambda speech: corpora.clips(speech, "longform"),
}
NEAR_S = 2.0
# LJ Speech runs two sentences together here, where one of its clips ends.
LOST_STOP = "most often used a very few years saw", "most often used. A very few years saw"
SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\bSt)[.?!][\"'”’)]*$")


def seam_times(samples: np.ndarray, overlap: bool) -> np.ndarray:
    """Return the times at which windows are cut, on both sides of any silence that was taken out there."""
    detector, cutter = make_detector(Options(), 0), WindowCutter(30 * SAMPLE_RATE, overlap=overlap)
    stretches = [*detector.feed(samples), *detector.finish()]
    windows = [window for stretch in stretches for window in cutter.feed(*stretch)] + cutter.finish()
    ends = [window.clock(window.duration_s) for window in windows[:-1]]
    return np.array([*ends, *(window.clock(window.lead / SAMPLE_RATE) for window in windows[1:]), -np.inf])


def plain_words(words: Sequence[str]) -> list[tuple[str, int]]:
    """Return the normalised words, each with the index of the written word that it comes from."""
    parts = ((at, normalise(word, "en")) for at, word in enumerate(words))
    return [(plain, at) for at, normal in parts for plain in normal.split()]


def judged_words(reference: str, words: Sequence[str]) -> Iterator[tuple[int, str | None]]:
    """Yield the index of each word of the hypothesis, with the reference's word, or None if inserted."""
    written = reference.replace("—", "— ").split()
    wanted, found = plain_words(written), plain_words(words)
    (chunks,) = jiwer.process_words(
        *(" ".join(word for word, _ in text) for text in (wanted, found))
    ).alignments
    matched: dict[int, int] = {}
    inserted: list[int] = []
    for before, chunk, after in zip([None, *chunks], chunks, [*chunks[1:], None], strict=False):
        indices = [at for _, at in found[chunk.hyp_start_idx : chunk.hyp_end_idx]]
        if chunk.type == "insert":
            # Within a word of another error, it is mostly one word that was spelled as two or three.
            inserted += indices * all(one is None or is_right(one) for one in (before, after))
        else:
            matched.update(zip(indices, range(chunk.ref_start_idx, chunk.ref_end_idx), strict=False))
    yield from ((at, written[wanted[place][1]]) for at, place in matched.items())
    yield from ((at, None) for at in dict.fromkeys(inserted) if at not in matched)


def is_right(chunk: jiwer.AlignmentChunk) -> bool:
    return chunk.type == "equal" and chunk.ref_end_idx - chunk.ref_start_idx > 1


def corrected(reference: str) -> str:
    return reference.replace(*LOST_STOP)


def fault(word: str, reference: str | None, is_punctuated: bool) -> str | None:
    if reference is None:
        return "inserted"
    if not is_punctuated or not SENTENCE_END.search(word) or SENTENCE_END.search(reference):
        return None
    return "stop for a colon" if reference.endswith((";", ":")) else "false end"


def measure(model: stapes.Model, recordings: Sequence[Recording], starts: int, show: bool) -> str:
    counts, scores = Counter[tuple[str, bool]](), []
    for recording in recordings:
        samples = recording.samples()
        # A stretch of the recording's own end before it moves every seam.
        for lead_s in np.linspace(0, 24, starts, endpoint=False):
            lead = samples[len(samples) - round(lead_s * SAMPLE_RATE) :]
            audio = np.concatenate([lead, np.zeros(SAMPLE_RATE // 2 * bool(lead_s), np.float32), samples])
            result = model.transcribe(audio, language="en", beam_size=1, word_timestamps=True)
            words = [
                word
                for one in result.segments
                for word in one.words
                if word.end > lead_s + 0.25 * bool(lead_s)
            ]
            seams, texts = seam_times(audio, model.checks.seam_repair), [word.word for word in words]
            scores.append(word_score(recording.text, "".join(texts)))
            for at, reference in judged_words(corrected(recording.text), texts):
                near = bool(np.abs(seams - words[at].end).min() <= NEAR_S)
                kind = fault(texts[at], reference, is_punctuated=not recording.text.isupper())
                counts.update([("words", near), (kind, near)])
                if show and kind and near:
                    print(
                        f"  {kind}:", *texts[max(0, at - 6) : at + 1], " |", *texts[at + 1 : at + 5], sep=""
                    )
    cells = [
        f"{counts[kind, near]} ({1000 * counts[kind, near] / counts['words', near]:.1f})"
        for kind in ("inserted", "false end", "stop for a colon")
        for near in (True, False)
    ]
    return f"{error_percent(scores):.2f}% | {' | '.join(cells)}"


def main() -> None:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--corpora", nargs="+", choices=CORPORA, default=["chapters", "longform"])
    add("--starts", type=int, default=1, metavar="N", help="run each recording N times, with other seams")
    add("--show", action="store_true", help="print each error that is near a seam")
    add("--off", action="store_true", help="switch seam repair off")
    args = parser.parse_args()
    print("Counts, and in brackets for 1,000 words.\n")
    kinds = ("Inserted", "False ends", "Stops for (semi)colons")
    print("| | WER |" + "".join(f" {kind} near seams | Elsewhere |" for kind in kinds))
    print("| --- " * 8 + "|")
    for name in args.models:
        model = stapes.load(name, threads=args.threads)
        model.checks = replace(model.checks, seam_repair=not args.off)
        for corpus in args.corpora:
            cells = measure(model, CORPORA[corpus](args.speech), args.starts, args.show)
            print(f"| {name}, {corpus} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
