"""`stapes serve` left running. Fails if a target is missed.

retries  OpenAI's client, with a timeout shorter than the work: at most 1.2 times the CPU time of one run.
kills    jobs under repeated SIGKILL: none lost, and an unbroken run's words except after a seam.
seams    resuming alone, also with speakers, from every place where it saves: an unbroken run's words.
idle     memory after --unload-after: within 100 MB of a server with no model, and the same answer again.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import corpora
import openai
import psutil
from common import argument_parser, positive
from corpora import spread
from live import chapters
from server import JOBS, KEY, Server, as_pcm, as_wav, serving

import stapes
from stapes.batch.continuation import Continuation
from stapes.batch.journal import SavedSpan, join_spans

MOST_CPU, TIMEOUT_SHARE = 1.2, 0.4
LONG_SHARE, LONG_JOB_S, KILLS_PER_RUN, SEAM_S = 0.2, 100, 6, 30.0
MOST_IDLE_MB = 100
NO_MODEL = """
import signal, sys, stapes, stapes.cli
stapes.load = lambda *_, **__: print(file=sys.stderr) or signal.pause()
stapes.cli.main(["serve", "--port", "0"])
"""


def retries(model: str, folder: Path, arguments: argparse.Namespace) -> bool:
    talks = chapters(arguments.speech, arguments.minutes, 60)
    file = "talk.wav", as_wav(b"".join(as_pcm(talk.samples) for talk in talks))
    with serving(model, arguments.threads, folder) as server:
        # More retries than its own, so that a miss is measured too.
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key=KEY, max_retries=6)

        def run(timeout_s: float | None) -> tuple[str, float, float]:
            began, before_s = time.monotonic(), _cpu_s(server)
            text = client.audio.transcriptions.create(file=file, model=model, timeout=timeout_s).text
            return text, time.monotonic() - began, _cpu_s(server) - before_s

        server.ask(file[1], end="40")  # the first also pays for imports and buffers
        expected, wall_s, once_s = run(None)
        text, _, retried_s = run(TIMEOUT_SHARE * wall_s)
        dropped = server.metric('stapes_requests_total{route="/v1/audio/transcriptions",status="499"')
    print(
        f"{model}: {once_s:.1f} s of CPU in one run, and {retried_s:.1f} s with {dropped:.0f} timeouts "
        f"({retried_s / once_s:.2f} times); the text is {'the same' if text == expected else 'different'}"
    )
    return 0 < dropped <= openai.DEFAULT_MAX_RETRIES and retried_s <= MOST_CPU * once_s and text == expected


def kills(model: str, folder: Path, arguments: argparse.Namespace) -> bool:
    long_jobs = round(LONG_SHARE * arguments.jobs)
    clips = spread(corpora.librispeech(arguments.speech), arguments.jobs - long_jobs)
    files = [as_wav(as_pcm(talk.samples)) for talk in chapters(arguments.speech, long_jobs, LONG_JOB_S)]
    files += [clip.files[0].read_bytes() for clip in clips]
    (chance := random.Random(0)).shuffle(files)
    with serving(model, arguments.threads, folder) as server:
        began, jobs = time.monotonic(), [_submit(server, file) for file in files]
        expected = [_words(server, job) for job in jobs]
        life_s = (time.monotonic() - began) / KILLS_PER_RUN

    resumed: dict[str, set[float]] = {}
    count = 0
    while True:
        with serving(model, arguments.threads, folder, "--job-dir", folder / "jobs") as server:
            states = json.loads(server.call("GET", JOBS)[1])["data"]
            unfinished = [state for state in states if state["expires_at"] is None]
            if not unfinished and len(resumed) == len(files):
                found = [_words(server, job) for job in resumed]
                break
            for state in unfinished:
                resumed[f"{JOBS}/{state['id']}"] |= {state["progress"]["done"]} - {0}
            resumed |= {_submit(server, file): set() for file in files[len(resumed) :][:10]}
            time.sleep(life_s * chance.uniform(0, 2))
            server.process.kill()
            count += 1

    near, far = 0, 0
    for wanted, words, times in zip(expected, found, resumed.values(), strict=True):
        for time_s in _differences(wanted, words):
            is_near = any(-1 <= time_s - seam_s <= SEAM_S for seam_s in times)
            near, far = near + is_near, far + (not is_near)
    print(
        f"{model}: after {count} kills, {sum(map(bool, found))} of {len(files)} jobs have a transcript; "
        f"{sum(map(bool, resumed.values()))} went on from {sum(map(len, resumed.values()))} seams. Of "
        f"{sum(map(len, expected))} words, {near} differ in the window after a seam, and {far} elsewhere"
    )
    return all(found) and not far


def seams(model: str, folder: Path, arguments: argparse.Namespace) -> bool:
    loaded = stapes.load(model, threads=arguments.threads)
    talks = [as_wav(as_pcm(talk.samples)) for talk in chapters(arguments.speech, arguments.talks, LONG_JOB_S)]
    calls = [call.files[0] for call in spread(corpora.calls(arguments.speech), arguments.talks)]
    diarize = {"diarize": True, "speaker_model": arguments.speaker_model}
    kinds = {
        "talks": (talks, {}),
        "dialogues": (calls, {"dialogue": True}),
        "diarized calls": (calls, diarize),
    }
    met = True
    for kind, (files, options) in kinds.items():
        count = words = differing = 0
        for file in files:
            expected, spans = _continued(loaded, file, options, [])
            for saved in range(1, len(spans) + 1):
                differing += len(_differences(expected, _continued(loaded, file, options, spans[:saved])[0]))
                count, words = count + 1, words + len(expected)
        print(f"{model}: {kind} continued from {count} seams, {differing} of {words} words differ")
        met &= count > 0 and not differing
    return met


def idle(model: str, folder: Path, arguments: argparse.Namespace) -> bool:
    with subprocess.Popen([sys.executable, "-c", NO_MODEL], stderr=subprocess.PIPE) as bare:
        assert bare.stderr is not None
        while bare.stderr.readline().strip():
            pass
        bare_mb = _megabytes(psutil.Process(bare.pid))
        bare.kill()
    file = as_wav(as_pcm(next(chapters(arguments.speech, 1, 40)).samples))
    answers, loaded_mb, idle_mb = [], [], []
    with serving(model, arguments.threads, folder, "--unload-after", 3) as server:
        for _ in range(3):
            answers.append(server.ask(file, response_format="verbose_json"))
            loaded_mb.append(_megabytes(server.process))
            while server.metric("stapes_models_loaded"):
                time.sleep(0.5)
            time.sleep(3)  # for the memory to be given back
            idle_mb.append(_megabytes(server.process))
    is_same = len(set(answers)) == 1 and answers[0][0] == 200
    print(f"{model}: {bare_mb} MB with no model, {loaded_mb} after work, {idle_mb} idle; same: {is_same}")
    return is_same and max(idle_mb) - bare_mb <= MOST_IDLE_MB


def _continued(
    model: stapes.Model, file: bytes | Path, options: dict[str, Any], earlier: list[SavedSpan]
) -> tuple[list[dict[str, Any]], list[SavedSpan]]:
    """Return the words of a run that follows some spans, with their speakers, and the spans that it saves."""
    options, spans = options | {"word_timestamps": True}, list[SavedSpan]()
    work = Continuation(stapes.Options(**options), join_spans(earlier) if earlier else None)

    def open_stream(overrides: dict[str, Any]) -> stapes.Stream:
        return model.stream(file, progress=work.follow, **options | overrides)

    def save(*fields: Any) -> None:
        spans.append(SavedSpan(*fields))

    segments = work.run(open_stream(work.overrides), open_stream, lambda _: None, save).segments
    words = [
        {"word": (one.speaker, word.word), "end": word.end} for one in segments for word in one.words or ()
    ]
    return words, spans


def _submit(server: Server, file: bytes) -> str:
    return server.submit(file, response_format="verbose_json", timestamp_granularities="word")


def _words(server: Server, job: str) -> list[dict[str, Any]]:
    return list(json.loads(server.result(job)[1]).get("words", ()))


def _differences(expected: list[dict[str, Any]], found: list[dict[str, Any]]) -> list[float]:
    """Return the time of each word that differs, if only in its punctuation."""
    texts = ([word["word"] for word in words] for words in (expected, found))
    changes = SequenceMatcher(None, *texts, autojunk=False).get_opcodes()
    sides = (max(expected[a:b], found[c:d], key=len) for kind, a, b, c, d in changes if kind != "equal")
    return [word["end"] for side in sides for word in side]


def _cpu_s(server: Server) -> float:
    return float(sum(server.process.cpu_times()[:2]))


def _megabytes(process: psutil.Process) -> int:
    return round(process.memory_info().rss / 1e6)


def main() -> int:
    trials = {one.__name__: one for one in (retries, kills, seams, idle)}
    parser = argument_parser(__doc__)
    parser.set_defaults(models=["tiny"])
    add = parser.add_argument
    add("trials", nargs="+", choices=list(trials))
    add("--minutes", type=positive, default=5, metavar="N", help="for retries (default: 5)")
    add("--talks", type=positive, default=3, metavar="N", help="for seams (default: 3)")
    add("--speaker-model", metavar="PATH", help="for seams (default: download it)")
    add("--jobs", type=positive, default=50, metavar="N", help="for kills (default: 50)")
    arguments, met = parser.parse_args(), True
    for model in arguments.models:
        for name in arguments.trials:
            with TemporaryDirectory() as folder:
                met &= trials[name](model, Path(folder), arguments)
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
