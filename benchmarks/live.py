"""Measure a live stream's latency, and its WER against that of the same recording as a file.

Fails if the median delay is over 1.5 s, or the word error is over 2 points above the file's.
By default the audio is fed on a simulated clock, which moves on by the processor time of each pass.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

import corpora
import numpy as np
import rooms
from common import HERE, argument_parser, note, positive
from corpora import SAMPLE_RATE, spread
from rooms import Samples
from scoring import compare, error_percent, word_score

import stapes
from stapes.audio import read_audio
from stapes.live import Event, Live

MOST_DELAY_S, MOST_EXTRA_POINTS = 1.5, 2.0
BLOCK_S = 0.06
STRETCH_S = 300
SAMPLE = HERE.parent / "samples" / "hello.wav"


class Speech(NamedTuple):
    samples: Samples
    text: str
    ends: Sequence[tuple[str, float]] = ()
    """Each word with its end, where the corpus has those."""


class Committed(NamedTuple):
    word: stapes.Word
    at_s: float


def chapters(speech: Path, count: int, seconds: float) -> Iterator[Speech]:
    """Yield the start of each chapter, in whole sentences."""
    clips = zip(corpora.manifest(speech / "librispeech"), corpora.librispeech(speech), strict=True)
    every = [[clip for _, clip in run] for _, run in groupby(clips, key=lambda pair: pair[0]["chapter"])]
    for parts in spread(every, count):
        starts = accumulate((part.duration_s for part in parts), initial=0.0)
        joined = corpora.join("", [one for one, at_s in zip(parts, starts, strict=False) if at_s < seconds])
        yield Speech(joined.samples(), joined.text)


def calls(speech: Path, count: int, seconds: float) -> Iterator[Speech]:
    for call in spread(rooms.calls(speech), count):
        yield Speech(call.samples.mean(axis=0), " ".join(turn.text for turn in call.turns))


def pauseless(speech: Path, count: int, seconds: float) -> Iterator[Speech]:
    """Yield each call with the pauses between its turns removed."""
    for call in spread(rooms.calls(speech), count):
        parts = [call.samples[one.channel, _at(one.start_s) : _at(one.end_s)] for one in call.turns]
        yield Speech(np.concatenate(parts), " ".join(turn.text for turn in call.turns))


def wordtimes(speech: Path, count: int, seconds: float) -> Iterator[Speech]:
    clips = zip(corpora.manifest(speech / "wordtimes"), corpora.clips(speech, "wordtimes"), strict=True)
    for row, clip in spread(list(clips), count):
        yield Speech(clip.samples(), clip.text, [(word["word"], word["end"]) for word in row["words"]])


CORPORA = {one.__name__: one for one in (chapters, calls, pauseless, wordtimes)}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["base"], threads=None)
    add = parser.add_argument
    add("--corpora", nargs="+", choices=[*CORPORA, "hour", "nonspeech"], default=list(CORPORA))
    add("--count", type=positive, default=12, metavar="N", help="recordings of each corpus (default: 12)")
    add("--seconds", type=positive, default=60, metavar="S", help="of each chapter (default: 60)")
    add("--real-time", action="store_true", help="feed by the wall clock, and use 2 threads instead of 1")
    add("--streams", type=positive, default=1, metavar="N", help="recordings to feed at the same time")
    add("--beam-size", type=positive, default=stapes.Options.beam_size, metavar="N")
    add("--show", action="store_true", help="print the transcripts")
    arguments = parser.parse_args()
    if arguments.streams > 1 and not arguments.real_time:
        parser.error("--streams needs --real-time")
    feed, failed = in_real_time if arguments.real_time else simulated, False
    print("| Model | Speech | Word error: file, live | Change (95% interval) | Delay: median, 90% | Cores |")
    print("| --- " * 6 + "|")
    for name in arguments.models:
        model = stapes.load(name, threads=arguments.threads or 1 + arguments.real_time)
        for corpus in arguments.corpora:
            if corpus == "nonspeech":
                _hallucinations(model, arguments.speech, arguments.count)
                continue
            if corpus == "hour":
                sessions = [_an_hour(arguments.speech)]
            else:
                sessions = [
                    [one] for one in CORPORA[corpus](arguments.speech, arguments.count, arguments.seconds)
                ]
            lives = [model.listen(language="en", beam_size=arguments.beam_size) for _ in sessions]
            started = time.process_time()
            with ThreadPoolExecutor(arguments.streams) as pool:
                committed = list(pool.map(feed, lives, sessions))
            spent_s = time.process_time() - started
            failed |= _report(model, f"{name} | {corpus}", sessions, committed, spent_s, arguments.show)
    return int(failed)


def simulated(live: Live, session: Sequence[Speech]) -> list[Committed]:
    """While the model decodes, the clock runs and audio piles up, as it would in real time."""
    samples, fed, now_s = np.concatenate([one.samples for one in session]), 0, 0.0
    committed: list[Committed] = []
    while fed < len(samples):
        now_s, started = max(now_s, fed / SAMPLE_RATE + BLOCK_S), time.process_time()
        live.feed(samples[fed : _at(now_s)])
        if _at(now_s) // _at(STRETCH_S) > fed // _at(STRETCH_S):
            delays = [at_s - word.end for word, at_s in committed if at_s > now_s - STRETCH_S]
            note(f"{now_s / 60:.0f} min: median delay {np.median(delays):.2f} s, {_resident_mb():.1f} MB")
        fed = _at(now_s)
        if fed >= len(samples):
            live.finish()
        live.catch_up()
        now_s += time.process_time() - started
        committed += _stamp(live.poll(), lambda: now_s)  # noqa: B023 (called at once)
    return committed


def in_real_time(live: Live, session: Sequence[Speech]) -> list[Committed]:
    samples, started = np.concatenate([one.samples for one in session]), time.monotonic()

    def speak() -> None:
        for end in range(_at(BLOCK_S), len(samples) + _at(BLOCK_S), _at(BLOCK_S)):
            time.sleep(max(0.0, started + end / SAMPLE_RATE - time.monotonic()))
            live.feed(samples[end - _at(BLOCK_S) : end])
        live.finish()

    threading.Thread(target=speak).start()
    return _stamp(live, lambda: time.monotonic() - started)


def _stamp(events: Sequence[Event] | Live, clock: Callable[[], float]) -> list[Committed]:
    return [Committed(word, clock()) for event in events if event.kind == "committed" for word in event.words]


def _report(
    model: stapes.Model,
    title: str,
    sessions: Sequence[Sequence[Speech]],
    committed: Sequence[Sequence[Committed]],
    spent_s: float,
    show: bool,
) -> bool:
    pairs, delays, total_s = [], [], 0.0
    for session, words in zip(sessions, committed, strict=True):
        begin_s = 0.0
        files = model.stream_many([one.samples for one in session], language="en")
        for one, file in zip(session, files, strict=True):
            end_s = begin_s + len(one.samples) / SAMPLE_RATE
            own = [commit for commit in words if begin_s <= (commit.word.start + commit.word.end) / 2 < end_s]
            texts = file.result().text, "".join(commit.word.word for commit in own)
            pairs.append((word_score(one.text, texts[0]), word_score(one.text, texts[1])))
            delays += _delays(own, [(word, begin_s + at_s) for word, at_s in one.ends])
            begin_s = end_s
            if show:
                note(f"file {pairs[-1][0].errors}: {texts[0]}\nlive {pairs[-1][1].errors}:{texts[1]}\n")
        total_s += begin_s
    file_error, live_error = (error_percent(side) for side in zip(*pairs, strict=True))
    change = compare(pairs, relative=False)
    print(
        f"| {title}, {total_s / 60:.1f} min | {file_error:.1f}%, {live_error:.1f}% "
        f"| {change.value:+.1f} ({change.low:+.1f} to {change.high:+.1f}) "
        f"| {np.median(delays):.2f} s, {np.percentile(delays, 90):.2f} s "
        f"| {spent_s / total_s:.2f} |",
        flush=True,
    )
    return float(np.median(delays)) > MOST_DELAY_S or change.value > MOST_EXTRA_POINTS


def _delays(committed: Sequence[Committed], ends: Sequence[tuple[str, float]]) -> list[float]:
    """Return each word's delay from its end to its commit, by the corpus's word times if it has any."""
    if not ends:
        return [at_s - word.end for word, at_s in committed if any(map(str.isalnum, word.word))]
    hypothesis = [word.word.lower().strip(" .,!?;") for word, _ in committed]
    runs = SequenceMatcher(None, hypothesis, [word for word, _ in ends], autojunk=False).get_matching_blocks()
    return [committed[a + n].at_s - ends[b + n][1] for a, b, size in runs for n in range(size)]


def _an_hour(speech: Path) -> list[Speech]:
    """Return an hour of whole chapters, to be fed with no pause between them."""
    session: list[Speech] = []
    for chapter in chapters(speech, 99, np.inf):
        if sum(len(one.samples) for one in session) < _at(3600):
            session.append(chapter)
    return session


def _hallucinations(model: stapes.Model, speech: Path, count: int) -> None:
    """Count the non-speech sounds (cut to 10 s) that get words, alone and soon after a sentence."""
    sounds, sentence = spread(corpora.clips(speech, "nonspeech"), count), read_audio(SAMPLE)
    for title, lead in (("alone", sentence[:0]), ("after speech", sentence)):
        counts, after_s = [0, 0], len(lead) / SAMPLE_RATE
        for sound in sounds:
            samples = np.concatenate([lead, sound.samples()[: _at(10)]])
            file = model.transcribe(samples, language="en", word_timestamps=True)
            both = (
                [word for segment in file.segments for word in segment.words or ()],
                [word for word, _ in simulated(model.listen(language="en"), [Speech(samples, "")])],
            )
            texts = ["".join(word.word for word in words if word.start >= after_s) for words in both]
            counts = [before + bool(text) for before, text in zip(counts, texts, strict=True)]
            if any(texts):
                note(f"{sound.name} {title}: file {texts[0]!r}, live {texts[1]!r}")
        print(f"Of {len(sounds)} sounds {title}, {counts[0]} got words as a file, and {counts[1]} live.")


def _resident_mb() -> float:
    lines = Path("/proc/self/status").read_text(encoding="utf-8").splitlines()
    return next(int(line.split()[1]) / 1000 for line in lines if line.startswith("VmRSS"))


def _at(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE)


if __name__ == "__main__":
    raise SystemExit(main())
