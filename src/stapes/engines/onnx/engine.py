"""The `onnx` engine: ONNX Runtime over our own export, in fixed shapes, with the caches on the device."""

import threading
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import numpy as np

from stapes.checkpoints import ModelSource, locate, read_checkpoint
from stapes.checkpoints.folders import EXPORTED_WEIGHTS
from stapes.checkpoints.formats import optimum
from stapes.checkpoints.table import STORAGE
from stapes.engines import ModelSpec
from stapes.engines.cache.converted import converted
from stapes.engines.config import COMPILED_WHOLE, DeviceConfig, EngineFactory
from stapes.engines.gpu_memory import too_little_memory, windows_that_fit
from stapes.engines.onnx.providers import allocate, open_session, runtime
from stapes.engines.oom_backoff import OomBackoffEngine
from stapes.engines.search_engine import SearchEngine
from stapes.engines.static_kv.graph_runner import GraphRunner, decoder_inputs, lone_shape
from stapes.engines.static_kv.runner import USUAL_WIDTH, PaddedBatch
from stapes.graphs.nodes import Graph
from stapes.graphs.onnx_writer import ExternalTensor, OnnxLowering
from stapes.graphs.tracing import DecoderShape, Tracer, cache_names
from stapes.graphs.weights import lay_out_weights
from stapes.model.layout import AudioLayout
from stapes.ops import Floats
from stapes.util.stopwatch import Stopwatch
from stapes.util.threads import in_thread

# Each window has its own nodes for attention, so a larger batch would save little.
_MAX_WINDOWS = 8
_FUSED_ATTENTION = ("cpu", "cuda")
"""WebGPU has ONNX Runtime's fused attention too, but on Mesa its results are wrong by several percent."""
_IN_PLACE = ("cpu", "cuda", "webgpu")
"""These may write a KV cache where they read it. On the others, two copies take turns."""

Value = Any
"""An OrtValue."""


def load(source: ModelSource, config: DeviceConfig) -> EngineFactory:
    runtime()
    read = optimum.read_model if optimum.find(source.path) else read_checkpoint
    folder = converted(source, "onnx", config.precision, read)
    spec = ModelSpec.of(read_checkpoint(locate(folder)))
    if not (windows := min(_MAX_WINDOWS, windows_that_fit(spec.dims, config))):
        raise too_little_memory(spec.dims, config)

    def make(watch: Stopwatch) -> OomBackoffEngine:
        return OomBackoffEngine(
            lambda count: SearchEngine(spec, OnnxRunner(spec, folder, config, count), None, watch),
            windows,
            lambda: too_little_memory(spec.dims, config),
        )

    return make


