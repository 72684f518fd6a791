"""A model that says what a recording holds, and a view of what a folder holds."""

import os
import signal
import sys
from pathlib import Path

from stapes.results import Progress, Result, Segment, Word

KEPT = ".stapes-replaced"
_FILE_EVENTS = {
    "open",
    "fcntl.flock",
    *(f"os.{name}" for name in ["chmod", "chown", "link", "mkdir", "remove", "rename"]),
}


def segment(text, start=1, number=0):
    scores = {"avg_logprob": -1, "no_speech_prob": 0, "compression_ratio": 1, "temperature": 0}
    fields = {"start": start, "end": start + 2}
    word = Word(word=f" {text}", probability=0.5, **fields)
    return Segment(id=number, text=word.word, tokens=(1,), words=(word,), **fields, **scores)


def result_of(*texts):
    segments = tuple(segment(text, 30 * number + 1, number) for number, text in enumerate(texts))
    return Result(segments=segments, language="en", language_probability=None, duration=30 * len(texts))


class Echo:
    """A recording is a file of words, and each is a window of 30 s. The beam size follows each word."""

    engine, placement = "native", "a fake"

    def __init__(self):
        self.on_word = lambda word: None

    def stream_many(self, audios, progress, beam_size=5, **_):
        for item in audios:
            words = Path(getattr(item, "audio", item)).read_text().split()
            yield _EchoStream(self, [f"{word}/{beam_size}" for word in words], progress)


class _EchoStream:
    language, language_probability = "en", None

    def __init__(self, model, words, progress):
        self._whole, self._first = result_of(*words), 0
        self._run = self._generate(model, progress)

    def skip_windows_before(self, time_s):
        self._first = max(0, int(time_s // 30))

    def _generate(self, model, progress):
        for one in self._whole.segments[self._first :]:
            model.on_word(one.text.strip().partition("/")[0])
            progress(Progress(done_s=one.start + 29, total_s=self._whole.duration))
            yield one

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._run)

    def result(self):
        fields = {"language": "en", "language_probability": None, "duration": self._whole.duration}
        return Result(segments=self._whole.segments[self._first :], **fields)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def record(name, content):
    """Write as a recorder with no clock does."""
    os.utime(write(name, content), (0, 0))


def kept(folder="."):
    """The contents of the files that were moved aside in a folder."""
    return sorted(path.read_bytes() for path in Path(folder).glob(f"{KEPT}/*"))


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def killed(work, at):
    """Run `work` in a child that gets `kill -9` before its file operation number `at`. Return if it did."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    left = [at]

    def count(event, _):
        if event in _FILE_EVENTS:
            if left[0] == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            left[0] -= 1

    try:
        sys.addaudithook(count)
        work()
        os._exit(0)
    finally:
        os._exit(1)
