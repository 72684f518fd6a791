"""A copy of a recording's sound for the page's player. The browser keeps it, and the server does not.

It holds what the model heard, on the same clock, as Opus in WebM, which has an index and a time on each
packet. Even at a constant bit rate, a seek in MP3 loses some 60 ms.
"""

import os
import tempfile
import threading
from collections.abc import AsyncIterator, Generator
from contextlib import ExitStack, closing
from functools import partial
from typing import IO, Annotated

import numpy as np
from fastapi import APIRouter, Depends, Request, Response
from starlette.responses import StreamingResponse

from stapes.audio import describe_audio
from stapes.audio.chunks import Samples
from stapes.audio.parts import Parts
from stapes.dialogue.tracks import side_by_side
from stapes.errors import AudioError, CancelledError
from stapes.options import MAX_SPEAKERS
from stapes.serve.bodies import no_storage
from stapes.serve.errors import ApiError
from stapes.serve.jobs import Upload, too_long
from stapes.serve.params import parse_bool
from stapes.serve.rendering import while_connected
from stapes.serve.requests import receive_form
from stapes.serve.service import Service
from stapes.units import SAMPLE_RATE
from stapes.util import notices

_BIT_RATE = 32_000
_QUICK_ENCODING = {"compression_level": "1"}
_SENT_BYTES = 1 << 18


def playback_routes(service: Service) -> APIRouter:
    router = APIRouter()

    # As a dependency, the copy and its place in the queue last until the whole response has been sent.
    async def made_copy(request: Request) -> AsyncIterator[IO[bytes]]:
        async with receive_form(service, request) as form:
            if len(form.uploads) > 1:
                raise ApiError.invalid("file", "send one file")
            dialogue = parse_bool("dialogue", form.texts.get("dialogue", ["false"])[-1])
            try:
                copy = form.files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the form closes it
                work = partial(write_copy, form.uploads[0], copy, dialogue, service.limits.max_duration)
                await while_connected(service, request, work)
            except OSError as error:
                raise no_storage(error) from None
            yield copy

    @router.post("/page/playback")
    async def playback(copy: Annotated[IO[bytes], Depends(made_copy)]) -> Response:
        length = copy.seek(0, os.SEEK_END)
        copy.seek(0)
        parts = iter(partial(copy.read, _SENT_BYTES), b"")
        return StreamingResponse(parts, media_type="audio/webm", headers={"Content-Length": str(length)})

    return router


def write_copy(
    upload: Upload, copy: IO[bytes], dialogue: bool, max_duration_s: float, cancel: threading.Event
) -> None:
    """Encode the track that is transcribed, or for a dialogue all of the tracks together."""
    import av

    with (
        notices.muted(),  # the transcript has them, and they may name the client's file
        av.open(copy, "w", format="webm") as container,
        closing(_blocks(upload, dialogue, max_duration_s)) as blocks,
    ):
        stream = container.add_stream(
            "libopus", rate=SAMPLE_RATE, options=_QUICK_ENCODING, layout="mono", bit_rate=_BIT_RATE
        )
        assert isinstance(stream, av.AudioStream)
        written = 0
        for block in blocks:
            if cancel.is_set():
                raise CancelledError
            frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
            frame.rate, frame.pts = SAMPLE_RATE, written
            if (written := written + len(block)) > max_duration_s * SAMPLE_RATE:  # a header may understate
                raise too_long(max_duration_s)
            container.mux(stream.encode(frame))
        if not written:
            raise AudioError(f"{upload.name}: holds no samples")
        container.mux(stream.encode(None))


def _blocks(upload: Upload, dialogue: bool, max_duration_s: float) -> Generator[Samples, None, None]:
    if (describe_audio(upload.rewound()).duration_s or 0.0) > max_duration_s:
        raise too_long(max_duration_s)
    with Parts(upload.rewound(), SAMPLE_RATE) as parts, ExitStack() as opened:
        tracks = parts.tracks if dialogue else (parts.track(None),)
        if len(tracks) > MAX_SPEAKERS:
            raise AudioError(f"{parts.name}: has {len(tracks)} tracks; a dialogue has {MAX_SPEAKERS} at most")
        recordings = [opened.enter_context(parts.open(track.number, None, 0.0, None)) for track in tracks]
        for block in side_by_side(recordings):
            yield np.clip(block.sum(axis=0) / len(tracks) ** 0.5, -1, 1)
