import os
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from stapes import ModelError
from stapes.devices import installed, probe
from stapes.devices.candidates import Candidate
from stapes.engines.config import DeviceConfig
from stapes.engines.gpu_memory import is_out_of_memory
from stapes.engines.onnx import providers
from stapes.engines.onnx.providers import allocate, open_session, provider_options, runtime
from stapes.hardware import nvidia, vulkan
from tests.support.software_gpu import webgpu  # noqa: F401

CPU = DeviceConfig("onnx", "cpu", 0, "f32", 1)


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}').SerializeToString()


SQUARE = graph("g (double[2, 2] x) => (double[2, 2] y) { y = MatMul(x, x) }")


@pytest.mark.parametrize(
    ("backend", "key", "value"),
    [
        *((one, "device_id", "1") for one in ("cuda", "tensorrt", "directml", "migraphx")),
        ("openvino", "device_type", "GPU.1"),
        ("webgpu", "powerPreference", "low-power"),
    ],
)
def test_each_provider_is_one_that_the_runtime_knows_and_gets_its_adapter(monkeypatch, backend, key, value):
    state = runtime().capi._pybind_state
    monkeypatch.setattr(state, "get_available_openvino_device_ids", lambda: ["GPU.0", "GPU.1"], raising=False)
    providers = provider_options(CPU._replace(backend=backend, index=1), lambda: "folder")
    assert {name for name, _ in providers} <= {*runtime().get_all_providers()} - {"CPUExecutionProvider"}
    assert all(options[key] == value for _, options in providers)


@pytest.mark.parametrize("static", [True, False])
def test_a_provider_that_is_listed_but_fails_to_start_is_refused(monkeypatch, static):
    """Left to itself, the runtime carries on with its CPU provider."""
    ort = runtime()
    if "DmlExecutionProvider" in (offered := ort.get_available_providers()):
        pytest.skip("needs a build without DirectML")
    config = CPU._replace(backend="directml")
    with pytest.raises(ModelError, match="this build of ONNX Runtime has no DmlExecutionProvider"):
        open_session(SQUARE, config)

    for home in (ort, ort.capi._pybind_state):
        monkeypatch.setattr(home, "get_available_providers", lambda: ["DmlExecutionProvider", *offered])
    assert ort.InferenceSession(SQUARE, providers=["DmlExecutionProvider"]).get_providers() == [
        "CPUExecutionProvider"
    ]
    with pytest.raises(ModelError, match=r"DmlExecutionProvider .* on directml:0"):
        open_session(SQUARE, config, static=static)


def test_directml_gets_the_session_that_it_needs():
    seen = []
    with pytest.raises(ModelError, match="seen"):

        def look(options):
            seen.append(options)
            raise ModelError("seen")

        open_session(SQUARE, CPU._replace(backend="directml"), look)
    assert (seen[0].enable_mem_pattern, seen[0].execution_mode.name) == (False, "ORT_SEQUENTIAL")


def test_a_failed_run_is_not_tried_again_on_the_cpu():
    assert open_session(SQUARE, CPU)._enable_fallback is False


def test_conflicts_are_found_without_importing_the_runtime(monkeypatch, tmp_path):
    for name in ("onnxruntime-1.32.0", "onnxruntime_gpu-1.32.0", "onnxruntime_ep_webgpu-0.4.0"):
        (tmp_path / f"{name}.dist-info").mkdir()
    (capi := tmp_path / "onnxruntime" / "capi").mkdir(parents=True)
    (capi / "build_and_package_info.py").write_text("cuda_version = '13.0'\n")
    (capi / "libonnxruntime_providers_cuda.so").touch()
    monkeypatch.setattr(installed, "_home", lambda module: tmp_path / module)
    monkeypatch.setattr(nvidia, "open_library", lambda name, version: name == "cublas")
    monkeypatch.setattr(nvidia, "cuda_version", lambda: 13)
    assert [installed.is_installed("onnx", one) for one in ("cuda", "directml")] == [True, False]

    builds, libraries = probe.onnx_conflicts()
    assert builds.startswith("onnxruntime and onnxruntime-gpu are installed, and overwrite each other")
    assert "lacks cuDNN 9: " in libraries and "pip install" in libraries
    monkeypatch.setattr(nvidia, "cuda_version", lambda: 12)
    with pytest.raises(ModelError, match="needs CUDA 13, and NVIDIA's driver offers 12"):
        probe.start(Candidate("onnx", "cuda"), None, 1)


