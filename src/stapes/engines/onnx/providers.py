"""ONNX Runtime sessions that run on the configured device or not at all."""

import contextlib
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stapes.engines.cache.seals import SEAL, is_intact, seal
from stapes.engines.config import DeviceConfig
from stapes.errors import ModelError, missing_extra
from stapes.options import Backend
from stapes.util.dirs import cache_folder

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtValue, SessionOptions


class Provider(NamedTuple):
    name: str
    memory: tuple[str] | tuple[str, int] = ("cpu",)
    """The type of device that its tensors are on, and that device's vendor if the type does not say."""


PROVIDERS: dict[Backend, Provider] = {
    "cpu": Provider("CPUExecutionProvider"),
    "cuda": Provider("CUDAExecutionProvider", ("cuda",)),
    "tensorrt": Provider("TensorrtExecutionProvider", ("cuda",)),
    "directml": Provider("DmlExecutionProvider", ("dml",)),
    "migraphx": Provider("MIGraphXExecutionProvider", ("gpu", 0x1002)),
    "openvino": Provider("OpenVINOExecutionProvider"),
    "coreml": Provider("CoreMLExecutionProvider"),
    "webgpu": Provider("WebGpuExecutionProvider", ("webgpu",)),
}
SOFTWARE_ADAPTER = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"

_ERRORS_ONLY, _FATAL_ONLY = 3, 4
_HEAVY = re.compile("MatMul|Gemm|Conv|Attention")
_PROBE = """<ir_version: 8, opset_import: ["" : 17]>
probe ({0}[1, 1, 4] x) => ({0}[1, 1, 2] y) {{
    ones = Constant<value = float[1, 1, 3] {{1, 1, 1}}>()
    w = Cast<to = {1}>(ones)
    y = Conv(x, w)
}}"""


@cache
def runtime() -> Any:
    """Return the `onnxruntime` module, with its telemetry off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise missing_extra("the onnx engine", "onnx", error) from error
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_ERRORS_ONLY)
    return onnxruntime


def provider_options(config: DeviceConfig, compiled: Callable[[], str]) -> list[tuple[str, dict[str, str]]]:
    """Return the execution providers in order, with their options.

    `compiled` gives a folder for what a provider compiles from this graph.
    """
    device = {"device_id": str(config.index)}
    # An arena that doubles would take memory that the batch was sized to use.
    cuda = device | {"arena_extend_strategy": "kSameAsRequested", "cudnn_conv_algo_search": "HEURISTIC"}
    options: dict[str, str]
    match config.backend:
        case "cuda":
            options = cuda
        case "tensorrt":
            options = device | {"trt_engine_cache_enable": "True", "trt_engine_cache_path": compiled()}
            if config.precision == "f16":
                options |= {"trt_fp16_enable": "True", "trt_layer_norm_fp32_fallback": "True"}
            # What TensorRT declines stays on the same GPU.
            return [(PROVIDERS["tensorrt"].name, options), (PROVIDERS["cuda"].name, cuda)]
        case "directml":
            options = device
        case "migraphx":
            options = device | {"migraphx_model_cache_dir": compiled()}
        case "openvino":
            precision = "FP16" if config.precision == "f16" else "FP32"
            options = {"device_type": _openvino_name(config), "precision": precision, "cache_dir": compiled()}
        case "coreml":
            options = {
                "ModelFormat": "MLProgram",
                "MLComputeUnits": "CPUAndGPU",
                "ModelCacheDirectory": compiled(),
            }
        case "webgpu":  # it takes no adapter's number, only a preference
            options = {"powerPreference": "low-power" if config.index else "high-performance"}
        case _:
            options = {}
    return [(PROVIDERS[config.backend].name, options)]


def open_session(
    model: bytes,
    config: DeviceConfig,
    configure: "Callable[[SessionOptions], None] | None" = None,
    *,
    static: bool = True,
) -> "InferenceSession":
    """Open a session on the configured device, or raise ModelError. Run one session at a time.

    If its shapes are not `static`, it may work them out on the CPU, but may do none of its products there.
    """
    ort, provider, on_gpu = runtime(), PROVIDERS[config.backend].name, config.backend != "cpu"
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY  # errors are raised as well
    options.intra_op_num_threads = 1 if on_gpu else config.threads
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_mem_pattern = config.backend not in ("directml", "webgpu")
    # Core ML has no kernels for some of the bookkeeping, and shares the CPU's memory anyway.
    whole = static and config.backend != "coreml"
    if on_gpu:
        key = "disable_cpu_ep_fallback" if whole else "record_ep_graph_assignment_info"
        options.add_session_config_entry(f"session.{key}", "1")
    if configure:
        configure(options)
    try:
        with _compiled_cache(model, config) as compiled:
            providers = _attach(options, config, compiled)
            session = ort.InferenceSession(model, options, providers, enable_fallback=False)
    except ModelError:
        raise
    except Exception as error:  # its errors share no other base
        raise ModelError(f"{provider} cannot run the model on {config.device}: {brief(error)}") from error
    if provider not in session.get_providers():
        raise ModelError(f"{provider} is installed, but failed to start on {config.device}")
    if on_gpu and not whole and (left := _left_to_cpu(session)):
        raise ModelError(f"{provider} would leave the model's {left} to the CPU")
    return session


def allocate(config: DeviceConfig, shape: Sequence[int], dtype: DTypeLike) -> "OrtValue":
    """Return zeros in the device's own memory. OpenVINO and Core ML have none, and get the host's."""
    values, zeros = runtime().OrtValue, np.zeros(shape, dtype)
    kind, *vendor = PROVIDERS[config.backend].memory
    if kind == "cpu":
        return values.ortvalue_from_numpy(zeros)
    if kind == "webgpu":
        _webgpu_device(config.index)
        return values.ortvalue_from_shape_and_type(list(shape), zeros.dtype, kind)  # always cleared
    try:
        return values.ortvalue_from_numpy(zeros, kind, config.index, *vendor)
    except RuntimeError as error:
        # Some builds for MIGraphX give Python no allocator. Each run then copies to the GPU.
        if config.backend != "migraphx" or "using this package" not in str(error):
            raise
    return values.ortvalue_from_numpy(zeros)


def probe(config: DeviceConfig) -> "InferenceSession":
    """Run a convolution, which needs all of a provider's libraries. Raises ModelError if that fails."""
    runtime()
    try:
        from onnx import TensorProto, parser
    except ImportError as error:
        raise missing_extra("the onnx engine", "onnx", error) from error
    half = config.precision == "f16"
    text = _PROBE.format(*(("float16", TensorProto.FLOAT16) if half else ("float", TensorProto.FLOAT)))
    # Not static, so that a provider which did not start is told from one that lacks a kernel.
    session = open_session(parser.parse_model(text).SerializeToString(), config, static=False)
    failure = f"{PROVIDERS[config.backend].name} failed a test on {config.device} in {config.precision}"
    try:
        sums = session.run(None, {"x": np.array([[[1, 2, 3, 4]]], np.float16 if half else np.float32)})[0]
    except Exception as error:
        raise ModelError(f"{failure}: {brief(error)}") from error
    if sums.ravel().tolist() != [6, 9]:
        raise ModelError(f"{failure}: its sums are wrong")
    return session


