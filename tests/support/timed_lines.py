"""A transcript whose word times are known, for aligning scripts without a model."""

from stapes.results import Result, Segment, Word


def transcript(said):
    """Line n is said from 10 n seconds on, for 5 s."""
    scores = {"avg_logprob": 0, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0, "tokens": ()}
    segments = []
    for n, line in enumerate(said):
        step = 5 / len(line.split())
        words = tuple(
            Word(word=f" {word}", start=10 * n + at * step, end=10 * n + (at + 1) * step, probability=1)
            for at, word in enumerate(line.split())
        )
        segments.append(Segment(id=n, start=10 * n, end=10 * n + 5, text=f" {line}", words=words, **scores))
    return Result(segments=tuple(segments), language="en", language_probability=None, duration=10 * len(said))
