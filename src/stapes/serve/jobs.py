"""One transcription: it runs on a thread, and the event loop follows it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import IO, Any, BinaryIO, TypeAlias, cast

import stapes
from stapes.audio import describe_audio, open_audio
from stapes.errors import CancelledError
from stapes.results import Progress, Result, Segment
from stapes.serve.errors import ApiError
from stapes.serve.service import Service
from stapes.units import SAMPLE_RATE
from stapes.util import notices

JobUpdate: TypeAlias = Segment | Progress | Result

_MAX_NAME = 120
_OVERRUN_S = 1.0  # read past the limit, to see whether there is more


class Upload:
    """A temporary file under the client's name for it. The name only labels messages and speakers."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name[-_MAX_NAME:]
        self.read, self.seek, self.tell, self.seekable = file.read, file.seek, file.tell, file.seekable

    def rewound(self) -> BinaryIO:
        self.seek(0)
        return cast(BinaryIO, self)


class TranscriptionJob:
    def __init__(self, uploads: Sequence[Upload], options: dict[str, Any], max_duration_s: float) -> None:
        self.options = options
        self.warnings: list[str] = []
        """They may name the client's files, so they go to the client and never to the log."""
        self.cancel = threading.Event()
        self._uploads, self._max_duration_s = uploads, max_duration_s
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[JobUpdate | Exception] = asyncio.Queue()

    async def next_update(self) -> JobUpdate:
        """Wait for an update; the last one is the result. Raises whatever stopped the work."""
        if isinstance(update := await self._updates.get(), Exception):
            raise update
        return update

    async def result(self) -> Result:
        while not isinstance(update := await self.next_update(), Result):
            pass
        return update

    def run(self, model: stapes.Model, count_seconds: Callable[[float], None]) -> None:
        try:
            with notices.redirect(lambda _: None):  # the same ones come again with the real reading
                for upload in self._uploads:
                    self._check_duration(upload)
            with notices.redirect(self._warn):
                result = self._transcribe(model)
            count_seconds(max(0.0, result.duration - self.options.get("start", 0.0)))
            self._post(result)
        except Exception as error:
            self._post(ApiError.of(error))

    def _transcribe(self, model: stapes.Model) -> Result:
        self._check_seconds(self.options.get("start", 0.0))
        options = dict(self.options)
        if not options.get("dialogue"):  # a header may understate, so reading stops just past the limit
            last_s = self._max_duration_s + _OVERRUN_S
            options["end"] = min(options.get("end") or last_s, last_s)
        files = [upload.rewound() for upload in self._uploads]
        audio = files if len(files) > 1 else files[0]
        with model.stream(audio, progress=self._post, cancel=self.cancel, **options) as stream:
            for segment in stream:
                self._post(segment)
            result = stream.result()
        self._check_seconds(result.duration)
        return result

    def _check_duration(self, upload: Upload) -> None:
        """Refuse a recording that is too long before the model gets any of it."""
        media = describe_audio(upload.rewound())
        self._check_seconds(media.duration_s or 0.0)
        if self.options.get("dialogue"):  # its speakers are sought through the whole file, whatever the end
            for track in media.tracks:
                self._check_decoded_duration(upload, track.number)
        elif media.duration_s is None:
            self._check_decoded_duration(upload, self.options.get("track"))

    def _check_decoded_duration(self, upload: Upload, track: int | str | None) -> None:
        with open_audio(upload.rewound(), track=track) as recording:
            samples = 0
            for block in recording.blocks():
                if self.cancel.is_set():
                    raise CancelledError
                samples += len(block)
                self._check_seconds(samples / SAMPLE_RATE)

    def _check_seconds(self, seconds: float) -> None:
        if seconds > self._max_duration_s:
            raise too_long(self._max_duration_s)

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def _post(self, update: JobUpdate | Exception) -> None:
        self._loop.call_soon_threadsafe(self._updates.put_nowait, update)


@asynccontextmanager
async def start_job(
    service: Service, name: str, uploads: Sequence[Upload], options: dict[str, Any]
) -> AsyncIterator[TranscriptionJob]:
    """Start a job on the named model. Leaving cancels it, and waits until it has let go of its files."""
    model = await service.model(name)
    job = TranscriptionJob(uploads, options, service.limits.max_duration)
    running = service.threads.submit(job.run, model, service.metrics.audio_seconds.labels(name).inc)
    try:
        yield job
    finally:
        job.cancel.set()
        await asyncio.wrap_future(running)


def too_long(limit_s: float) -> ApiError:
    message = f"the recording is longer than this server's limit of {limit_s:g} s (--max-duration)"
    return ApiError(413, "audio_too_long", message, "file")
