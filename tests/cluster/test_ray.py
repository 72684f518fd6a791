"""`--ray`, on real clusters whose nodes are all on this machine."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import wave
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from stapes.checkpoints import locate
from stapes.cli import main
from stapes.cluster.file_transfer import InputFile
from stapes.cluster.session import WorkerResources, kept_local
from stapes.cluster.work_queue import MAX_TRIES, WorkItem, WorkQueue
from stapes.options import LoadOptions
from tests.support.s3_server import contents, s3_server, unused_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

OPTIONS = ["--language", "en", "--beam-size", "1", "--format", "txt,json"]
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="Ray has several nodes only on Linux")


def write_wav(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())


@pytest.fixture(scope="module")
def home(tmp_path_factory, samples):
    """`in` holds six recordings that all differ and a broken one. `alone` is what one machine makes of it."""
    home = tmp_path_factory.mktemp("archive")
    for n, name in enumerate(["a.wav", "a.wave", "2024/a.wav", "2024/c.wav", "2025/d.wav"]):
        write_wav(home / "in" / name, np.concatenate([samples[n * 8000 :], samples[: (n % 3) * 50000]]))
    write_wav(home / "in" / "long.wav", np.concatenate([samples, np.zeros(600 * 16000), samples[9000:]]))
    (home / "in" / "broken.mp3").write_bytes(b"not audio" * 99)
    assert main([str(home / "in"), "-m", "tiny", "-o", str(home / "alone"), *OPTIONS]) == 1
    assert len(set(contents(home / "alone").values())) == 12
    return home


@pytest.fixture(scope="module")
def ray_folder():
    """Ray's sockets need a short path."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", folder)
        yield


@contextmanager
def two_nodes():
    with kept_local() as settings:
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=1, no_monitor=True, **settings)
            cluster.add_node(num_cpus=1)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def buckets(tmp_path_factory):
    """Started before the cluster, whose workers need its settings. None if there is no server."""
    root = tmp_path_factory.mktemp("s3")
    try:
        with s3_server(root):
            yield root
    except pytest.skip.Exception:
        yield None


@pytest.fixture(scope="module")
def cluster(ray_folder, buckets):
    with two_nodes() as cluster:
        yield cluster


def start(*arguments, model="tiny", program=("-m", "stapes"), **settings):
    command = [sys.executable, *program, "transcribe", "-m", model, *map(str, arguments), *OPTIONS]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **settings)


def finish(run, status):
    try:
        out, err = run.communicate(timeout=600)
    finally:
        run.kill()
    assert (run.returncode, out) == (status, ""), err
    return err


def reading_worker(path):
    """One of this test's own workers that has the file open."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name().startswith("ray::Worker") and any(
                f.path == str(path) for f in process.open_files()
            ):
                return process
    return None


@needs_linux
def test_a_killed_worker_and_a_broken_file_lose_nothing(cluster, home):
    line = (home / "in", "--ray", cluster.address, "-o", home / "spread", "--verbose")
    run = start(*line)
    victim = wait_until(lambda: reading_worker(home / "in" / "long.wav"))
    victim.suspend()
    try:  # a node has room for one worker, so this transcript comes from the other node
        wait_until(lambda: any((home / "spread").rglob("*.json")))
    finally:
        victim.kill()
    told = finish(run, 1)
    assert contents(home / "spread") == contents(home / "alone")
    assert told.count("lost a worker") == 1
    written = re.findall(r" -> (.*)", told)
    assert len(written) == len(set(written)) == 12
    assert "0 skipped, 1 failed" in told and f"\n  failed: {home / 'in' / 'broken.mp3'}\n" in told

    told = finish(start(*line), 1)
    assert "and 3 more: finished by an earlier run" in told
    assert " -> " not in told


@needs_linux
def test_from_one_bucket_to_another(cluster, buckets, home):
    if buckets is None:
        pytest.skip("needs rclone 1.65 or later")
    shutil.copytree(home / "in", buckets / "calls", ignore=shutil.ignore_patterns("broken*"))
    (buckets / "texts").mkdir()
    line = ("s3://calls", "--ray", cluster.address, "-o", "s3://texts/all")
    finish(start(*line), 0)
    assert contents(buckets / "texts" / "all") == contents(home / "alone")
    assert "and 3 more: finished by an earlier run" in finish(start(*line), 0)


@needs_linux
def test_workers_are_sent_the_model_and_the_recordings_that_they_cannot_see(cluster, home):
    (home / "models").mkdir()
    (home / "models/tiny").symlink_to(locate("tiny").path)  # the JSON holds the folder's name
    private = Path("/proc/self/cwd")  # another folder in each process
    line = (private / "in" / "2025", "--ray", cluster.address, "-o", "sent")
    (told,) = finish(start(*line, model=private / "models/tiny", cwd=home), 0).splitlines()
    assert told.startswith("1 done, 0 skipped, 0 failed")
    assert contents(home / "sent") == contents(home / "alone" / "2025")
    assert list(Path(os.environ["STAPES_CACHE"], "received").glob("*/model.safetensors"))


@needs_linux
def test_an_option_that_the_model_refuses_ends_the_run(cluster, home):
    line = (home / "in", "--ray", cluster.address, "-o", home / "none", "--suppress-tokens", "99999")
    (told,) = finish(start(*line), 2).splitlines()
    assert "cannot start" in told and "suppress_tokens" in told


@needs_linux
def test_workers_of_another_version_are_refused(cluster, home):
    code = "import stapes.cli; stapes.__version__ = '99'; raise SystemExit(stapes.cli.main())"
    line = (home / "in" / "a.wav", "--ray", cluster.address, "-o", home / "none")
    assert "and this is 99" in finish(start(*line, program=("-c", code)), 1)


@needs_linux
def test_a_local_cluster_listens_only_on_loopback_and_ends_with_the_command(ray_folder, home):
    plain = {name: value for name, value in os.environ.items() if "RAY_" not in name or name == "RAY_TMPDIR"}
    run = start(home / "in", "--ray", "local", "--threads", "1", "-o", home / "local", env=plain)
    wait_until(lambda: run.poll() is not None or any((home / "local").rglob("*.txt")))
    family, addresses = psutil.Process(run.pid).children(recursive=True), set()
    for process in [psutil.Process(run.pid), *family]:
        with suppress(psutil.NoSuchProcess):
            assert not any(word.endswith("dashboard.py") for word in process.cmdline())
            addresses |= {one.laddr.ip for one in process.net_connections()}
    run.terminate()
    assert run.communicate(timeout=600)[0] == ""
    assert run.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert contents(home / "local").items() <= contents(home / "alone").items()

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize(
    "line, status, message",
    [
        ("--ray local", 2, "--output-dir"),
        ("--ray local -o out --device cuda:1", 2, "Ray gives each worker its GPU"),
        ("--ray local -o out -", 2, "pipe"),
        ("--ray somewhere -o out", 2, "HOST:PORT"),
        (f"--ray 127.0.0.1:{unused_port()} -o out", 1, "no Ray cluster answers"),
    ],
    ids=["no folder", "one GPU", "a pipe", "no port", "no cluster"],
)
def test_what_cannot_work_is_one_line(sample, tmp_path, monkeypatch, capsys, line, status, message):
    monkeypatch.chdir(tmp_path)
    assert main([str(sample), "-m", "tiny", *line.split()]) == status
    (told,) = capsys.readouterr().err.splitlines()
    assert message in told


def test_the_installed_ray_starts_no_api_server_with_our_settings(tmp_path):
    """No process is really started here, since that server would call other hosts. Port 0 is the control."""
    program = """
