"""`stapes serve` under load, measured from clients on the same machine. Fails if a target is missed.

throughput  8 clients against one: at least 1.3 times as much, and the same words.
behind      a clip's wait while long recordings are under way.
soak        many requests and jobs on every route, a tenth of them bad or abandoned: every answer right,
            memory flat, and nothing left on disk.
live        two realtime clients at once: each within the delay that listen promises.
"""

import argparse
import base64
import io
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
import wave
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from difflib import SequenceMatcher
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import corpora
import numpy as np
import psutil
import soxr
from common import argument_parser, note, positive
from corpora import SAMPLE_RATE, spread
from live import MOST_DELAY_S, Speech, chapters
from rooms import Samples
from scoring import error_percent, word_score
from websockets.sync.client import connect

CLIENTS, LEAST_GAIN = 8, 1.3
MOST_GROWTH = 1.02  # of the memory in the last quarter of a soak, over that in the second
REALTIME_RATE, BLOCK_S = 24_000, 0.06
KEY, OTHER_KEY, JOBS = "one", "another", "/v1/jobs"
_KEPT_S = 20


class Server(NamedTuple):
    model: str
    port: int
    process: psutil.Process
    folder: Path
    """Holds its temporary files, and its jobs if it keeps them."""

    def send(
        self, audio: bytes, share: float = 1.0, route: str = "/v1/audio/transcriptions", **fields: str
    ) -> HTTPConnection:
        part = '--cut\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'
        texts = "".join(f"{part.format(name, '')}{value}\r\n" for name, value in fields.items())
        file = part.format(
            "audio_file" if route.startswith(("/asr", "/detect")) else "file", '; filename="clip"'
        )
        body = (texts + file).encode() + audio + b"\r\n--cut--\r\n"
        headers = {"Content-Type": "multipart/form-data; boundary=cut", "Content-Length": str(len(body))}
        return self.begin("POST", route, body[: round(share * len(body))], headers)

    def begin(
        self, method: str, route: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> HTTPConnection:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request(method, route, body, {"Authorization": f"Bearer {KEY}"} | (headers or {}))
        return connection

    def ask(self, audio: bytes, route: str = "/v1/audio/transcriptions", **fields: str) -> tuple[int, str]:
        return _answer(self.send(audio, 1.0, route, **fields))

    def call(self, method: str, route: str, key: str = KEY) -> tuple[int, str]:
        return _answer(self.begin(method, route, None, {"Authorization": f"Bearer {key}"}))

    def submit(self, audio: bytes, **fields: str) -> str:
        """Return the route of a new job."""
        return f"{JOBS}/{json.loads(self.ask(audio, JOBS, **fields)[1])['id']}"

    def result(self, job: str) -> tuple[int, str]:
        while (answer := self.call("GET", f"{job}/result"))[0] == 409:
            time.sleep(0.2)
        return answer

    def metric(self, beginning: str) -> float:
        lines = self.call("GET", "/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(beginning))

    def under_way(self) -> float:
        return self.metric("stapes_requests_under_way")


def _answer(connection: HTTPConnection) -> tuple[int, str]:
    with closing(connection):
        response = connection.getresponse()
        # A stream that is kept waiting has heartbeats, which are no part of the answer.
        return response.status, re.sub(r"(?m)^:\n\n", "", response.read().decode())


@contextmanager
def serving(model: str, threads: int, folder: Path, *more: object) -> Iterator[Server]:
    (keys := folder / "keys").write_text(f"{KEY}\n{OTHER_KEY}\n")
    flags = ["--model", model, "--threads", threads, "--port", 0, "--api-key-file", keys, *more]
    command, environment = (
        [sys.executable, "-m", "stapes", "serve", *map(str, flags)],
        {"TMPDIR": str(folder)},
    )
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            assert process.stderr is not None
            printed = process.stderr.readline() + process.stderr.readline()
            if not (started := re.search(r":(\d+)\nready", printed)):
                raise SystemExit(printed)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield Server(model, int(started[1]), psutil.Process(process.pid), folder)
        finally:
            process.terminate()
            process.wait()


def throughput(server: Server, arguments: argparse.Namespace) -> bool:
    clips = spread(corpora.librispeech(arguments.speech), arguments.clips)
    files, audio_s = [clip.files[0].read_bytes() for clip in clips], sum(clip.duration_s for clip in clips)
    spent_s, answers = {1: 0.0, CLIENTS: 0.0}, []
    for clients in (1, CLIENTS, CLIENTS, 1):  # so that a drift in the machine's speed cancels
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            answers.append(list(pool.map(server.ask, files)))
        spent_s[clients] += (time.perf_counter() - began) / 2
    same = sum(len(set(each)) == 1 and each[0][0] == 200 for each in zip(*answers, strict=True))
    gain = spent_s[1] / spent_s[CLIENTS]
    print(
        f"{server.model}: {audio_s / spent_s[1]:.0f} times real time with one client, "
        f"{audio_s / spent_s[CLIENTS]:.0f} with {CLIENTS} ({gain:.2f} times); "
        f"{same} of {len(files)} clips got the same answer every time"
    )
    return gain >= LEAST_GAIN and same == len(files)


def behind(server: Server, arguments: argparse.Namespace) -> bool:
    clips = [clip.files[0].read_bytes() for clip in spread(corpora.librispeech(arguments.speech), 5)]
    talk = as_pcm(next(chapters(arguments.speech, 1, 120)).samples)
    hour, connections, overtook = as_wav(talk * (2 * 3600 * SAMPLE_RATE // len(talk))), [], True
    for count in (0, 1, 10):
        connections += [server.send(hour) for _ in range(count - len(connections))]
        time.sleep(2 * bool(count))  # for them to fill the batch
        waits_s = []
        for clip in clips:
            began = time.perf_counter()
            overtook &= server.ask(clip)[0] == 200
            waits_s.append(time.perf_counter() - began)
        overtook &= server.under_way() >= count
        usual_s, most_s = np.median(waits_s), max(waits_s)
        print(f"{server.model}: beside {count} hours, a clip takes {usual_s:.2f} s ({most_s:.2f} at most)")
    for connection in connections:
        connection.close()
    return overtook


def soak(server: Server, arguments: argparse.Namespace) -> bool:
    shortest = sorted(corpora.librispeech(arguments.speech), key=lambda clip: clip.duration_s)[:20]
    files = [
        file for clip in shortest for file in (clip.files[0].read_bytes(), as_wav(as_pcm(clip.samples())))
    ]

    def as_job(file: bytes) -> tuple[int, str]:
        answer = server.result(job := server.submit(file, response_format="vtt"))
        is_private = all(server.call(method, job, OTHER_KEY)[0] == 404 for method in ("GET", "DELETE"))
        is_private &= json.loads(server.call("GET", JOBS, OTHER_KEY)[1])["data"] == []
        return answer if is_private and server.call("DELETE", job)[0] == 200 else (0, "another key saw it")

    def as_playback(file: bytes) -> tuple[int, str]:
        with closing(server.send(file, route="/page/playback")) as connection:
            response = connection.getresponse()
            return response.status, f"{len(response.read())} bytes"  # each copy has a random id

    def as_saved(content: bytes) -> tuple[int, str]:
        return _answer(server.begin("POST", "/page/read", content))

    ways: list[Callable[[bytes], tuple[int, str]]] = [
        *(partial(server.ask, response_format=name) for name in ("json", "text", "srt", "verbose_json")),
        partial(server.ask, stream="true"),
        partial(server.ask, route="/inference", temperature_inc="0.2"),
        partial(server.ask, route="/asr?output=srt"),
        partial(server.ask, route="/detect-language"),
        as_job,
        as_playback,
    ]
    good = [partial(ways[index % len(ways)], file) for index, file in enumerate(files)]
    good += [partial(server.ask, as_pcm(shortest[0].samples()), "/asr?encode=false&output=srt")]
    for name in ("stapes_json", "srt", "vtt"):
        good.append(partial(as_saved, server.ask(files[-1], response_format=name)[1].encode()))
    alone = [ask() for ask in good]
    long = as_wav(b"".join(as_pcm(clip.samples()) for clip in shortest))
    transcript = json.loads(server.ask(long, response_format="stapes_json")[1])
    corrected = json.dumps(transcript | {"segments": transcript["segments"] * 300}).encode()
    mistakes = [
        lambda: server.ask(b"no recording at all")[0] == 400,
        lambda: server.ask(b"")[0] == 400,
        lambda: server.ask(files[0], language="elvish")[0] == 400,
        lambda: server.ask(files[0], model="large-v3")[0] == 404,
        lambda: _abandon(server.send(long, share=0.9), 0),
        lambda: _abandon(server.send(long), 0.1),
        lambda: _abandon(server.send(long, stream="true"), 0.3),
        lambda: _abandon(server.begin("POST", "/page/render/srt", corrected), 0.3),
        lambda: _abandon(server.begin("POST", "/page/read", corrected), 0.3),
        lambda: _abandon(server.send(long, route="/page/playback"), 0.1),
        lambda: as_playback(b"no recording at all")[0] == as_saved(b"no transcript at all")[0] == 400,
        lambda: '"cancelled"' in server.call("POST", server.submit(long) + "/cancel")[1],
        lambda: bool(server.submit(files[1])),  # left to expire
        lambda: server.ask(b"no recording at all", JOBS)[0] == 400,
    ]

    def one(number: int) -> tuple[bool, float]:
        if number % 10 == 9:
            right = mistakes[number // 10 % len(mistakes)]()
        else:
            index = random.Random(number).randrange(len(good))
            answer = good[index]()
            if not (right := answer == alone[index] and answer[0] == 200):
                note(f"request {number} got {answer}, and alone {alone[index]}")
        return right, server.process.memory_info().rss / 1e6

    open_files = len(server.process.open_files())
    with ThreadPoolExecutor(CLIENTS) as pool:
        right, megabytes = zip(*pool.map(one, range(arguments.requests)), strict=True)
    while json.loads(server.call("GET", JOBS)[1])["data"]:
        time.sleep(1)
    time.sleep(12)  # for the last that was abandoned
    quarters = [float(np.median(part)) for part in np.array_split(megabytes, 4)]
    left = server.under_way() + len(server.process.open_files()) - open_files
    kept = [path for path in server.folder.rglob("*") if path.is_file() and path.name != "keys"]
    left += sum(b"job_" in path.read_bytes() or "jobs.sqlite" not in path.name for path in kept)
    print(
        f"{server.model}: {sum(right)} of {len(right)} requests ended as they should; median memory in each "
        f"quarter {', '.join(f'{one:.0f}' for one in quarters)} MB; {left:.0f} requests, jobs or files left"
    )
    return all(right) and quarters[3] <= MOST_GROWTH * quarters[1] and not left


def live(server: Server, arguments: argparse.Namespace) -> bool:
    talks = list(chapters(arguments.speech, 2, arguments.seconds))
    with ThreadPoolExecutor(len(talks)) as pool:
        hypotheses = list(pool.map(lambda talk: _speak(server, talk), talks))
    met = True
    for talk, words in zip(talks, hypotheses, strict=True):
        fields = {"language": "en", "response_format": "verbose_json", "timestamp_granularities": "word"}
        file = json.loads(server.ask(as_wav(as_pcm(talk.samples)), **fields)[1])
        delays = _delays(words, file["words"])
        texts = file["text"], " ".join(word for word, _ in words)
        file_error, live_error = (error_percent([word_score(talk.text, text)]) for text in texts)
        print(
            f"{server.model}: delay {np.median(delays):.2f} s (90%: {np.percentile(delays, 90):.2f} s) over "
            f"{len(delays)} words; word error {live_error:.1f}%, and {file_error:.1f}% as a file"
        )
        # A minute has too few words to judge the errors by; live.py does that.
        met &= float(np.median(delays)) <= MOST_DELAY_S
    return met


def _speak(server: Server, talk: Speech) -> list[tuple[str, float]]:
    """Send the speech in real time, and return each word that comes back with its time of arrival."""
    audio, block = (
        as_pcm(soxr.resample(talk.samples, SAMPLE_RATE, REALTIME_RATE)),
        2 * round(BLOCK_S * REALTIME_RATE),
    )
    with connect(
        f"ws://127.0.0.1:{server.port}/v1/realtime",
        proxy=None,
        additional_headers={"Authorization": f"Bearer {KEY}"},
    ) as socket:

        def send(kind: str, **fields: Any) -> None:
            socket.send(json.dumps({"type": kind, **fields}))

        def send_audio() -> None:
            for count, begin in enumerate(range(0, len(audio), block), 1):
                time.sleep(max(0.0, began + count * BLOCK_S - time.monotonic()))
                send(
                    "input_audio_buffer.append", audio=base64.b64encode(audio[begin : begin + block]).decode()
                )
            # A change of language is answered after the last words in the one before.
            send("session.update", session={"audio": {"input": {"transcription": {"language": "fr"}}}})

        send("session.update", session={"audio": {"input": {"transcription": {"language": "en"}}}})
        while json.loads(socket.recv())["type"] != "session.updated":
            pass
        began, words = time.monotonic(), []
        threading.Thread(target=send_audio).start()
        while (event := json.loads(socket.recv()))["type"] != "session.updated":
            words += [(word, time.monotonic() - began) for word in event.get("delta", "").split()]
    return words


def _delays(words: Sequence[tuple[str, float]], timed: Sequence[dict[str, Any]]) -> list[float]:
    """Return each word's delay from its end, as the file's transcript times it, to its arrival."""
    sides = [word for word, _ in words], [word["word"] for word in timed]
    letters = [[re.sub(r"\W", "", word.lower()) for word in side] for side in sides]
    runs = SequenceMatcher(None, letters[0], letters[1], autojunk=False).get_matching_blocks()
    return [words[a + n][1] - timed[b + n]["end"] for a, b, size in runs for n in range(size)]


def _abandon(connection: HTTPConnection, after_s: float) -> bool:
    time.sleep(after_s)
    connection.close()
    return True


def as_pcm(samples: Samples) -> bytes:
    return np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def as_wav(pcm: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(pcm)
    return file.getvalue()


def main() -> int:
    trials = {one.__name__: one for one in (throughput, behind, soak, live)}
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["base"])
    add = parser.add_argument
    add("trials", nargs="+", choices=list(trials))
    add("--clips", type=positive, default=48, metavar="N", help="for throughput (default: 48)")
    add("--requests", type=positive, default=2000, metavar="N", help="for soak (default: 2000)")
    add("--job-dir", action="store_true", help="for soak: keep the jobs in a folder")
    add("--seconds", type=positive, default=60, metavar="S", help="for live (default: 60)")
    arguments, met = parser.parse_args(), True
    for model in arguments.models:
        for name in arguments.trials:
            with TemporaryDirectory() as folder:
                flags = ["--keep-results", _KEPT_S, *["--job-dir", Path(folder, "jobs")] * arguments.job_dir]
                with serving(model, arguments.threads, Path(folder), *flags) as server:
                    met &= trials[name](server, arguments)
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
