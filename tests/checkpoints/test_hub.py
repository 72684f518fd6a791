"""Downloads, from a mock hub on the loopback interface. Each runs in a process of its own."""

import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import stapes
from stapes.checkpoints import hub
from stapes.cli import main
from tests.support.command_lines import documented
from tests.support.random_models import make_adapter, make_checkpoint

COMMIT = "c" * 40
PROGRAM = """
import signal, sys, warnings
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
from stapes.checkpoints import locate, read_checkpoint
from stapes.errors import ModelError
warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
try:
    source = locate(sys.argv[1])
    print(*(name for name in sys.modules if name.startswith(("huggingface_hub", "tiktoken", "stapes."))))
    read_checkpoint(source)
except ModelError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mock = self.server
        path = self.path.partition("?")[0]
        name = path.partition(f"/resolve/{COMMIT}/")[2]
        mock.requests.append(path)
        repository = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        files = {"someone/whisper": mock.files, "someone/adapter": mock.adapter_files}.get(repository, {})
        if files and path == f"/api/models/{repository}":
            siblings = [{"rfilename": name} for name in files]
            self.stall("listing")
            self.answer(json.dumps({"id": repository, "sha": COMMIT, "siblings": siblings}).encode())
        elif name and mock.status != 200:
            self.answer(b"", mock.status, {"X-Error-Code": "GatedRepo"} if mock.status == 403 else {})
        elif name in files:
            self.answer(files[name], name=name)
        else:
            self.answer(b"", 404, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET  # the name is http.server's

    def answer(self, body, status=200, headers=None, name=""):
        self.send_response(status)
        etag = hashlib.sha256(body).hexdigest()
        for header in (
            {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": etag} | (headers or {})
        ).items():
            self.send_header(*header)
        self.send_header("X-HF-Warning", "topic; chatter from the hub")
        self.end_headers()
        if self.command == "GET" and name:
            self.server.fetched.append(name)
            self.stall(name)
        if self.command == "GET":
            self.wfile.write(body)

    def stall(self, step):
        if step == self.server.stall_at:
            self.server.stalled.set()
            self.server.finished.wait()

    def log_message(self, *_):
        """Keep the requests out of the tests' output."""


