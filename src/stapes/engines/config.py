"""Where and how a model runs. An optional engine's `load(source, config)` gives an `EngineFactory`."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from stapes.engines import Engine
from stapes.options import Backend, EngineName, Precision
from stapes.util.stopwatch import Stopwatch

PRECISIONS: dict[EngineName, tuple[Precision, ...]] = {
    "native": ("int8", "bf16", "f32"),
    "onnx": ("f32", "f16", "int8"),
    "ctranslate2": ("f32", "f16", "bf16", "int8"),
    "torch": ("f32", "f16", "bf16"),
    "litert": ("f32", "int8"),
}
FULL_NAMES: dict[Precision, str] = {"int8": "int8", "f16": "float16", "bf16": "bfloat16", "f32": "float32"}
"""What PyTorch and CTranslate2 call the precisions."""
COMPILED_WHOLE: tuple[Backend, ...] = ("tensorrt", "migraphx", "openvino", "coreml")
"""ONNX Runtime's providers that compile each graph with its weights in it, and so share none."""

EngineFactory: TypeAlias = Callable[[Stopwatch], Engine]
"""Makes engines that share one copy of the weights."""


class DeviceConfig(NamedTuple):
    engine: EngineName
    backend: Backend
    index: int  # type: ignore[assignment]
    """The device's number, as that back end counts."""
    precision: Precision
    threads: int
    free_bytes: int | None = None
    """Of a GPU's memory, where that is known. It sizes the batch."""

    @property
    def device(self) -> str:
        return "cpu" if self.backend == "cpu" else f"{self.backend}:{self.index}"
