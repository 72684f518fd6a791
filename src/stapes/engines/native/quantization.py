"""Which form each matrix is packed in, beyond the precision's own type."""

from collections.abc import Mapping

from stapes.checkpoints import Checkpoint, StoredTensor
from stapes.model.dims import Dims
from stapes.model.variants import variant_of
from stapes.options import Precision


def kept_bits(tensors: Mapping[str, StoredTensor], name: str, precision: Precision) -> int:
    """Return 4 or 5 if this matrix is multiplied as it was quantised, and otherwise 0.

    That pays where a few rows wait for memory: in a decoder's step. Over the hundreds of rows of audio, the
    scales of so many blocks cost more time than the bytes save.
    """
    reads_audio = name.startswith("encoder.") or ".cross_attn.key." in name or ".cross_attn.value." in name
    bits = tensors[name].block_bits
    return bits if bits in (4, 5) and precision == "int8" and not reads_audio else 0


def is_screened(checkpoint: Checkpoint, name: str, precision: Precision) -> bool:
    """Return whether this matrix is the vocabulary, and gets a 2-bit sketch to estimate logits from."""
    bits = kept_bits(checkpoint.tensors, name, precision)
    return name == "decoder.token_embedding.weight" and screens_vocabulary(checkpoint.dims, precision, bits)


def screens_vocabulary(dims: Dims, precision: Precision, bits: int) -> bool:
    return precision == "int8" and not bits and variant_of(dims).screened_vocabulary
