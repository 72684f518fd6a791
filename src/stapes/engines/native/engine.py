"""Setting up the native engine: the kernels if there are any, and otherwise NumPy."""

from collections.abc import Callable
from typing import NamedTuple

from stapes.checkpoints import ModelSource, read_checkpoint
from stapes.engines import ModelSpec
from stapes.engines.native.runner import NativeRunner
from stapes.engines.search_engine import SearchEngine
from stapes.model.weights import FloatStore, assemble
from stapes.ops.machine import NUMPY, choose_kernel_set, kernel_sets, usable_cores
from stapes.options import LoadOptions, Precision
from stapes.util.notices import notify
from stapes.util.stopwatch import Stopwatch


class NativeConfig(NamedTuple):
    """How the engine will run. Making one checks the options and reads no model."""

    kernels: str
    precision: Precision
    threads: int

    @classmethod
    def of(cls, options: LoadOptions) -> "NativeConfig":
        precision = options.precision or "int8"
        kernels = choose_kernel_set(precision)
        if kernels == NUMPY:
            remedy = (
                "unset STAPES_ISA for the fast one"
                if kernel_sets()
                else "for the fast one, install a recent C++ compiler and Python's headers, "
                "then install stapes again"
            )
            notify(f"running on the slow NumPy path, in f32; {remedy}")
        return cls(kernels, "f32" if kernels == NUMPY else precision, options.threads or usable_cores())

    def load(self, source: ModelSource) -> Callable[[Stopwatch], SearchEngine]:
        """Read the weights, and return a function that makes engines which share them."""
        return _load_numpy(source) if self.kernels == NUMPY else _load_native(source, self)


def _load_native(source: ModelSource, config: NativeConfig) -> Callable[[Stopwatch], SearchEngine]:
    from stapes.engines.native.packing import load_padding, load_weights
    from stapes.ops.native import NativeOps

    spec, weights = load_weights(source, NativeOps(*config))
    padding = load_padding(source, NativeOps(*config), spec, weights)
    return lambda watch: SearchEngine(
        spec, NativeRunner(spec.dims, weights, NativeOps(*config)), padding, watch
    )


def _load_numpy(source: ModelSource) -> Callable[[Stopwatch], SearchEngine]:
    from stapes.ops.numpy_ops import NumpyOps

    checkpoint = read_checkpoint(source)
    spec = ModelSpec.of(checkpoint)
    weights = assemble(spec.dims, FloatStore(spec.dims, lambda name: checkpoint.tensors[name].read()))
    return lambda watch: SearchEngine(spec, NativeRunner(spec.dims, weights, NumpyOps()), None, watch)
