"""`stapes models`, in a cache that other programs share, and where Ray workers were sent a model."""

import io
import json
import shutil
import sys

import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

from stapes.checkpoints import locate
from stapes.checkpoints.hub import REPOSITORIES
from stapes.cli import main
from stapes.cluster.file_transfer import ModelBundle
from stapes.cluster.worker import Worker


@pytest.fixture
def put(tmp_path, monkeypatch):
    """A function that stores another program's model as the hub's library does, and gives its weights."""
    monkeypatch.setenv("HF_HUB_CACHE", str(hub := tmp_path / "hub"))
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))

    def store(name):
        folder = hub / f"models--{name.replace('/', '--')}"
        (snapshot := folder / "snapshots" / ("c" * 40)).mkdir(parents=True)
        (folder / "blobs").mkdir()
        (snapshot / "config.json").write_text('{"model_type": "whisper"}')
        (blob := folder / "blobs" / ("a" * 64)).write_bytes(bytes(1_000_000))
        publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash="b" * 64, cache_dir=hub, expected_size=10**6
        )
        (snapshot / "model.safetensors").symlink_to(blob)
        return snapshot / "model.safetensors"

    return store


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_remove_all_keeps_what_other_programs_downloaded_and_says_how_to_remove_it(put, monkeypatch, capsys):
    weights = [put("me/private-tune"), put("openai/whisper-medium")]
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\ny\n"))  # a script's input confirms nothing
    assert main(["models", "remove", "--all"]) == 0
    assert [path.exists() for path in weights] == [True, True]
    assert "stapes models remove me/private-tune\n" in capsys.readouterr().err
    assert main(["models", "remove", "me/private-tune"]) == 0
    assert [path.exists() for path in weights] == [False, True]


@pytest.mark.parametrize(("typed", "kept"), [("n\nYes\n", [True, False]), ("\n", [True, True])])
def test_a_terminal_is_asked_about_each(put, monkeypatch, typed, kept):
    weights = [put("me/private-tune"), put("openai/whisper-medium")]
    monkeypatch.setattr(sys, "stdin", Terminal(typed))
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["models", "remove", "--all"]) == 0
    assert [path.exists() for path in weights] == kept
    assert "me/private-tune (1.0 MB)" in sys.stderr.getvalue()


def test_a_shared_blob_is_counted_and_goes_with_its_last_user(put, capsys):
    first, second = put("me/first"), put("me/second")
    shared = second.resolve()
    assert first.resolve() == shared
    assert main(["models", "--json"]) == 0
    assert [one["download_bytes"] // 10**6 for one in json.loads(capsys.readouterr().out)["models"]] == [1, 1]
    assert (main(["models", "remove", "me/second"]), first.exists(), second.exists()) == (0, True, False)
    assert (main(["models", "remove", "me/first"]), shared.exists()) == (0, False)


def test_a_received_model_is_listed_with_its_packed_weights_and_removed(tmp_path, monkeypatch, capsys):
    elsewhere = shutil.copytree(locate("tiny").path, tmp_path / "elsewhere")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("STAPES_CACHE", str(cache := tmp_path / "cache"))
    parcel, worker = ModelBundle.of(locate(elsewhere)), Worker()
    for file in parcel.files:
        for chunk in file.chunks():
            worker.receive(file, chunk)
    shutil.rmtree(elsewhere)
    worker.load([parcel], {"threads": 1}, {}, [])

    assert main(["models", "--json"]) == 0
    (listed,) = json.loads(capsys.readouterr().out)["models"]
    assert listed["name"].startswith("received/")
    assert listed["download_bytes"] == sum(file.stamp.size for file in parcel.files)
    assert listed["packed_bytes"] > 0

    assert main(["models", "remove", listed["name"]]) == 0
    assert [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size] == []


def test_the_list_offers_every_named_model_with_figures_that_fit_the_real_one(capsys):
    source = locate("tiny")
    assert main(["models", "--json"]) == main(["inspect", "tiny", "--json"]) == main(["models"]) == 0
    listed, inspected, *lines = capsys.readouterr().out.splitlines()
    offered = json.loads(listed)["available"]
    assert {one["repository"] for one in offered} == set(REPOSITORIES.values())
    tiny, memory = offered[0], json.loads(inspected)["memory"]
    assert tiny["download_bytes"] == pytest.approx(source.files[0].stat().st_size, rel=0.001)
    (usual,) = (one for one in memory if (one["precision"], one["beam_size"]) == ("int8", 5))
    assert tiny["memory_bytes"] == pytest.approx(usual["long_bytes"], rel=0.001)
    assert any(line.split()[:4] == ["tiny", "*", "151", "MB"] for line in lines)


def test_download_goes_on_after_a_wrong_name(capsys):
    assert main(["models", "download", "tniy", "tiny"]) == 1
    out, err = capsys.readouterr()
    assert out.startswith("tiny: ready, 15") and "did you mean tiny?" in err
