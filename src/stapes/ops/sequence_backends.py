"""Chooses the back end of the operations on sequences."""

from stapes.ops.machine import NUMPY, choose_kernel_set
from stapes.ops.sequences import SequenceOps


def sequence_ops(threads: int, kernel_set: str | None = None, *, quantize: bool = False) -> SequenceOps:
    """Return the operations on the process's pool of that many threads, by default on the fastest kernels.

    With `quantize`, the kernels multiply by large matrices in int8.
    """
    kernel_set = kernel_set or choose_kernel_set("f32")
    if kernel_set == NUMPY:
        from stapes.ops.numpy_sequences import NumpySequenceOps

        return NumpySequenceOps()
    from stapes.ops.native_sequences import NativeSequenceOps

    return NativeSequenceOps(kernel_set, threads, quantize)