class MockHub(ThreadingHTTPServer):
    def __init__(self, files, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.adapter_files, self.home = files, {}, home
        self.requests, self.fetched = [], []
        self.status, self.stall_at = 200, None
        self.stalled, self.finished = threading.Event(), threading.Event()

    def handle_error(self, *_):
        """A client that was interrupted has hung up."""

    def start(self, model="someone/whisper", stderr=subprocess.PIPE, command=None, **settings):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        env |= {"HF_HOME": str(self.home), "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        env |= {"no_proxy": "127.0.0.1"} | settings
        arguments = ["-m", "stapes", *command] if command else ["-c", PROGRAM, model]
        return subprocess.Popen(
            [sys.executable, *arguments], env=env, stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    def run(self, *arguments, **settings):
        with self.start(*arguments, **settings) as process:
            out, err = process.communicate(timeout=60)
        return process.returncode, out, err

    def assert_refused(self, cause, *arguments, **settings):
        status, _, err = self.run(*arguments, **settings)
        assert (status, err.count("\n")) == (1, 1), err
        assert err.startswith("someone/") and cause in err


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("model"), n_vocab=2000, width=8)


@pytest.fixture(scope="module")
def files(folder):
    return contents(folder)


@pytest.fixture
def mock(files, tmp_path):
    with MockHub(dict(files), tmp_path / "home") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_one_copy_is_fetched_quietly_and_the_next_start_is_light(mock, files):
    extras = ("model.fp32.safetensors", "pytorch_model.bin", "vocab.json", "onnx/model.safetensors")
    mock.files |= dict.fromkeys(extras, b"unwanted")
    status, _, err = mock.run()
    assert (status, err) == (0, "")
    assert sorted(mock.fetched) == sorted(files)
    mock.requests.clear()
    status, modules, err = mock.run()
    assert (status, err, mock.requests) == (0, "", [])
    for heavy in ("huggingface_hub", "tiktoken", "gguf_model", "transformers_model"):
        assert heavy not in modules


def test_the_manuals_offline_machine_is_set_up_from_a_download(mock, files, tmp_path, monkeypatch, sample):
    def line(phrase):
        stand_ins = {"small": "someone/whisper", "talk.mp4": str(sample)}
        return [stand_ins.get(word, word) for word in documented("models.md", phrase)]

    monkeypatch.chdir(tmp_path)
    status, out, err = mock.run(command=line("download small --cache-dir"))
    size = f"{len(files['model.safetensors']) / 1e6:.1f} MB"
    assert (status, err) == (0, f"downloading someone/whisper ({size}) into {tmp_path / 'models'}\n")
    assert out.startswith("someone/whisper: ready") and not (mock.home / "hub").exists()

    shutil.copytree("models", tmp_path / "far" / "models")  # with no links, as on a memory stick
    shutil.rmtree("models")
    monkeypatch.chdir("far")
    monkeypatch.delenv("STAPES_CACHE")
    mock.requests.clear()
    quick = ["--threads", "1", "--beam-size", "1", "--temperature", "0", "--end", "1", "-f", "json"]
    status, out, err = mock.run(command=[*line("--offline"), *quick])
    assert (status, json.loads(out)["duration"], mock.requests) == (0, 1, []), err
    assert list(Path("models/.stapes/packed").iterdir())


def test_offline_refuses_to_download_and_says_how(tmp_path):
    with pytest.raises(stapes.ModelError, match="stapes models download openai/whisper-tiny") as caught:
        stapes.load("tiny", cache_dir=tmp_path, offline=True)
    assert str(tmp_path) in str(caught.value) and hub.cache_folder() != tmp_path


def test_only_the_missing_parts_of_a_snapshot_are_fetched(mock, tmp_path):
    mock.files = contents(make_checkpoint(tmp_path / "sharded", n_vocab=2000, width=8, sharded=True))
    assert mock.run()[0] == 0
    for pattern in ("model-00002-*", "tokenizer.json"):
        [link] = mock.home.glob(f"hub/*/snapshots/*/{pattern}")
        link.resolve().unlink()
        link.unlink(missing_ok=True)
        mock.fetched.clear()
        assert (mock.run()[0], mock.fetched) == (0, [link.name])


@pytest.mark.parametrize("others", [None, "before", "after"])
def test_remove_all_takes_a_download_only_if_all_of_it_is_ours(mock, tmp_path, monkeypatch, others):
    monkeypatch.setenv("HF_HUB_CACHE", str(mock.home / "hub"))
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    snapshot = hub.repository_folder("someone/whisper") / "snapshots" / COMMIT
    if others == "before":
        snapshot.mkdir(parents=True)
        (snapshot / "model.safetensors").write_bytes(mock.files["model.safetensors"])
    assert mock.run()[0] == 0
    if others == "after":
        (snapshot / "pytorch_model.bin").write_bytes(b"for Transformers")
    assert main(["models", "remove", "--all"]) == 0
    assert snapshot.exists() == (others is not None)


def assert_fetched_once(mock, names, *arguments):
    status, _, err = mock.run(*arguments)
    assert (status, err, sorted(mock.fetched)) == (0, "", sorted(names))
    mock.requests.clear()
    assert (mock.run(*arguments)[0], mock.requests) == (0, [])


@pytest.mark.parametrize("vocabulary", ["tokenizer.json", "vocabulary.json"])
def test_a_ctranslate2_repository(mock, folder, tmp_path, vocabulary):
    stapes.convert(folder, tmp_path / "ct2", to="ctranslate2", quantize="int8")
    made, names = contents(tmp_path / "ct2"), ["config.json", "model.bin", vocabulary]
    mock.files = {name: made[name] for name in (*names, "vocabulary.json", "preprocessor_config.json")}
    assert_fetched_once(mock, names)


def test_a_repository_of_pickles_with_a_trainers_state(mock, folder):
    import torch
    from safetensors.torch import load

    torch.save(load(mock.files.pop("model.safetensors")), pickled := io.BytesIO())
    mock.files |= {"pytorch_model.bin": pickled.getvalue(), "training_rows.json": b"{}"}
    names = list(mock.files)
    mock.files |= dict.fromkeys(
        ("training_args.bin", "optimizer.pt", "checkpoint-9/pytorch_model.bin"), b"no"
    )
    assert_fetched_once(mock, names)


@pytest.mark.parametrize("safe", [True, False])
def test_an_adapters_repository_brings_its_base(mock, folder, tmp_path, safe):
    files = contents(make_adapter(folder, tmp_path, safe)[0])
    config = json.loads(files["adapter_config.json"]) | {"base_model_name_or_path": "someone/whisper"}
    mock.adapter_files = files | {"adapter_config.json": json.dumps(config).encode()}
    assert_fetched_once(mock, [*mock.files, *files.keys() - {"README.md"}], "someone/adapter")


def test_a_file_that_the_repository_lacks_is_not_asked_for_again(mock):
    del mock.files["generation_config.json"]
    assert mock.run()[0] == 0
    mock.requests.clear()
    status, _, err = mock.run()
    assert (status, mock.requests) == (0, [])
    assert "no generation_config.json" in err


def test_an_unknown_repository(mock):
    mock.assert_refused("no such model on the hub", "someone/else")


@pytest.mark.parametrize(("status", "cause"), [(403, "gated"), (418, "HTTP 418")])
def test_a_repository_that_withholds_its_files(mock, status, cause):
    mock.status = status
    mock.assert_refused(cause)


def test_a_repository_without_weights_that_we_read(mock):
    mock.files["onnx/encoder.onnx"] = mock.files.pop("model.safetensors")
    mock.assert_refused("no weights that stapes reads, only ONNX graphs")
    assert mock.fetched == []


def test_another_kind_of_model_is_refused_before_its_weights(mock):
    mock.files["config.json"] = b'{"model_type": "llama"}'
    mock.assert_refused("'llama' model, not Whisper")
    assert mock.fetched == ["config.json"]


def test_no_network(mock):
    mock.assert_refused("HF_HUB_OFFLINE is set", HF_HUB_OFFLINE="1")
    mock.shutdown()
    mock.socket.close()
    mock.assert_refused("check the network")


def test_a_cache_that_cannot_be_written(mock):
    mock.home.mkdir()
    (mock.home / "hub").touch()
    mock.assert_refused("cannot be stored")


@posix_only
@pytest.mark.parametrize("step", ["listing", "model.safetensors"])
def test_ctrl_c_ends_a_stalled_download_and_the_next_run_completes_it(mock, step):
    mock.stall_at = step
    with mock.start() as process:
        assert mock.stalled.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    mock.stall_at = None
    assert mock.run()[0] == 0


@posix_only
def test_a_terminal_gets_a_progress_bar(mock):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    assert mock.run(stderr=terminal)[0] == 0
    os.set_blocking(screen, False)
    assert b"Downloading someone/whisper" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_the_cache_is_where_huggingface_hub_has_it(monkeypatch, tmp_path):
    names = ("XDG_CACHE_HOME", "HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE")
    for name in names:
        monkeypatch.delenv(name, raising=False)
    command = [sys.executable, "-c", "from huggingface_hub.constants import HF_HUB_CACHE as c; print(c)"]
    for name in ("UNRELATED", *names):  # each one overrides those before it
        monkeypatch.setenv(name, str(tmp_path / name))
        assert hub.cache_folder() == Path(subprocess.check_output(command, text=True).strip())
