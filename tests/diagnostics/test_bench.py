import json
from types import SimpleNamespace

import pytest

import stapes
from stapes.cli import main
from stapes.diagnostics import limits as limits_module
from stapes.diagnostics.limits import Probe, Roofline, Stage
from stapes.diagnostics.roofline import measure_roofline
from tests.support.random_models import make_checkpoint


def test_a_stage_is_held_against_the_limit_that_binds_it():
    limits = Roofline(operations_per_s=100, bytes_per_s=10, reread_bytes_per_s={})
    assert limits.share(Stage("", 2, operations=100, traffic_bytes=5)) == ("arithmetic", 0.5)
    assert limits.share(Stage("", 4, operations=100, traffic_bytes=30)) == ("memory", 0.75)


def test_a_stage_that_the_caches_serve_is_held_against_their_bandwidth():
    limits = Roofline(operations_per_s=100, bytes_per_s=10, reread_bytes_per_s={30: 40, 60: 8})
    assert limits.share(Stage("", 1, operations=1, traffic_bytes=30)) == ("memory", 0.75)
    assert limits.share(Stage("", 5, operations=1, traffic_bytes=60)) == ("memory", 0.75)  # half is kept


def test_the_bandwidth_is_probed_at_the_size_of_each_step(tmp_path):
    engine = stapes.load(make_checkpoint(tmp_path, n_vocab=2000), threads=1).scheduler.engine
    limits, stages = measure_roofline(engine, threads=1, rounds=1)
    assert set(limits.reread_bytes_per_s) >= {stage.traffic_bytes for stage in stages} - {0}


def test_a_step_in_a_quick_moment_is_held_against_that_moments_bandwidth(monkeypatch):
    machine, size = SimpleNamespace(now=0.0, bytes_per_s=1e9), 1 << 20

    def spend(seconds):
        machine.now += seconds
        return 1

    kernels = SimpleNamespace(
        probe_compute=spend, probe_bandwidth=lambda values: spend(values.nbytes / machine.bytes_per_s)
    )
    monkeypatch.setattr(limits_module, "time", SimpleNamespace(perf_counter=lambda: machine.now))
    monkeypatch.setattr(limits_module, "_MEMORY_PROBE_BYTES", 2 * size)
    probe = Probe(SimpleNamespace(kernels=kernels), threads=1)
    machine.bytes_per_s *= 2
    seconds = probe.step_seconds(lambda: spend(1.25 * size / machine.bytes_per_s), size, rounds=1)
    machine.bytes_per_s /= 2
    probe.measure()
    assert probe.roofline().share(Stage("", seconds, 0, size)) == ("memory", pytest.approx(0.8))


def test_bench_reports_every_stage_and_the_files(tmp_path, sample, capsys):
    folder = str(make_checkpoint(tmp_path, n_vocab=2000))
    assert (
        main(["bench", "--model", folder, "--threads", "1", "--json", str(sample), "--temperature", "0"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert (report["precision"], report["threads"], len(report["stages"])) == ("int8", 1, 7)
    assert report["stages"][0]["limit"] == "arithmetic"
    assert report["files"]["audio_s"] == pytest.approx(6.3, abs=0.1)

    assert main(["bench", "--model", folder]) == 0
    assert "its linear layers" in capsys.readouterr().out


def test_bench_refuses_the_numpy_path(monkeypatch, capsys):
    monkeypatch.setenv("STAPES_ISA", "numpy")
    assert main(["bench", "--model", "tiny"]) == 2
    assert "compiled kernels" in capsys.readouterr().err
