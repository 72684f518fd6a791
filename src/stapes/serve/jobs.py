"""One transcription: it runs on a thread, and the event loop follows it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import IO, Any, BinaryIO, TypeAlias, cast

import stapes
from stapes.audio import describe_audio, open_audio
from stapes.audio.tracks import Media
from stapes.batch.continuation import Continuation
from stapes.batch.journal import SavedSpan, join_spans
from stapes.errors import CancelledError, OneTrackError
from stapes.options import Options
from stapes.results import Progress, Result, Segment
from stapes.serve.errors import ApiError
from stapes.serve.service import Service
from stapes.serve.speakers import KNOWN_VOICES, OR_DIARIZE, without_extras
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
    """The one path from a request of any protocol to a transcript."""

    def __init__(
        self,
        service: Service,
        model: str,
        uploads: Sequence[Upload],
        options: dict[str, Any],
        *,
        spans: Sequence[SavedSpan] = (),
        on_span: Callable[[SavedSpan], None] = lambda _: None,
    ) -> None:
        """It goes on after `spans`, from an earlier run. `on_span` gets each new one, on the job's thread."""
        self.options, self.spans = options, [*spans]
        self.warnings: list[str] = []
        """They may name the client's files, so they go to the client and never to the log."""
        self.cancel = threading.Event()
        self.progress = Progress(done_s=spans[-1].to_s if spans else self._start_s, total_s=None)
        self._service, self._model, self._uploads, self._on_span = service, model, uploads, on_span
        self._max_duration_s = service.limits.max_duration
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[JobUpdate | ApiError] = asyncio.Queue()

    @property
    def audio_s(self) -> float:
        """The seconds that have been transcribed so far."""
        return max(0.0, self.progress.done_s - self._start_s)

    @property
    def _start_s(self) -> float:
        return float(self.options.get("start", 0.0))

    async def run(self) -> Result | ApiError:
        """Do the work, and return how it ended. Stop it with `cancel`: only then are its files let go."""
        outcome: Result | ApiError
        try:
            async with self._service.models.use(self._model) as model:
                outcome = await asyncio.wrap_future(self._service.threads.submit(self._work, model))
            self._service.metrics.audio_seconds.labels(self._model).inc(self.audio_s)
        except Exception as error:
            outcome = ApiError.of(error).with_traceback(None)  # its frames hold the audio and the model
        self._updates.put_nowait(outcome)
        return outcome

    async def next_update(self) -> JobUpdate:
        """Wait for an update; the last one is the result. Raises whatever stopped the work."""
        if isinstance(update := await self._updates.get(), ApiError):
            raise update
        return update

    async def result(self) -> Result:
        while not isinstance(update := await self.next_update(), Result):
            pass
        return update

    def _work(self, model: stapes.Model) -> Result:
        self._check_seconds(self._start_s)
        with notices.muted():  # the same ones come again with the real reading
            for upload in self._uploads:
                self._check_duration(upload)
        with notices.redirect(self._warn):
            options = without_extras(self.options)
            try:
                result = self._transcribe(model, options)
            except OneTrackError:
                if not self.options.get(OR_DIARIZE):
                    raise
                result = self._transcribe(model, options | {"dialogue": False, "diarize": True})
        self._check_seconds(result.duration)
        return result

    def _transcribe(self, model: stapes.Model, options: dict[str, Any]) -> Result:
        continuation = Continuation(Options(**options), join_spans(self.spans) if self.spans else None)
        if options.get("diarize"):
            options = options | self._service.diarization.options(model, self.options.get(KNOWN_VOICES, {}))
        if not options.get("dialogue"):  # a header may understate, so reading stops just past the limit
            last_s = self._max_duration_s + _OVERRUN_S
            options = options | {"end": min(options.get("end") or last_s, last_s)}

        def report(progress: Progress) -> None:
            self.progress = continuation.follow(progress)
            self._post(self.progress)

        def open_stream(overrides: dict[str, Any]) -> stapes.Stream:
            files = [upload.rewound() for upload in self._uploads]
            audio = files if len(files) > 1 else files[0]
            return model.stream(audio, progress=report, cancel=self.cancel, **options | overrides)

        with open_stream(continuation.overrides) as stream:
            return continuation.run(stream, open_stream, self._post, self._save)

    def _save(self, *fields: Any) -> None:
        self.spans.append(span := SavedSpan(*fields))
        self._on_span(span)

    def _check_duration(self, upload: Upload) -> None:
        """Refuse a recording that is too long before the model gets any of it."""
        media = describe_upload(upload, self._max_duration_s)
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

    def _post(self, update: JobUpdate) -> None:
        self._loop.call_soon_threadsafe(self._updates.put_nowait, update)


@asynccontextmanager
async def start_job(
    service: Service, name: str, uploads: Sequence[Upload], options: dict[str, Any]
) -> AsyncIterator[TranscriptionJob]:
    """Start a job on the named model. Leaving cancels it, and waits until it has let go of its files."""
    job = TranscriptionJob(service, name, uploads, options)
    running = asyncio.create_task(job.run())
    try:
        yield job
    finally:
        job.cancel.set()
        await running


def describe_upload(upload: Upload, limit_s: float) -> Media:
    """Return what a file's header says. Raises if it is no recording, or longer than the limit."""
    with notices.muted():  # the same ones come again with the real reading
        media = describe_audio(upload.rewound())
    if (media.duration_s or 0.0) > limit_s:
        raise too_long(limit_s)
    return media


def too_long(limit_s: float) -> ApiError:
    message = f"the recording is longer than this server's limit of {limit_s:g} s (--max-duration)"
    return ApiError(413, "audio_too_long", message, "file")