class OnnxRunner(GraphRunner):
    def __init__(self, spec: ModelSpec, folder: Path, config: DeviceConfig, windows: int) -> None:
        super().__init__(spec, windows)
        self._folder, self._config = folder, config
        self._floats = np.float16 if config.precision == "f16" else np.float32
        self._tracer = Tracer(spec.dims, fused_attention=config.backend in _FUSED_ATTENTION)
        self._weight_entries = lay_out_weights(spec.dims, config.precision)
        self._weights: dict[str, Value] = {}
        self._sessions: dict[DecoderShape | None, tuple[Any, Any]] = {}
        """Each session with its binding. The encoder's is under None."""
        self._bound: dict[DecoderShape, int] = {}
        """The first of the windows whose caches a session is bound to."""
        self._caches: dict[tuple[str, int, int], list[Value]] = {}
        self._attentions: dict[tuple[int, int], Value] = {}
        self._logits: dict[DecoderShape, Floats] = {}
        self._warm = in_thread("warm-up", self._warm_up)

    def encode(self, window: int, mel: Floats, layout: AudioLayout) -> Generator[object, None, None]:
        self._warm.result()  # every window begins with an encode
        yield None  # it may have been cancelled during that wait
        self._encode(window, mel)

    def _warm_up(self) -> None:
        """On a GPU, open each usual shape and run it once, which is when its shaders are compiled."""
        shapes = [None, lone_shape(self.dims, USUAL_WIDTH)]
        # On the CPU nothing is compiled, and each session packs its own copy of the weights.
        if on_gpu := self._config.backend != "cpu":
            shapes += [lone_shape(self.dims, 1), *filter(None, map(self.batch_shape, (USUAL_WIDTH, 1)))]
        for shape in shapes:
            if not threading.main_thread().is_alive():  # a program that has finished must not wait
                break
            self._session(shape)
            if on_gpu and shape:
                self._feed(shape, 0, [])
            elif on_gpu:
                self._encode(0, self.log_mel(np.zeros(0, np.float32), 2))

    def _encode(self, window: int, mel: Floats) -> None:
        session, binding = self._session(None)
        mel = mel.astype(self._floats, copy=False)
        binding.bind_cpu_input("mel", mel)
        audio = self._cache("audio", window, self.dims.n_audio_ctx)
        for name, value in zip(cache_names("audio", self.dims), audio, strict=True):
            binding.bind_ortvalue_output(name, value)
        session.run_with_iobinding(binding)

    def _run(self, shape: DecoderShape, first: int, batch: PaddedBatch) -> Floats:
        (session, binding), in_place = self._session(shape), self._config.backend in _IN_PLACE
        inputs = decoder_inputs(batch)
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        windows = range(first, first + shape.windows)
        if not in_place or self._bound.get(shape) != first:
            for lane, window in enumerate(windows):
                text = self._cache("text", window, shape.length)
                self._bind(
                    binding.bind_ortvalue_input,
                    "audio",
                    lane,
                    self._cache("audio", window, self.dims.n_audio_ctx),
                )
                self._bind(binding.bind_ortvalue_input, "text", lane, text)
                after = text if in_place else self._cache("spare", window, shape.length)
                self._bind(binding.bind_ortvalue_output, "next_text", lane, after)
            self._bound[shape] = first
        session.run_with_iobinding(binding)
        for window in () if in_place else windows:
            text_key, spare_key = (("text", window, shape.length), ("spare", window, shape.length))
            self._caches |= {text_key: self._caches[spare_key], spare_key: self._caches[text_key]}
        return self._logits[shape]

    def _attention(self, shape: DecoderShape, layer: int) -> Floats:
        return np.asarray(self._attentions[shape.tokens, layer].numpy()[0], np.float32)

    def _bind(self, bind: Callable[[str, Value], None], kind: str, lane: int, values: list[Value]) -> None:
        for name, value in zip(cache_names(kind, self.dims), values, strict=True):
            bind(f"{name}.{lane}", value)

    def _cache(self, kind: str, window: int, length: int) -> list[Value]:
        if (key := (kind, window, length)) not in self._caches:
            heads = self.dims.n_text_head
            shape = (1, heads, length, self.dims.n_text_state // heads)
            self._caches[key] = [
                allocate(self._config, shape, self._floats) for _ in cache_names(kind, self.dims)
            ]
        return self._caches[key]

    def _session(self, shape: DecoderShape | None) -> tuple[Any, Any]:
        if shape not in self._sessions:
            self._sessions[shape] = (
                self._open(self._tracer.encoder()) if shape is None else self._open_decoder(shape)
            )
        return self._sessions[shape]

    def _open_decoder(self, shape: DecoderShape) -> tuple[Any, Any]:
        graph = self._tracer.static_kv_decoder(shape, self._layers, whole_caches=True)
        session, binding = self._open(graph)
        logits = self._logits[shape] = np.zeros(graph.outputs["logits"].shape, np.float32)
        binding.bind_ortvalue_output("logits", runtime().OrtValue.ortvalue_from_numpy(logits))
        for layer in self._layers if shape.windows == 1 else ():
            if (key := (shape.tokens, layer)) not in self._attentions:
                self._attentions[key] = allocate(
                    self._config, graph.outputs[f"attention_{layer}"].shape, self._floats
                )
            binding.bind_ortvalue_output(f"attention_{layer}", self._attentions[key])
        return session, binding

    def _open(self, graph: Graph) -> tuple[Any, Any]:
        def configure(options: Any) -> None:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(self._folder)
            )
            # Each session has its own threads, and those of an idle one must not spin.
            options.add_session_config_entry("session.force_spinning_stop", "1")

        config = self._config
        lowering, shared = (
            OnnxLowering(graph, self._weight_entries, config.precision),
            config.backend not in ("cpu", *COMPILED_WHOLE),
        )
        # The folder's name in the graph keeps apart what a provider compiles for different weights.
        session = open_session(lowering.model(self._folder.name, weights_as_inputs=shared), config, configure)
        binding = session.io_binding()
        for name, stored in lowering.weights.items() if shared else ():
            if name not in self._weights:
                self._weights[name] = self._upload(stored)
            binding.bind_ortvalue_input(name, self._weights[name])
        return session, binding

    def _upload(self, stored: ExternalTensor) -> Value:
        path, dtype = self._folder / EXPORTED_WEIGHTS["onnx"], STORAGE[stored.dtype]
        value = allocate(self._config, stored.shape, dtype)
        value.update_inplace(np.memmap(path, dtype, "r", stored.offset, stored.shape))
        return value
