"""Jobs, and repeats of dropped requests. A gate holds the work midway, so nothing rests on timing."""

import io
import os
import re
import signal
import sqlite3
import stat
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import stapes
from stapes.errors import StapesError
from stapes.serve.background.store import DATABASE, FORMAT_VERSION, RECORDINGS, JobStore
from stapes.serve.jobs import Upload
from tests.support.sample_text import plain
from tests.support.serving import JOBS, SENTENCE, Server, call, wav
from tests.support.waiting import wait_until

ANN, BOB = "anns-key", "bobs-key"
AS_BOB = {"Authorization": f"Bearer {BOB}"}
QUICK = {"language": "en", "beam_size": "1"}
REPEATS = 6

# While the file GATE exists, a job waits after each span that it saves. The log says where each run begins.
GATED = """
import os, sys, time, stapes.cli
from stapes.serve import repeats
from stapes.serve.jobs import TranscriptionJob as Job
repeats._LEAST_GRACE_S = repeats._MOST_GRACE_S = float(os.environ["GRACE"])
save, work = Job._save, Job._work
def held(job, *span):
    save(job, *span)
    sys.stderr.write(f"saved {job.options.get('seed')}\\n")
    while os.path.exists(os.environ["GATE"]) and not job.cancel.is_set():
        time.sleep(0.01)
def noted(job, model):
    sys.stderr.write(f"run {job.options.get('seed')} from {job.progress.done_s}\\n")
    while str(job.options.get("seed")) == os.environ.get("CRASH"):
        if os.path.exists(os.environ["GATE"]):
            os._exit(70)
        time.sleep(0.01)
    try:
        return work(job, model)
    finally:
        sys.stderr.write(f"stopped {job.options.get('seed')}\\n")
Job._save, Job._work = held, noted
sys.exit(stapes.cli.main())
"""


def gated(gate, *flags, grace_s=0, **settings):
    env = {"GATE": str(gate), "GRACE": str(grace_s), **settings.pop("env", {})}
    return Server("--threads", 1, *flags, launcher=("-c", GATED), env=env, **settings)


def starts_of(server, seed):
    """A request's seed marks its runs in the log."""
    return [float(start) for start in re.findall(rf"run {seed} from (.+)", "".join(server.log))]


@pytest.fixture(scope="module")
def long(samples):
    """Two windows."""
    return wav(np.concatenate([samples, np.zeros(32000)]), REPEATS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("server")).joinpath("tmp").mkdir()
    (folder / "keys").write_text(BOB)
    return folder


@pytest.fixture
def gate(folder):
    (path := folder / "gate").touch()
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def server(folder):
    flags = "--api-key-file", folder / "keys", "--max-queue", 6, "--max-duration", 100, "--max-jobs", 7
    with gated(folder / "gate", *flags, grace_s=600, key=ANN, env={"TMPDIR": str(folder / "tmp")}) as server:
        yield server


@pytest.fixture(autouse=True)
def no_jobs_left(request):
    server = request.getfixturevalue("server") if "server" in request.fixturenames else None
    yield
    for job in server.http.get(JOBS).json()["data"] if server else ():
        server.http.delete(f"{JOBS}/{job['id']}")


def test_a_job_is_fetched_in_any_format(server, model, sample):
    job = server.submit(sample.read_bytes(), response_format="srt", max_line_width="20")
    state, expected = server.ended(job), model.transcribe(sample, word_timestamps=True)
    assert re.fullmatch(r"job_[0-9a-f]{32}", state["id"])
    assert (state["status"], state["error"], state["files"]) == ("completed", None, ["a.wav"])
    assert state["progress"] == dict.fromkeys(("done", "total"), pytest.approx(expected.duration, abs=0.001))
    assert server.http.get(JOBS).json()["data"] == [state]

    def fetch(**query):
        return server.http.get(f"{job}/result", params=query)

    assert fetch().text == stapes.render(expected, "srt", max_line_width=20)
    for format in ("txt", "vtt", "tsv", "ass", "md", "html"):
        text = stapes.render(expected, format, max_line_width=30)
        assert fetch(response_format=format, max_line_width=30).text == text
    assert fetch(response_format="stapes_json").json() == expected.to_dict()
    assert fetch(response_format="json").json()["text"] == expected.text
    assert fetch(response_format="verbose_json", timestamp_granularities="word").json()["words"]
    with zipfile.ZipFile(io.BytesIO(fetch(response_format="docx", title="Ears").content)) as document:
        assert re.search(b"Ears.*smallest bone", document.read("word/document.xml"))
    for query in ({"response_format": "diarized_json"}, {"response_format": "pdf"}, {"max_line_count": 0}):
        assert fetch(**query).json()["error"]["param"] in query

    assert server.http.post(f"{job}/cancel").json() == state
    assert server.http.delete(job).json()["deleted"]
    assert [server.http.get(path).status_code for path in (job, f"{job}/result")] == [404, 404]


