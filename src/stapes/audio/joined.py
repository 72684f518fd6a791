"""Files that were joined byte by byte, as by `cat`. FFmpeg stops where the first one says that it ends."""

from collections.abc import Callable, Iterator
from contextlib import closing

from stapes.audio import containers
from stapes.audio.chunks import Chunk, Decoder
from stapes.audio.source import ByteSource
from stapes.errors import AudioError


def split(source: ByteSource) -> list[ByteSource]:
    """Return a view of each file that the source holds. A pipe counts as one."""
    files = []
    while source.size is not None and (offset := containers.next_file(source)):
        files.append(source.view(0, offset))
        source = source.view(offset)
    return [*files, source]


class JoinedDecoder:
    """Decodes the files one after another, on one clock."""

    def __init__(
        self,
        source: ByteSource,
        first: Decoder,
        later: list[ByteSource],
        open_file: Callable[[ByteSource], Decoder],
    ) -> None:
        self._source, self._first, self._later, self._open = source, first, later, open_file
        self.problem: str | None = None
        self.channels = first.channels
        lengths = [decoder.duration_s for _, decoder in self._decoders()]
        self.duration_s: float | None = None if None in lengths else sum(filter(None, lengths))

    def chunks(self, from_s: float) -> Iterator[Chunk]:
        end_s = 0.0
        for number, decoder in self._decoders():
            origin_s = end_s
            for chunk in decoder.chunks(max(0.0, from_s - origin_s)):
                if chunk.at_s is not None:
                    end_s = origin_s + chunk.at_s
                    chunk = chunk._replace(at_s=end_s)
                end_s += chunk.samples.shape[1] / chunk.rate
                self._note(number, decoder.problem)
                yield chunk
            self._note(number, decoder.problem)

    def close(self) -> None:
        self._first.close()
        self._source.close()

    def _decoders(self) -> Iterator[tuple[int, Decoder]]:
        """Yield each file's number and decoder. A later one is open only until the next is asked for."""
        yield 1, self._first
        for number, file in enumerate(self._later, 2):
            try:
                decoder = self._open(file.view())
            except AudioError as error:
                self._note(number, f"is left out: {str(error).removeprefix(f'{file.name}: ')}")
                continue
            with closing(decoder):
                yield number, decoder

    def _note(self, number: int, problem: str | None) -> None:
        if problem and not self.problem:
            self.problem = f"is {1 + len(self._later)} files joined, of which number {number} {problem}"
