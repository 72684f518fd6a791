"""`stapes serve` under load, measured from clients on the same machine. Fails if a target is missed.

throughput  8 clients against one: at least 1.3 times as much, and the same words.
behind      a clip's wait while long recordings are under way.
soak        many requests, a tenth of them bad or abandoned: every answer right, and memory flat.
live        two realtime clients at once: each within the delay that listen promises.
"""

import argparse
import base64
import io
import json
import random
import re
import subprocess
import sys
import threading
import time
import wave
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from difflib import SequenceMatcher
from http.client import HTTPConnection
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


class Server(NamedTuple):
    model: str
    port: int
    process: psutil.Process

    def send(self, audio: bytes, share: float = 1.0, **fields: str) -> HTTPConnection:
        part = '--cut\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'
        texts = "".join(f"{part.format(name, '')}{value}\r\n" for name, value in fields.items())
        body = (texts + part.format("file", '; filename="clip"')).encode() + audio + b"\r\n--cut--\r\n"
        headers = {"Content-Type": "multipart/form-data; boundary=cut", "Content-Length": str(len(body))}
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", "/v1/audio/transcriptions", body[: round(share * len(body))], headers)
        return connection

    def ask(self, audio: bytes, **fields: str) -> tuple[int, str]:
        with closing(self.send(audio, **fields)) as connection:
            response = connection.getresponse()
            # A stream that is kept waiting has heartbeats, which are no part of the answer.
            return response.status, re.sub(r"(?m)^:\n\n", "", response.read().decode())

    def under_way(self) -> float:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("stapes_requests_under_way"))


@contextmanager
def serving(model: str, threads: int) -> Iterator[Server]:
    flags = ["--model", model, "--threads", str(threads), "--port", "0"]
    command = [sys.executable, "-m", "stapes", "serve", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            printed = process.stderr.readline() + process.stderr.readline()
            if not (started := re.search(r":(\d+)\nready", printed)):
                raise SystemExit(printed)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield Server(model, int(started[1]), psutil.Process(process.pid))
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
    talk = _pcm(next(chapters(arguments.speech, 1, 120)).samples)
    hour, connections, overtook = _wav(talk * (2 * 3600 * SAMPLE_RATE // len(talk))), [], True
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
    files = [file for clip in shortest for file in (clip.files[0].read_bytes(), _wav(_pcm(clip.samples())))]
    forms = [{"response_format": name} for name in ("json", "text", "srt", "verbose_json")] + [
        {"stream": "true"}
    ]
    good = [(file, forms[index % len(forms)]) for index, file in enumerate(files)]
    alone = [server.ask(file, **fields) for file, fields in good]
    long = _wav(b"".join(_pcm(clip.samples()) for clip in shortest))
    mistakes = [
        lambda: server.ask(b"no recording at all")[0] == 400,
        lambda: server.ask(b"")[0] == 400,
        lambda: server.ask(files[0], language="elvish")[0] == 400,
        lambda: server.ask(files[0], model="large-v3")[0] == 404,
        lambda: _abandon(server.send(long, share=0.9), 0),
        lambda: _abandon(server.send(long), 0.1),
        lambda: _abandon(server.send(long, stream="true"), 0.3),
    ]

    def one(number: int) -> tuple[bool, float]:
        if number % 10 == 9:
            right = mistakes[number // 10 % len(mistakes)]()
        else:
            index = random.Random(number).randrange(len(good))
            answer = server.ask(good[index][0], **good[index][1])
            if not (right := answer == alone[index] and answer[0] == 200):
                note(f"request {number} got {answer}, and alone {alone[index]}")
        return right, server.process.memory_info().rss / 1e6

    open_files = len(server.process.open_files())
    with ThreadPoolExecutor(CLIENTS) as pool:
        right, megabytes = zip(*pool.map(one, range(arguments.requests)), strict=True)
    time.sleep(2)  # for the last that was abandoned
    quarters = [float(np.median(part)) for part in np.array_split(megabytes, 4)]
    left = server.under_way() + len(server.process.open_files()) - open_files
    print(
        f"{server.model}: {sum(right)} of {len(right)} requests ended as they should; median memory in each "
        f"quarter {', '.join(f'{one:.0f}' for one in quarters)} MB; {left:.0f} requests or files left open"
    )
    return all(right) and quarters[3] <= MOST_GROWTH * quarters[1] and not left


def live(server: Server, arguments: argparse.Namespace) -> bool:
    talks = list(chapters(arguments.speech, 2, arguments.seconds))
    with ThreadPoolExecutor(len(talks)) as pool:
        hypotheses = list(pool.map(lambda talk: _speak(server, talk), talks))
    met = True
    for talk, words in zip(talks, hypotheses, strict=True):
        fields = {"language": "en", "response_format": "verbose_json", "timestamp_granularities": "word"}
        file = json.loads(server.ask(_wav(_pcm(talk.samples)), **fields)[1])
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
        _pcm(soxr.resample(talk.samples, SAMPLE_RATE, REALTIME_RATE)),
        2 * round(BLOCK_S * REALTIME_RATE),
    )
    with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None) as socket:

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


def _pcm(samples: Samples) -> bytes:
    return np.rint(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def _wav(pcm: bytes) -> bytes:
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
    add("--seconds", type=positive, default=60, metavar="S", help="for live (default: 60)")
    arguments, met = parser.parse_args(), True
    for model in arguments.models:
        for name in arguments.trials:
            with serving(model, arguments.threads) as server:
                met &= trials[name](server, arguments)
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