def test_a_job_of_a_dialogue(server, samples):
    server.ended(job := server.submit(call(samples), dialogue="true", speakers=["Cy", "Di"], **QUICK))
    turns = server.http.get(f"{job}/result", params={"response_format": "diarized_json"}).json()["segments"]
    assert [*dict.fromkeys(turn["speaker"] for turn in turns)] == ["Cy", "Di"]


def test_bad_jobs(server, sample):
    def refusal(audio, **fields):
        return server.http.post(JOBS, files={"file": ("a.wav", audio)}, data=fields).json()["error"]["code"]

    assert refusal(b"no recording") == "invalid_audio"
    assert refusal(wav(np.zeros(16000), 101)) == "audio_too_long"
    assert refusal(sample.read_bytes(), stream="true") == "invalid_value"
    assert refusal(sample.read_bytes(), model="base") == "model_not_found"
    assert server.http.get(JOBS).json()["data"] == []
    state = server.ended(job := server.submit(sample.read_bytes(), track="2"))
    assert (state["status"], "no audio track 2" in state["error"]["message"]) == ("failed", True)
    assert server.http.get(f"{job}/result").json() == {"error": state["error"]}


def test_jobs_take_turns_count_against_the_limits_and_leave_nothing(server, long, gate, folder):
    jobs = [server.submit(long, seed="1", **QUICK) for _ in range(6)]
    wait_until(lambda: server.log.count("saved 1\n") == 4)
    states = server.http.get(JOBS).json()["data"]
    assert [state["status"] for state in states] == ["running"] * 4 + ["queued"] * 2
    assert 0 < states[0]["progress"]["done"] <= states[0]["progress"]["total"]
    assert server.http.get(f"{jobs[0]}/result").status_code == 409
    assert server.post(b"x").json()["error"]["code"] == "rate_limit_exceeded"

    for job in reversed(jobs):
        assert server.http.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert len(starts_of(server, 1)) == 4
    server.ended(server.submit(wav(np.zeros(100))))
    assert server.http.post(JOBS, files={"file": wav([0])}).json()["error"]["code"] == "too_many_jobs"
    server.wait_for_requests(0)
    assert not list((folder / "tmp").iterdir())
    if (descriptors := Path(f"/proc/{server.process.pid}/fd")).is_dir():
        assert not [one for one in descriptors.iterdir() if str(folder) in os.path.realpath(one)]


def test_one_key_learns_nothing_of_anothers_job(server, long, gate):
    job, never_made = server.submit(long, seed="2", **QUICK), f"{JOBS}/job_{'0' * 32}"
    assert server.http.get(JOBS, headers=AS_BOB).json()["data"] == []
    for method, ending in (("GET", ""), ("GET", "/result"), ("POST", "/cancel"), ("DELETE", "")):
        answers = [server.http.request(method, path + ending, headers=AS_BOB) for path in (job, never_made)]
        assert [(one.status_code, one.text) for one in answers] == [(404, answers[1].text)] * 2
        assert server.http.request(method, job + ending, headers={"Authorization": ""}).status_code == 401
    assert server.http.get(job).json()["status"] == "running"
    assert job.rpartition("/")[2] not in server.http.get("/metrics").text + "".join(server.log)


def test_a_repeat_follows_its_dropped_request_and_another_keys_does_not(server, long, gate):
    with server.begin(long, seed="3", **QUICK):
        server.said("saved 3")
    server.wait_for_requests(0)
    gate.unlink()
    bobs = server.post(long, "a.wav", headers=AS_BOB, seed="3", **QUICK).json()
    assert starts_of(server, 3) == [0, 0]
    assert server.post(long, "a.wav", seed="3", **QUICK).json() == bobs
    assert starts_of(server, 3) == [0, 0]