import sys
from stapes.cluster.session import kept_local
with kept_local() as settings:
    from ray._private import services

    def pretend(*_, **__):
        print("started")
        raise OSError

    services.start_ray_process = pretend
    for port in (settings["dashboard_port"], 0):
        print("trying")
        places = ("127.0.0.1", "", "", "127.0.0.1", *[sys.argv[1]] * 3)
        services.start_api_server(settings["include_dashboard"], False, *places, port=port)
"""
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["trying", "trying", "started"]


def test_the_longest_go_first_and_clips_go_together(tmp_path):
    lengths = [2] * 20 + [300, 40]
    for number, seconds in enumerate(lengths):
        with wave.open(str(tmp_path / f"{number}.wav"), "wb") as file:
            rate = 8000 if seconds == 300 else 96000  # so the longest is not the largest
            file.setparams((1, 1, rate, 0, "NONE", ""))
            file.writeframes(bytes(seconds * rate))
    backlog = WorkQueue(
        [WorkItem(n, (InputFile.at(str(tmp_path / f"{n}.wav")),)) for n in range(len(lengths))]
    )
    longest, second, clips = (backlog.take(2) for _ in range(3))
    assert [[item.seconds for item in batch] for batch in (longest, second, clips)] == [[300], [40], [2] * 5]
    for _ in range(MAX_TRIES - 1):
        assert backlog.retry(clips[0])
        assert backlog.take(2) == clips[:1]
    assert not backlog.retry(clips[0])


@pytest.mark.parametrize(
    "options, nodes, shape, room",
    [
        ({}, [{"CPU": 16}, {"CPU": 8}, {}], (4, 0), 6),
        ({}, [{"CPU": 6, "GPU": 1}], (3, 0), 2),
        ({"threads": 8}, [{"CPU": 4}, {"CPU": 12}], (8, 0), 1),
        ({"device": "gpu"}, [{"CPU": 8, "GPU": 2}, {"CPU": 8}], (1, 1), 2),
    ],
)
def test_a_worker_is_sized_for_the_cluster(options, nodes, shape, room):
    chosen = WorkerResources.of(LoadOptions(**options), nodes)
    assert (chosen, chosen.capacity(nodes)) == (shape, room)


@needs_linux
def test_workers_tell_speakers_apart_and_name_known_voices(cluster, tmp_path, samples, speaker_model):
    for name in ("in/a.wav", "people/Ann.wav"):
        write_wav(tmp_path / name, samples)
    flags = ["--diarize", "--voices", tmp_path / "people", "--speaker-model", speaker_model]
    finish(start(tmp_path / "in", "-o", tmp_path / "out", "--ray", cluster.address, *flags), 0)
    assert (tmp_path / "out/a.txt").read_text().startswith("Ann: ")
