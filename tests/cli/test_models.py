"""`stapes models`, on a machine whose Ray workers were sent a model."""

import json
import shutil

from stapes.checkpoints import locate
from stapes.cli import main
from stapes.cluster.file_transfer import ModelBundle
from stapes.cluster.worker import Worker


def test_a_received_model_is_listed_with_its_packed_weights_and_removed(tmp_path, monkeypatch, capsys):
    elsewhere = shutil.copytree(locate("tiny").path, tmp_path / "elsewhere")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("STAPES_CACHE", str(cache := tmp_path / "cache"))
    parcel, worker = ModelBundle.of(locate(elsewhere)), Worker()
    for file in parcel.files:
        for chunk in file.chunks():
            worker.receive(file, chunk)
    shutil.rmtree(elsewhere)
    worker.load([parcel], {"threads": 1}, {})

    assert main(["models", "--json"]) == 0
    (listed,) = json.loads(capsys.readouterr().out)["models"]
    assert listed["name"].startswith("received/")
    assert listed["download_bytes"] == sum(file.stamp.size for file in parcel.files)
    assert listed["packed_bytes"] > 0

    assert main(["models", "remove", listed["name"]]) == 0
    assert [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size] == []