def brief(error: BaseException) -> str:
    """Return the end of a runtime's message, which is where the cause is."""
    text = " ".join(str(error).split()).rpartition(" was false. ")[2]
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    return text if len(text) <= 240 else f"...{text[-240:]}"


def _attach(
    options: "SessionOptions", config: DeviceConfig, compiled: Callable[[], str]
) -> list[tuple[str, dict[str, str]]] | None:
    """Return the session's `providers`, or None for a plug-in, which goes into its options."""
    ort, name = runtime(), PROVIDERS[config.backend].name
    if config.backend == "webgpu":
        _register_webgpu()
        if not (devices := [one for one in ort.get_ep_devices() if one.ep_name == name]):
            raise ModelError(f"{name} finds no GPU")
        options.add_provider_for_devices(devices[:1], provider_options(config, compiled)[0][1])
        return None
    if config.backend in ("cuda", "tensorrt"):
        _preload_cuda()
    if config.backend == "tensorrt":
        with contextlib.suppress(ImportError):  # the system may have its libraries
            import_module("tensorrt_libs")  # loads those that pip installed, which `preload_dlls` does not
    if config.backend == "openvino":
        _find_openvino_dlls()
    if name not in (offered := ort.get_available_providers()):
        raise ModelError(f"this build of ONNX Runtime has no {name}, only {', '.join(offered)}")
    return provider_options(config, compiled)


@cache
def _register_webgpu() -> None:
    try:
        import onnxruntime_ep_webgpu
    except ImportError as error:
        raise ModelError(str(missing_extra("WebGPU", "webgpu", error))) from error
    if PROVIDERS["webgpu"].name not in runtime().get_available_providers():
        runtime().register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())


@cache
def _webgpu_device(index: int) -> "InferenceSession":
    """Keep the device open. Allocating first would ignore the preference, or abort with no adapter."""
    return probe(DeviceConfig("onnx", "webgpu", index, "f32", 1))


@cache
def _preload_cuda() -> None:
    """Find the libraries that pip installed. It prints its complaints, where a transcript may be going."""
    with contextlib.redirect_stdout(io.StringIO()):
        runtime().preload_dlls()


def _find_openvino_dlls() -> None:
    """Show Windows the libraries in OpenVINO's own wheel, as there ONNX Runtime's has none."""
    if sys.platform == "win32" and (spec := find_spec("openvino")) and spec.origin:
        folder, path = str(Path(spec.origin).with_name("libs")), os.environ.get("PATH", "")
        if folder not in path.split(os.pathsep):
            os.add_dll_directory(folder)
            os.environ["PATH"] = folder + os.pathsep + path  # the runtime's own loader searches this


def _openvino_name(config: DeviceConfig) -> str:
    """Return OpenVINO's name for the GPU, which has no number if it is the only one."""
    # ONNX Runtime exports this function nowhere else.
    names = runtime().capi._pybind_state.get_available_openvino_device_ids()
    return "GPU" if config.index == 0 and "GPU" in names else f"GPU.{config.index}"


def _left_to_cpu(session: "InferenceSession") -> str:
    parts = (
        one for one in session.get_provider_graph_assignment_info() if one.ep_name == PROVIDERS["cpu"].name
    )
    kinds = {node.op_type for part in parts for node in part.get_nodes()}
    return ", ".join(sorted(filter(_HEAVY.search, kinds)))


@contextlib.contextmanager
def _compiled_cache(model: bytes, config: DeviceConfig) -> Iterator[Callable[[], str]]:
    """Yield a function that gives an undamaged folder, and seal what a provider then compiles into it.

    The folder is for this graph alone, as providers' caches know a graph by its names, not weights.
    """
    unsealed: list[Path] = []

    def lend() -> str:
        name = f"{config.backend}-{runtime().__version__}-{zlib.crc32(model):08x}"
        if not is_intact(folder := cache_folder() / "compiled" / name):
            if (folder / SEAL).exists():  # with none, another process may be compiling there
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(0o700, parents=True, exist_ok=True)  # it will hold weights, which may be private
            unsealed.append(folder)
        return str(folder)

    yield lend
    for folder in unsealed:
        seal(folder)