def test_running_out_of_memory_is_known_in_each_runtimes_words():
    said = (
        "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 9",
        "CUDA failure 2: out of memory",
        "Exception(3) tid(4) 8007000E Not enough memory resources are available",
        "vkCreateBuffer failed with VK_ERROR_OUT_OF_DEVICE_MEMORY",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",  # PyTorch
        "cuBLAS failed with status CUBLAS_STATUS_ALLOC_FAILED",  # CTranslate2
    )
    assert all(is_out_of_memory(RuntimeError(one)) for one in said)
    assert not is_out_of_memory(RuntimeError("CUDA failure 700: an illegal memory access was encountered"))
    wrapped = ModelError("cannot run")
    wrapped.__cause__ = MemoryError()
    assert is_out_of_memory(wrapped)


@pytest.mark.parametrize(
    ("static", "cause"), [(True, "fallback to CPU"), (False, "leave the model's MatMul")]
)
def test_what_a_real_provider_cannot_run_is_not_left_to_the_cpu(webgpu, static, cause):  # noqa: F811
    with pytest.raises(ModelError, match=cause):
        open_session(SQUARE, webgpu, static=static)


def test_a_cache_stays_on_a_real_device(webgpu):  # noqa: F811
    session = open_session(
        graph("g (float[4] x, float[4] more) => (float[4] y) { y = Add(x, more) }"), webgpu
    )
    cache, binding = allocate(webgpu, [4], np.float32), session.io_binding()
    binding.bind_ortvalue_input("x", cache)
    binding.bind_cpu_input("more", np.arange(4, dtype=np.float32))
    binding.bind_ortvalue_output("y", cache)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert cache.device_name() != "cpu"
    assert cache.numpy().tolist() == [0, 3, 6, 9]
    assert providers.probe(webgpu).get_providers()[0] == "WebGpuExecutionProvider"


@pytest.mark.skipif(sys.platform != "linux", reason="Vulkan is asked only there")
def test_vulkan_lists_its_adapters(webgpu):  # noqa: F811
    adapters = vulkan.list_adapters()
    assert adapters
    assert all(
        one.software == one.name.startswith("llvmpipe") and one.local_bytes > 1 << 26 for one in adapters
    )


def test_tensorrt_10_is_advised_and_its_libraries_are_loaded_before_a_session(monkeypatch, tmp_path):
    (tmp_path / "tensorrt_libs.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(providers, "_preload_cuda", lambda: None)
    with pytest.raises(ModelError, match=r'needs TensorRT 10: .* "tensorrt<11"$'):
        probe.start(Candidate("onnx", "tensorrt"), None, 1)
    assert sys.modules.pop("tensorrt_libs")


def test_on_windows_openvino_gets_the_libraries_of_its_own_wheel(monkeypatch, tmp_path):
    (tmp_path / "openvino").mkdir()
    (tmp_path / "openvino" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", "elsewhere")
    monkeypatch.setattr(providers, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "add_dll_directory", (added := []).append, raising=False)
    monkeypatch.setattr(runtime(), "get_available_providers", list)
    for _ in range(2):
        with pytest.raises(ModelError, match="has no OpenVINOExecutionProvider"):
            open_session(SQUARE, CPU._replace(backend="openvino"))
    assert added == [str(tmp_path / "openvino" / "libs")]
    assert os.environ["PATH"].split(os.pathsep) == [*added, "elsewhere"]