def test_a_dropped_request_stops_and_a_later_repeat_goes_on(long, gate):
    with gated(gate, "--keep-results", 0.1) as server:
        with server.begin(long, seed="4", **QUICK):
            server.said("saved 4")
        server.said("stopped 4")
        gate.unlink()
        fields = {"response_format": "verbose_json", "seed": "4", **QUICK}
        continued, unbroken = (server.post(long, "a.wav", **fields).json() for _ in range(2))
        assert [start > 10 for start in starts_of(server, 4)] == [False, True, False]
        assert continued == unbroken
        assert plain(continued["text"]).count("smallest bone") == REPEATS

        job = server.submit(wav(np.zeros(100)))
        assert server.http.get(JOBS).json()["data"] == []  # there are no keys
        wait_until(lambda: server.http.get(job).status_code == 404)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "number", [signal.Signals(9), pytest.param(signal.SIGTERM, marks=pytest.mark.slow)], ids=str
)
def test_jobs_outlive_the_server(long, sample, gate, tmp_path, number):
    flags = "--job-dir", (store := tmp_path / "jobs")
    with gated(gate, *flags, key=ANN) as server:
        server.ended(short := server.submit(sample.read_bytes(), **QUICK))
        unfinished = server.submit(long, seed="5", **QUICK)
        server.said("saved 5")
        assert not [one for one in (store, *store.rglob("*")) if stat.S_IMODE(one.stat().st_mode) & 0o077]
        with pytest.raises(StapesError, match="another server is using it"):
            JobStore(store)
        server.process.send_signal(number)
        assert server.wait_for_exit() == (0 if number == signal.SIGTERM else -number)
    gate.unlink()
    (store / RECORDINGS / f"job_{'0' * 32}.0").write_text("an upload that was cut off")
    (store / RECORDINGS / "notes.txt").write_text("the operator's")
    with gated(gate, *flags, key=ANN) as server:
        assert server.ended(unfinished)["status"] == "completed"
        assert starts_of(server, 5)[0] > 10
        assert plain(server.http.get(f"{short}/result").json()["text"]) == SENTENCE
        assert plain(server.http.get(f"{unfinished}/result").json()["text"]).count("smallest bone") == REPEATS
        for job in (short, unfinished):
            server.http.delete(job)
        files = [path for path in store.rglob("*") if path.is_file() and path.stat().st_size]
        left = {path.name: path.read_bytes() for path in files}
        assert left.keys() == {DATABASE, "notes.txt"}
        assert not re.search(b"job_|a\\.wav|anns", left[DATABASE])


@pytest.mark.slow
def test_a_job_that_crashes_the_server_is_given_up_and_takes_no_other_along(sample, gate, tmp_path):
    settings = {"key": ANN, "env": {"CRASH": "6"}}
    gate.unlink()
    with gated(gate, "--job-dir", tmp_path, **settings) as server:
        jobs = [server.submit(sample.read_bytes(), seed="6", **QUICK)]
        server.said("run 6")
    with closing(JobStore(tmp_path)) as store:
        (culprit,) = store.found
        request = replace(culprit.request, options=culprit.request.options | {"seed": 7})
        bystander = replace(culprit, id=f"job_{'1' * 32}", request=request)
        with sample.open("rb") as file:
            store.add(bystander, [Upload(file, "a.wav")])
        for _ in range(2):  # a suspect already, as the culprit may crash before another's run is noted
            store.begin_run(bystander)
        jobs.append(f"{JOBS}/{bystander.id}")
    gate.touch()
    for _ in range(3):
        with gated(gate, "--job-dir", tmp_path, wait=False, **settings) as server:
            assert server.wait_for_exit() == 70
    assert not starts_of(server, 7)
    with gated(gate, "--job-dir", tmp_path, **settings) as server:
        failed, completed = map(server.ended, jobs)
    assert (failed["error"]["code"], completed["status"]) == ("job_crashed", "completed")
    assert not list((tmp_path / RECORDINGS).iterdir())


def test_a_store_that_cannot_be_used(tmp_path):
    JobStore(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / DATABASE)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(StapesError, match=r"format version 2.*upgrade stapes"):
        JobStore(tmp_path)
    (tmp_path / DATABASE).write_text("something else, of some length")
    with pytest.raises(StapesError, match="not a database"):
        JobStore(tmp_path)
    with pytest.raises(StapesError, match="cannot keep jobs there"):
        JobStore(tmp_path / DATABASE)
