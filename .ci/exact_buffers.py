"""A pytest plugin that gives every buffer of the kernels a heap block of its exact size.

ASan sees no overrun inside a mapping, or inside a block that an arena has rounded up.
"""

import numpy as np

from stapes.engines.cache.arrays import ArrayReader
from stapes.ops import buffers, native


class ExactArena:
    def __init__(self):
        self.recorded = None

    def empty(self, shape, dtype=np.float32):
        array = np.empty(shape, dtype)
        if self.recorded is not None:
            self.recorded.append(array)  # a recording points to it
        return array

    def reclaim(self):
        self.recorded = self.recorded or []


view = ArrayReader.__getitem__
ArrayReader.__getitem__ = lambda self, name: view(self, name).copy()
native.Arena = ExactArena
native.reserve = buffers.reserve = lambda size, huge_pages: np.zeros(size, np.uint8)
