import json
import platform
import sys

import numpy as np
import pytest

import stapes
from stapes import hardware
from stapes.cli import main
from stapes.devices import installed
from stapes.devices.candidates import Candidate
from stapes.diagnostics import selftest
from stapes.diagnostics.selftest import SelfTest, SelfTestResult
from stapes.hardware import nvidia
from stapes.installation import install_extra
from tests.support.fake_hardware import GB, IRIS, RADEON, RTX

NATIVE = Candidate("native", "cpu")


@pytest.fixture(scope="module")
def self_test(tmp_path_factory):
    return SelfTest(tmp_path_factory.mktemp("doctor"))


@pytest.mark.slow
def test_every_engine_passes_with_no_download(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    on_cpu = {
        one["engine"]: one["error"] or one["status"] for one in report["engines"] if one["device"] == "cpu"
    }
    assert on_cpu == dict.fromkeys(("native", "onnx", "ctranslate2", "torch", "litert"), "ok")
    assert report["cpu"]["kernels"] in report["cpu"]["kernel_sets"]
    assert not list(tmp_path.iterdir())


def test_wrong_arithmetic_fails_where_right_arithmetic_passes(self_test, monkeypatch):
    assert self_test.run(NATIVE)[:2] == (None, "int8")
    program = selftest._PROGRAM
    for fault in (
        "reorder = lambda *_: None",
        "encode = lambda s, w, mel, *a, f=M.encode: f(s, w, 0 * mel, *a)",
        "step = lambda s, rows, f=M.step: f(s, [(*row[:2], 0, row[3]) for row in rows])",  # only in a batch
    ):
        faulty = f"from stapes.engines.native.runner import NativeRunner as M; M.{fault}; {program}"
        monkeypatch.setattr(selftest, "_PROGRAM", faulty)
        assert self_test.run(NATIVE).error == "it runs, but its results are wrong"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signals")
def test_a_crash_or_a_hang_is_only_a_verdict(self_test, monkeypatch):
    monkeypatch.setattr(selftest, "_PROGRAM", "import os; os.write(2, b'no kernel'); os.kill(os.getpid(), 9)")
    assert self_test.run(NATIVE).error == "it crashed (SIGKILL): no kernel"
    monkeypatch.setattr(selftest, "_PROGRAM", "import time; time.sleep(600)")
    monkeypatch.setattr(selftest, "TIMEOUT_S", 0.1)
    assert self_test.run(NATIVE).error == "it gave no answer within 0.1 s"


def test_a_gpu_that_is_not_there_fails_with_the_runtimes_cause(self_test):
    assert "CTranslate2" in self_test.run(Candidate("ctranslate2", "cuda", 99, RTX)).error


@pytest.fixture
def doctor(monkeypatch, capsys):
    """The report on a described machine, given what is installed and its error."""

    def report(gpus, errors, *flags):
        errors = {"native cpu": None} | errors
        monkeypatch.setattr(hardware, "find_gpus", lambda: gpus)
        monkeypatch.setattr(hardware, "ask_drivers", lambda gpus: gpus)
        monkeypatch.setattr(installed, "is_installed", lambda *way: " ".join(way) in errors)
        monkeypatch.setattr(
            SelfTest, "run", lambda self, route: SelfTestResult(errors[" ".join(route[:2])], "f16", 0.01)
        )
        assert main(["doctor", *flags]) == 0
        return capsys.readouterr().out

    return report


@pytest.mark.parametrize(("free", "model"), [(7 * GB, "turbo"), (2 * GB, "small")])
def test_it_recommends_what_works_and_fits(doctor, free, model):
    errors = {"torch cuda": "it crashed", "onnx cuda": None, "onnx openvino": None}
    report = json.loads(doctor([IRIS, RTX._replace(free_bytes=free)], errors, "--json"))
    assert report["recommendation"]["command"] == f"stapes FILE --model {model} --engine onnx --device cuda:0"
    assert [(gpu["vendor"], gpu["discrete"]) for gpu in report["gpus"]] == [
        ("intel", False),
        ("nvidia", True),
    ]
    on_cuda = {one["engine"]: one["status"] for one in report["engines"] if one["device"] == "cuda:0"}
    assert on_cuda == {"torch": "failed", "ctranslate2": "not installed", "onnx": "ok"}


@pytest.mark.skipif(sys.platform != "linux", reason="these are ROCm's needs there")
def test_it_tells_an_amd_user_what_to_set_and_install(doctor, monkeypatch):
    monkeypatch.delenv("HSA_OVERRIDE_GFX_VERSION", raising=False)
    text = doctor([RADEON], {})
    for fact in (
        "Radeon RX 6700 XT (amd, discrete, 12.00 GB of memory",
        "target gfx1031",
        "access to /dev/kfd",
        "HSA_OVERRIDE_GFX_VERSION: needs 10.3.0, and is not set",
        "rocm-python-wheels-Linux.zip",
        "--engine native --device cpu",
        install_extra("webgpu"),
    ):
        assert fact in text


def test_the_report_holds_what_a_bug_report_needs(doctor, monkeypatch):
    monkeypatch.setattr(nvidia, "cuda_version", lambda: 13)
    laptop = [IRIS._replace(adapter=0), RTX._replace(adapter=1, compute_capability=8.9)]
    text = doctor(laptop, {"torch cuda": None})
    for fact in (
        f"stapes {stapes.__version__}, Python {platform.python_version()}, {platform.platform()}",
        f"numpy {np.__version__}",
        "driver runs CUDA 13",
        "compute capability 8.9",
        "ok in f16 (0.0100 from NumPy's)",
    ):
        assert fact in text
    assert "directml:0" in text and "directml:1" not in text  # which no installation would make work


def test_bench_times_another_engine_beside_the_native_one(self_test, capsys, monkeypatch):
    monkeypatch.setattr("stapes.diagnostics.bench._measure_stages", lambda *_: {})
    flags = ["--engine", "ctranslate2", "--device", "cpu", "--threads", "1", "--json"]
    assert main(["bench", "--model", str(self_test.model), *flags]) == 0
    rows = json.loads(capsys.readouterr().out)["devices"]
    assert [(row["engine"], row["times_real_time"] > 0) for row in rows] == [
        ("native", True),
        ("ctranslate2", True),
    ]
