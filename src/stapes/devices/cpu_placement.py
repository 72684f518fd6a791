"""Which engine runs a model on the CPU."""

import os

from stapes.devices.request import ModelRequest, Placement, check_precision
from stapes.engines.config import DeviceConfig
from stapes.engines.native.engine import NativeConfig
from stapes.errors import missing_extra
from stapes.model.variants import WHISPER
from stapes.ops.machine import choose_kernel_set, kernel_sets
from stapes.options import EngineName, Precision

_WITHOUT_KERNELS: tuple[EngineName, ...] = ("onnx", "ctranslate2", "torch")


def on_cpu(request: ModelRequest) -> Placement:
    """Load the model on the CPU: on the native engine, unless another was named or is needed."""
    options = request.options
    engine = _cpu_engine(request) if options.engine == "auto" else options.engine
    check_precision(engine, options)
    if engine != "native":
        default: Precision = "int8" if engine == "ctranslate2" and not _int8_saturates() else "f32"
        _check_installed(engine)
        return request.load(DeviceConfig(engine, "cpu", 0, options.precision or default, request.threads))
    cpu = NativeConfig.of(options)
    config = DeviceConfig(engine, "cpu", 0, cpu.precision, cpu.threads)
    if request.abilities is WHISPER:
        return Placement(request.source, config, cpu.load(request.source), cpu.kernels)
    from stapes.engines.parakeet.engine import load

    return Placement(request.source, config, load(request.source, cpu), cpu.kernels)


def _cpu_engine(request: ModelRequest) -> EngineName:
    if not kernel_sets() and not os.environ.get("STAPES_ISA"):  # any other is faster than NumPy
        from stapes.devices.installed import is_installed

        installed = (one for one in _WITHOUT_KERNELS if is_installed(one, "cpu"))
        return next((one for one in installed if one in request.abilities.engines), "native")
    check_precision("native", request.options)
    choose_kernel_set(request.options.precision or "int8")  # a refusal should not wait for a download
    return "onnx" if request.needs_onnx else "native"


def _int8_saturates() -> bool:
    """Return whether this is an x86 CPU without VNNI, on which CTranslate2 sums int8 products in 16 bits."""
    import platform

    from stapes.hardware.processor import cpu_features

    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and not any("vnni" in name for name in (*cpu_features(), *kernel_sets()))


def _check_installed(engine: EngineName) -> None:
    from stapes.devices.installed import MODULES, is_installed

    if not is_installed(engine, "cpu"):
        raise missing_extra(f"the {engine} engine", engine, ImportError(name=MODULES[engine]))
