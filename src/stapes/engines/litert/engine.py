"""The `litert` engine: the LiteRT interpreter over our own export, one window at a time, for small boards."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

from stapes.checkpoints import Checkpoint, ModelSource, locate, read_checkpoint
from stapes.checkpoints.folders import EXPORTED_WEIGHTS
from stapes.engines import ModelSpec
from stapes.engines.cache.converted import converted
from stapes.engines.config import DeviceConfig, EngineFactory
from stapes.engines.search_engine import SearchEngine
from stapes.engines.static_kv.graph_runner import GraphRunner, alignment_layers, decoder_inputs, lone_shape
from stapes.engines.static_kv.runner import WIDTHS, PaddedBatch
from stapes.graphs.tracing import DecoderShape, Tracer, cache_names
from stapes.model.layout import AudioLayout
from stapes.ops import Floats


def load(source: ModelSource, config: DeviceConfig) -> EngineFactory:
    folder = converted(source, "litert", config.precision, write=_write)
    spec = ModelSpec.of(read_checkpoint(locate(folder)))
    file = folder / EXPORTED_WEIGHTS["litert"]
    return lambda watch: SearchEngine(spec, LiteRtRunner(spec, file, config.threads), None, watch)


def _write(checkpoint: Checkpoint, folder: Path, dtype: str) -> None:
    from stapes.graphs.litert_writer import write_graphs

    dims, tracer = checkpoint.dims, Tracer(checkpoint.dims)
    layers = alignment_layers(ModelSpec.of(checkpoint))
    graphs = {"encoder": tracer.encoder()}
    for shape in (lone_shape(dims, width) for width in WIDTHS):
        graphs[_signature(shape)] = tracer.static_kv_decoder(shape, layers, whole_caches=False)
    write_graphs(checkpoint, folder, dtype, graphs)


def _signature(shape: DecoderShape) -> str:
    return f"decoder_{shape.tokens}_of_{shape.length}"


class _Signature:
    """A signature whose inputs stay as they are between runs. Its runner would copy them all each time.

    The interpreter has no public view of a tensor outside its first subgraph, so pyproject.toml caps it.
    """

    def __init__(self, interpreter: Any, signature: str) -> None:
        runner = interpreter.get_signature_runner(signature)
        self._wrapper, self._index = interpreter._interpreter, runner._subgraph_index
        details = runner.get_input_details() | runner.get_output_details()
        self._tensors = {name: one["index"] for name, one in details.items()}
        self._wrapper.AllocateTensors(self._index)
        for name in runner.get_input_details():
            self[name].fill(0)  # stray bits could be NaN, which no mask hides

    def __getitem__(self, name: str) -> Any:
        """Return a view of an input or output."""
        return self._wrapper.tensor(self._wrapper, self._tensors[name], self._index)

    def run(self, inputs: dict[str, Any]) -> None:
        for name, array in inputs.items():
            self[name][...] = array
        self._wrapper.Invoke(self._index)


class LiteRtRunner(GraphRunner):
    def __init__(self, spec: ModelSpec, file: Path, threads: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        super().__init__(spec, windows=1)
        self._interpreter = Interpreter(str(file), num_threads=threads)
        self._encoder = _Signature(self._interpreter, "encoder")
        self._decoders: dict[DecoderShape, _Signature] = {}
        self._has_audio: set[DecoderShape] = set()
        """The decoders that hold this window's audio."""

    def encode(self, window: int, mel: Floats, layout: AudioLayout) -> Generator[object, None, None]:
        yield None  # the graph cannot pause, so this is the last chance to cancel
        self._has_audio.clear()
        self._encoder.run({"mel": mel})

    def _run(self, shape: DecoderShape, first: int, batch: PaddedBatch) -> Floats:
        if shape not in self._decoders:
            self._decoders[shape] = _Signature(self._interpreter, _signature(shape))
        decoder, inputs, offset = self._decoders[shape], decoder_inputs(batch), int(batch.offsets[0])
        if shape not in self._has_audio:
            inputs |= {f"{name}.0": self._encoder[name] for name in cache_names("audio", self.dims)}
            self._has_audio.add(shape)
        decoder.run(inputs)
        for name in cache_names("text", self.dims):
            decoder[f"{name}.0"][:, :, offset : offset + shape.tokens] = decoder[f"new_{name}.0"]
        logits: Floats = decoder["logits"]
        return logits

    def _attention(self, shape: DecoderShape, layer: int) -> Floats:
        weights: Floats = self._decoders[shape][f"attention_{layer}"][0]
        return weights
