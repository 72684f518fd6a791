"""Downloading the speaker networks, from a local server."""

import hashlib
import json
import threading
from contextvars import copy_context
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stapes.checkpoints.speaker_models import CAMPPLUS, SPEAKER_MODELS
from stapes.cli import main
from stapes.errors import ModelError

WEIGHTS = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        # Both hubs send large files from elsewhere.
        is_stored = self.path == "/stored"
        self.send_response(self.server.status if is_stored else 302)
        self.send_header("Location", "/stored")
        self.send_header("Content-Length", len(self.server.body) if is_stored else 0)
        self.end_headers()
        if is_stored:
            self.wfile.write(self.server.body[: self.server.cut_at])

    def log_message(self, *_):
        """Keep the requests out of the tests' output."""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body, server.cut_at = [], 200, WEIGHTS, None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name, model in SPEAKER_MODELS.items():
            monkeypatch.setenv(model.mirror_variable, f"http://127.0.0.1:{server.server_port}/")
            small = model._replace(n_bytes=len(WEIGHTS), sha256=hashlib.sha256(WEIGHTS).hexdigest())
            monkeypatch.setitem(SPEAKER_MODELS, name, small)
        monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_TOKEN", "not-for-another-hub")
        yield server
        server.shutdown()


def test_the_pinned_revision_is_downloaded_once_and_again_only_if_damaged(hub):
    model = SPEAKER_MODELS["campplus"]
    assert model.file().read_bytes() == model.file().read_bytes() == WEIGHTS
    assert hub.requests == [(f"/{CAMPPLUS.location}", None), ("/stored", None)]
    model.path.write_bytes(WEIGHTS[:-1] + b"x")
    assert model.file().read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 404}, "HTTP 404"),
        ({"body": WEIGHTS[::-1]}, "not the file that its makers published"),
        ({"body": WEIGHTS + b"x"}, "not the file that its makers published"),
        ({"cut_at": 1000}, "closed connection"),
    ],
)
def test_a_failed_download_stores_nothing_and_says_how_to_fetch_the_file(hub, fault, cause):
    vars(hub).update(fault)
    model = SPEAKER_MODELS["campplus"]
    with pytest.raises(ModelError, match=cause) as raised:
        model.file()
    assert str(raised.value).endswith(f"fetch {model.url} by hand, and save it as {model.path}")
    assert not model.path.exists()

    model.path.parent.mkdir(parents=True, exist_ok=True)
    model.path.write_bytes(WEIGHTS)
    assert model.file() == model.path


def test_offline_nothing_is_asked(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE is set"):
        SPEAKER_MODELS["segmentation"].file()
    assert not hub.requests


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(ModelError, match=r"cannot be stored in .*cache.*`cache_dir`"):
        SPEAKER_MODELS["campplus"].file()


@pytest.mark.parametrize("store", [(), ("--cache-dir", "store")])
def test_the_command_downloads_lists_and_removes_them(hub, tmp_path, monkeypatch, capsys, store):
    def run(*words):
        return copy_context().run(main, ["models", *words, *store])

    def listed():
        capsys.readouterr()
        assert run("--json") == 0
        return {one["name"]: one["download_bytes"] for one in json.loads(capsys.readouterr().out)["models"]}

    monkeypatch.chdir(tmp_path)
    assert (run("download", "campplus", "--offline"), hub.requests) == (1, [])
    assert run("download", "segmentation", "campplus") == 0
    assert listed() == {"segmentation": len(WEIGHTS), "campplus": len(WEIGHTS)}
    assert len(list(tmp_path.glob(f"{'store' if store else 'cache'}/**/*.pt"))) == 1
    assert (run("remove", "campplus"), list(listed())) == (0, ["segmentation"])
    assert (run("remove", "--all"), listed()) == (0, {})
