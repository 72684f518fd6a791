"""Reading a request's body within the limits of size and time, which hold while it arrives."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from stapes.options import MAX_SPEAKERS
from stapes.serve.errors import ApiError
from stapes.serve.params import MAX_TERMS
from stapes.serve.settings import ServerLimits
from stapes.serve.speakers import MAX_REFERENCE_BYTES, REFERENCES

_LEAST_BYTES_PER_S = 1000  # on average, so that a byte now and then cannot keep a place in the queue
_MAX_FIELDS = MAX_TERMS + 200
_MAX_FIELD_BYTES, _MAX_TEXT = 1 << 16, 1_000_000
_MAX_TEXT_WITH_REFERENCES = 20_000_000


class _Parser(MultiPartParser):
    """Bounds the text fields together as they arrive, since they stay in memory."""

    text_bytes = 0

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            self.text_bytes += end - start
            if self.text_bytes > _MAX_TEXT_WITH_REFERENCES:
                raise MultiPartException(f"its fields hold over {_MAX_TEXT_WITH_REFERENCES / 1e6:g} MB")
        super().on_part_data(data, start, end)


async def body_chunks(request: Request, max_bytes: int, timeout_s: float) -> AsyncGenerator[bytes, None]:
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large(max_bytes)
    stream, received, began = request.stream(), 0, time.monotonic()
    while True:
        try:
            async with asyncio.timeout(read_timeout_s(timeout_s, began, received)):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise too_slow() from None
        if chunk is None:
            return
        if (received := received + len(chunk)) > max_bytes:
            raise too_large(max_bytes)
        yield chunk


@asynccontextmanager
async def read_form(request: Request, limits: ServerLimits) -> AsyncIterator[FormData]:
    """Parse a multipart form. Its files stay in memory, or in unnamed files, until the block ends."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise ApiError.invalid("file", "send the recording as the field `file` of multipart/form-data")
    parser = _Parser(
        request.headers,
        body_chunks(request, limits.upload_bytes, limits.client_timeout),
        max_files=MAX_SPEAKERS,
        max_fields=_MAX_FIELDS,
        max_part_size=MAX_REFERENCE_BYTES,
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise ApiError.invalid(None, f"the form cannot be read: {error.message}") from None
    except OSError as error:
        raise no_storage(error) from None
    try:
        items = form.multi_items()
        texts = [value for key, value in items if isinstance(value, str) and not key.startswith(REFERENCES)]
        if any(len(text.encode(errors="replace")) > _MAX_FIELD_BYTES for text in texts):
            raise ApiError.invalid(None, f"a field of the form holds over {_MAX_FIELD_BYTES >> 10} KB")
        if sum(map(len, texts)) > _MAX_TEXT:
            raise ApiError.invalid(None, f"the form's fields hold over {_MAX_TEXT / 1e6:g} MB of text")
        yield form
    finally:
        await form.close()


def read_timeout_s(timeout_s: float, began: float, received: int) -> float:
    """Return how long to wait for more from a client that has sent so many bytes since it began."""
    return timeout_s - max(0.0, time.monotonic() - began - received / _LEAST_BYTES_PER_S)


def too_slow() -> ApiError:
    return ApiError(408, "upload_timeout", "the upload has stalled, or is too slow")


def too_large(max_bytes: int) -> ApiError:
    message = f"the request is larger than this server's limit of {max_bytes / 1e6:g} MB"
    return ApiError(413, "request_too_large", message, "file")


def no_storage(error: OSError) -> ApiError:
    return ApiError(507, "insufficient_storage", f"the server cannot hold the upload: {error.strerror}")
