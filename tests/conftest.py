import json
import os
import signal
import tarfile
from pathlib import Path

import pytest

import stapes
from stapes.audio import read_audio
from stapes.cli.settings import option_variables
from stapes.ops.machine import usable_cores

ROOT = Path(__file__).parent.parent
SPEECH = ROOT.parent / "shared" / "speech"
_MOST_WORKERS = 4  # each takes up to 2 GB

# A shell's background job ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Share the files of a plain `pytest` among the cores. A few tests start sooner in one process."""
    option = config.option
    chooses_tests = option.file_or_dir or option.keyword or not option.markexpr.startswith("not ")
    is_unset = getattr(option, "numprocesses", 0) is None and not (option.usepdb or option.collectonly)
    if is_unset and not chooses_tests and not hasattr(config, "workerinput") and usable_cores() > 1:
        option.numprocesses, option.dist = min(usable_cores(), _MOST_WORKERS), "loadfile"
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores() // option.numprocesses))
    return (yield)


def pytest_configure(config):
    """Give each worker cores of its own. Threads that wait for each other waste a core that they share."""
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        number, count = (
            int(config.workerinput["workerid"].removeprefix("gw")),
            config.workerinput["workercount"],
        )
        os.sched_setaffinity(0, cores[number % count :: count] or cores)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep packed weights out of the user's cache, and the record of outputs out of the user's state.

    The user's settings stay out of the tests.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name in option_variables():
            patch.delenv(name)
        patch.setenv("STAPES_CONFIG", "none")
        patch.setenv("STAPES_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            patch.setenv(name, str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def sample():
    return ROOT / "samples" / "hello.wav"


@pytest.fixture(scope="module")
def samples(sample):
    return read_audio(sample)


@pytest.fixture(scope="module")
def model():
    return stapes.load("tiny")


@pytest.fixture(scope="session")
def published_tiny():
    """Its folder with the files that only Transformers reads, which stapes does not download."""
    from huggingface_hub import snapshot_download

    files = ["*.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download("openai/whisper-tiny", allow_patterns=files))


@pytest.fixture(scope="session")
def speech():
    """A function from a corpus's name to its manifest's rows, with `audio` as a path."""
    if not SPEECH.is_dir():
        pytest.skip("needs the recordings in ../shared/speech")

    def rows(corpus):
        lines = (SPEECH / corpus / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
        return [row | {"audio": SPEECH / corpus / row["audio"]} for row in map(json.loads, lines)]

    return rows


@pytest.fixture(scope="session")
def reports():
    """The folder of recordings that follow faults which users of Whisper programs report."""
    if not SPEECH.is_dir():
        pytest.skip("needs the recordings in ../shared/speech")
    return SPEECH / "reports"


@pytest.fixture
def stored(tmp_path):
    """Unpack what 0.1.0 stored: a made-up model in several formats, recordings, and a run that tuned it.

    The ONNX export is without its graphs, which stapes does not read.
    """
    return _unpacked("0.1.0/models.tar.xz", tmp_path)


@pytest.fixture
def stored_parakeet(tmp_path):
    """Unpack what 0.2.0 stored: a made-up Parakeet as two GGUF files."""
    return _unpacked("0.2.0/parakeet.tar.xz", tmp_path)


def _unpacked(name, folder):
    with tarfile.open(ROOT / "tests" / "stored" / name) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def speaker_model():
    """The path of the makers' checkpoint of the speaker embedding."""
    from tests.support.speaker_weights import campplus_file

    return campplus_file()


@pytest.fixture(scope="session")
def diarizer(speaker_model):
    from stapes.diarization import Diarizer

    return Diarizer(speaker_model, threads=1)
