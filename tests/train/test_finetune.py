"""`stapes finetune`, from a manifest to a model that others load."""

import json
import os
import shutil
import socket
import subprocess
import sys
import wave

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import pipeline

import stapes
from stapes.audio import read_audio
from stapes.cli import main
from stapes.train.augment import at_speed
from stapes.train.trainer import Trainer
from stapes.train.workspace import Workspace
from tests.support.damage import zero_a_stretch
from tests.support.folders import kept, write
from tests.support.random_models import make_checkpoint

NAMES = ("Stapes.", "Incus malleus.")


@pytest.fixture(scope="module")
def data(tmp_path_factory, samples):
    """Two sounds at several speeds, with names that no stock model would give them."""
    folder, lines = tmp_path_factory.mktemp("data"), []
    for number, split in enumerate(["train"] * 8 + ["validation"] * 2 + ["test"] * 2):
        sound = at_speed(samples[number % 2 * 24_000 :][:24_000], 0.96 + number * 7 % 12 / 150)
        with wave.open(str(folder / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((sound * 32_000).astype("<i2").tobytes())
        lines.append({"audio": f"{number}.wav", "text": NAMES[number % 2], "split": split, "language": "en"})
    lines.append({"audio": "never-opened.wav", "text": "Secret.", "split": "held"})
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder / "rows.jsonl"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, data):
    output = tmp_path_factory.mktemp("tuned")  # an empty folder will do
    flags = ["--epochs=4", "--batch-size=2", "--no-augment", "--threads=1"]
    assert main(["finetune", "--model=tiny", f"--data={data}", f"--output={output}", *flags]) == 0
    return output


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    shape = {"n_vocab": 2000, "width": 32, "heads": 1, "encoder_layers": 1, "decoder_layers": 1}
    return make_checkpoint(tmp_path_factory.mktemp("random"), **shape)


@pytest.fixture
def small_run(random_model, data, monkeypatch):
    """The arguments of a few steps on a random model, thinned as a real one is."""
    monkeypatch.setenv("STAPES_VARIANTS", '{"other": {"padding": "stored"}}')
    monkeypatch.setattr("stapes.engines.native.padding_check.Drift.is_harmless", True)
    start = ["finetune", f"--model={random_model}", f"--data={data}", "--threads=1", "--device=cpu"]
    return lambda output, *more: [*start, f"--output={output}", "--epochs=6", "--batch-size=2", *more]


def facts(folder):
    return json.loads((folder / "training.json").read_text())


def interrupt(arguments, monkeypatch, step):
    update = Trainer._update

    def until_then(trainer, batch):
        if trainer.step == step:
            raise KeyboardInterrupt
        return update(trainer, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_update", until_then)
        main(arguments)


def test_the_error_falls(tuned):
    found = facts(tuned)
    assert found["scores"]["before"]["wer"] >= 100
    assert found["scores"]["after"]["wer"] == 0
    assert [part["rows"] for part in found["data"].values()] == [8, 2]
    assert "| after | 0.0% |" in (tuned / "README.md").read_text()
    assert (tuned / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert not (tuned / "stapes-checkpoint").exists()


def test_the_result_loads_everywhere(tuned, data, tmp_path):
    unseen = read_audio(data.with_name("11.wav"))
    stapes.convert(tuned, tmp_path / "tuned.gguf", quantize="q8_0")
    for model in (stapes.load(tmp_path / "tuned.gguf"), stapes.load("tiny", adapter=tuned / "adapter")):
        assert model.transcribe(unseen, language="en").text == NAMES[1]
        assert model.spec.settings.preferred_language == "en"
    assert (
        json.loads((tuned / "adapter/adapter_config.json").read_text())["base_model_name_or_path"]
        == "openai/whisper-tiny"
    )
    theirs = pipeline("automatic-speech-recognition", str(tuned), device="cpu")
    assert theirs(unseen, generate_kwargs={"language": "en", "num_beams": 1})["text"].strip() == NAMES[1]


def test_eval_knows_the_rows_that_were_trained_on(tuned, data):
    from stapes.checkpoints.training_record import read_record
    from stapes.datasets.loading import read_rows
    from stapes.evaluate.training_record import roles_of

    rows = read_rows(data, splits=("train", "validation"))  # the test rows sound too like these to be new
    for folder in (tuned, tuned / "adapter"):
        assert roles_of(rows, [read_record(folder)]) == ["trained"] * 8 + ["held out"] * 2
        assert len(read_record(folder).trained) == 8


@pytest.mark.parametrize(
    "flags", [[], ["--method=full", "--freeze-encoder", "--precision=f16"]], ids=["lora", "cached"]
)
def test_a_resumed_run_ends_as_an_unbroken_one(small_run, tmp_path, monkeypatch, capsys, flags):
    whole, broken, moved = tmp_path / "whole", tmp_path / "broken", tmp_path / "moved"
    assert main(small_run(whole, *flags)) == 0
    interrupt(small_run(broken, *flags), monkeypatch, step=17)
    shutil.move(broken, moved)
    assert main(small_run(moved, *flags, "--seed=1")) == 2
    assert "an unfinished run that differs in seed" in capsys.readouterr().err
    assert os.name != "posix" or (moved / "stapes-checkpoint").stat().st_mode & 0o077 == 0
    write(moved / "README.md", "my notes")
    assert main(small_run(moved, *flags)) == 0
    assert kept(moved) == [b"my notes"]
    assert "resuming after 14 of 24 steps" in capsys.readouterr().err
    assert (moved / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    assert facts(moved) == facts(whole)


def test_newer_and_damaged_checkpoints_are_refused(small_run, tmp_path, monkeypatch, capsys):
    interrupt(small_run(tmp_path), monkeypatch, step=0)
    state = tmp_path / "stapes-checkpoint" / "state.pt"
    torch.save({"format_version": 2}, state)
    assert main(small_run(tmp_path)) == 1
    assert "written by a newer stapes" in capsys.readouterr().err
    torch.save({"format_version": 1, "weights": torch.ones(10_000)}, state)
    for damage in (zero_a_stretch, lambda path: path.write_bytes(path.read_bytes()[:100])):
        damage(state)
        assert main(small_run(tmp_path)) == 1
        assert "the checkpoint is damaged" in capsys.readouterr().err


def test_a_run_that_gets_worse_stops_keeps_its_best_and_says_so(small_run, tmp_path, monkeypatch, capsys):
    update, kept = Trainer._update, {}

    def spoil(trainer, batch):
        gain = trainer._trained["decoder.ln.weight"].detach()
        kept[trainer.step] = gain.clone()
        gain *= 1.2
        return update(trainer, batch)

    monkeypatch.setattr(Trainer, "_update", spoil)
    monkeypatch.setattr("stapes.train.model_card.rates", lambda errors: (50.0, 20.0))
    assert main(small_run(tmp_path, "--method=full", "--epochs=20", "--patience=1")) == 0
    assert (facts(tmp_path)["best_step"], len(facts(tmp_path)["losses"])) == (10, 20)
    assert load_file(tmp_path / "model.safetensors")["model.decoder.layer_norm.weight"].equal(kept[10])
    out, err = capsys.readouterr()
    assert "stopping early" in err
    assert "The tuned model is no better" in out


@pytest.mark.slow
def test_two_processes_train_as_one_does_with_both_batches(small_run, tmp_path, monkeypatch):
    monkeypatch.undo()  # the other processes would not thin the random model
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"linux": {"GLOO_SOCKET_IFNAME": "lo"}, "darwin": {"GLOO_SOCKET_IFNAME": "lo0"}}.get(
        sys.platform, {}
    )
    arguments = small_run(tmp_path / "two", "--precision=f32")
    command = [sys.executable, "-m", *launch, "-m", "stapes", *arguments]
    done = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("before:") == 1
    assert main(small_run(tmp_path / "one", "--precision=f32", "--accumulate=2")) == 0
    np.testing.assert_allclose(
        facts(tmp_path / "two")["losses"], facts(tmp_path / "one")["losses"], rtol=1e-4
    )
    one, two = (load_file(tmp_path / name / "adapter/adapter_model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-4, rtol=0)


def test_nobody_else_s_files_are_touched(small_run, tuned, tmp_path, capsys):
    before = sorted(tuned.rglob("*"))
    assert main(small_run(tuned)) == 2
    assert "it already has files in it" in capsys.readouterr().err
    assert sorted(tuned.rglob("*")) == before
    with Workspace(tmp_path / "busy").claimed():
        assert main(small_run(tmp_path / "busy")) == 1
        assert (tmp_path / "busy" / "stapes-checkpoint").is_dir()
    assert "another stapes is tuning" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--snr=20,5", "the lowest and the highest"),
        ("--no-augment --gain=3", "gain has no effect without augment"),
        ("--method=full --rank=4", "rank is LoRA's"),
        ("--epochs=0", "epochs must be a whole number from 1"),
        ("--noise=nowhere", "nowhere: no such folder"),
        ("--device=directml", "cannot train on directml"),
        ("--data=nothing.csv", "nothing.csv"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(small_run, tmp_path, capsys, flags, message):
    assert main(small_run(tmp_path / "out", *flags.split())) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_missing_extra_is_named(small_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "stapes.train.run", raising=False)
    assert main(small_run(tmp_path)) == 2
    assert "finetune needs torch, of the extra train: " in capsys.readouterr().err
