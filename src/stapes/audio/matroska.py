"""Tells data that was lost from a Matroska file from a pause in it. FFmpeg skips the first in silence."""

from stapes.audio.containers import EBML, MATROSKA_CLUSTER, MATROSKA_SEGMENT, ebml_element
from stapes.audio.source import ByteSource

_BESIDE_CLUSTERS = ("114d9b74", "1549a966", "1654ae6b", "1c53bb6b", "1941a469", "1043a770", "1254c367")
_IN_CLUSTERS = ("e7", "5854", "a7", "ab", "a3", "a0", "af", "ec", "bf")
_ELEMENTS = (EBML, MATROSKA_SEGMENT, MATROSKA_CLUSTER, *map(bytes.fromhex, _BESIDE_CLUSTERS + _IN_CLUSTERS))
_HEADER_BYTES = 12


class ElementChain:
    """Follows a seekable file's elements from each to the next, and never goes back."""

    def __init__(self, source: ByteSource) -> None:
        self._source, self._offset = source, 0

    def is_broken(self, since: int, until: int) -> bool:
        """Return whether the chain breaks before `until`. Clusters that end by `since` are not opened."""
        while self._offset < until:
            if not (header := self._source.peek(self._offset, _HEADER_BYTES)).startswith(_ELEMENTS):
                return True
            body, length = ebml_element(header, 0)
            self._offset += body
            is_wanted = header.startswith(MATROSKA_CLUSTER) and self._offset + (length or 0) > since
            if length and not is_wanted and not header.startswith(MATROSKA_SEGMENT):
                self._offset += length
        return False
