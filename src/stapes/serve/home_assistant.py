"""Wyoming, the protocol in which Home Assistant asks for speech-to-text."""

import asyncio
import ipaddress
import socket
import time
import wave
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

import stapes
from stapes.audio.chunks import MAX_RATE, MIN_RATE
from stapes.errors import CancelledError
from stapes.options import is_replacement
from stapes.serve.bodies import no_storage, read_timeout_s, too_large, too_slow
from stapes.serve.errors import ApiError, log
from stapes.serve.jobs import Upload, start_job, too_long
from stapes.serve.params import MAX_TERMS, resolve_options, term_fits
from stapes.serve.service import RequestRecord, Service

_MAX_EVENT_BYTES = 16 << 20
_IN_MEMORY_BYTES = 1 << 20
_CONNECTIONS_PER_REQUEST = 4  # some connections only ask for a description, or idle
_MAX_WIDTH, _MAX_CHANNELS = 4, 16


class WyomingServer:
    """Accepts Wyoming connections. With no `networks`, it answers whoever can reach it."""

    def __init__(
        self,
        service: Service,
        listener: socket.socket,
        networks: Sequence[ipaddress.IPv4Network | ipaddress.IPv6Network],
    ) -> None:
        self._service, self._listener, self._networks = service, listener, networks
        self._clients: dict[asyncio.StreamWriter, asyncio.Task[Any] | None] = {}

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._handle_connection, sock=self._listener)

    async def stop(self) -> None:
        self._server.close()
        for writer in self._clients:
            writer.close()
        await asyncio.gather(*filter(None, self._clients.values()))

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients[writer] = asyncio.current_task()
        client = _WyomingConnection(self._service, reader, writer)
        try:
            self._check_peer(writer)
            await client.run()
        except Exception as error:
            # Home Assistant ignores error events, and learns of one only when the socket closes.
            with suppress(OSError, CancelledError):
                api_error = ApiError.of(error)
                await client.send(Error(text=str(api_error), code=api_error.code))
        finally:
            client.stop_reading()
            del self._clients[writer]
            writer.close()

    def _check_peer(self, writer: asyncio.StreamWriter) -> None:
        peer = ipaddress.ip_address(writer.get_extra_info("peername")[0].removeprefix("::ffff:"))
        if self._networks and not any(peer in network for network in self._networks):
            log.warning("Wyoming refused %s, which --wyoming-from does not name", peer)
            raise ApiError(403, "address_not_allowed", f"{peer} may not use this server")
        if len(self._clients) > _CONNECTIONS_PER_REQUEST * self._service.limits.max_queue:
            raise ApiError(429, "rate_limit_exceeded", "the server has too many connections")


@dataclass
class _WarnedTranscript(Transcript):
    """Adds `warnings` to the event's data if there are any. Clients pass over keys that they do not know."""

    warnings: Sequence[str] = ()

    def event(self) -> Event:
        event = super().event()
        if self.warnings:
            event.data["warnings"] = self.warnings
        return event


class _BoundedReader:
    """Refuses an event that states a huge length, which the `wyoming` package would read into memory."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.readline = reader, reader.readline

    async def readexactly(self, count: int) -> bytes:
        if count > _MAX_EVENT_BYTES:
            raise too_large(_MAX_EVENT_BYTES)
        return await self._reader.readexactly(count)


class _WyomingConnection:
    def __init__(self, service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._service, self._limits, self._writer = service, service.limits, writer
        self._reader = cast(asyncio.StreamReader, _BoundedReader(reader))
        self._upcoming: asyncio.Task[Event | None] | None = None
        """The next event, if it is already being read."""

    async def run(self) -> None:
        request = Transcribe()
        while event := await self._next_event(self._limits.client_timeout):
            if Describe.is_type(event.type):
                await self.send(await self._info())
            elif Ping.is_type(event.type):
                await self.send(Pong(text=event.data.get("text")))
            elif Transcribe.is_type(event.type):
                request = Transcribe.from_event(event)
            elif any(kind.is_type(event.type) for kind in (AudioStart, AudioChunk, AudioStop)):
                await self._handle_utterance(request, event)
                request = Transcribe()

    async def send(self, message: Eventable) -> None:
        try:
            async with asyncio.timeout(self._limits.client_timeout):
                await async_write_event(message.event(), self._writer)
        except OSError:  # a timeout too
            self._writer.transport.abort()
            raise CancelledError from None

    def stop_reading(self) -> None:
        if self._upcoming is not None:
            self._upcoming.cancel()

    async def _next_event(self, timeout_s: float) -> Event | None:
        upcoming, self._upcoming = self._upcoming or asyncio.create_task(self._read()), None
        try:
            return await asyncio.wait_for(upcoming, timeout_s)
        except TimeoutError:
            raise too_slow() from None

    async def _read(self) -> Event | None:
        """Return the next event, or None if the client has left or does not speak Wyoming."""
        with suppress(OSError, EOFError, AttributeError, KeyError, TypeError, RecursionError):
            if (event := await async_read_event(self._reader)) and isinstance(event.data, dict):
                return event
        return None

    async def _info(self) -> Info:
        service, models = self._service, []
        for name in service.names.sources:
            languages = list(await service.models.languages(name))
            abilities = service.models.abilities[name]
            models.append(
                AsrModel(
                    name=name,
                    description=name,
                    version=None,
                    languages=languages,
                    attribution=Attribution(name=abilities.maker, url=abilities.url),
                    installed=True,
                )
            )
        titles = dict.fromkeys(one.title for one in service.models.abilities.values())
        program = AsrProgram(
            name="stapes",
            description=f"Local speech-to-text with {' and '.join(titles)}",
            version=stapes.__version__,
            models=models,
            attribution=models[0].attribution,
            installed=True,
        )
        return Info(asr=[program])

    async def _handle_utterance(self, request: Transcribe, first: Event) -> None:
        service, record = self._service, RequestRecord()
        try:
            with service.requests.acquire(), SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
                name = service.names.resolve(request.name)
                options = resolve_options(service.defaults_for(name), _requested_options(request))
                has_audio = await self._receive_audio(first, file)
                transcript = (
                    await self._transcribe(name, file, options, record) if has_audio else Transcript("")
                )
                await self.send(transcript)
        except Exception as error:
            api_error = ApiError.of(error)
            service.record("wyoming", api_error.status, record)
            raise api_error from None
        service.record("wyoming", 200, record)

    async def _receive_audio(self, first: Event, file: IO[bytes]) -> bool:
        """Write the audio as WAV, up to the event that ends it. Return False if there was none."""
        event: Event | None = first
        sound, began = None, time.monotonic()
        with ExitStack() as stack:
            while event and not AudioStop.is_type(event.type):
                if Ping.is_type(event.type):
                    await self.send(Pong(text=event.data.get("text")))
                elif AudioChunk.is_type(event.type) and event.payload:
                    shape = _shape(event)
                    if sound is None:
                        sound = stack.enter_context(wave.open(file, "wb"))
                        sound.setparams((*shape, 0, "NONE", ""))
                    self._write(sound, shape, event.payload)
                event = await self._next_event(
                    read_timeout_s(self._limits.client_timeout, began, file.tell())
                )
        if event is None:
            raise CancelledError
        return sound is not None

    def _write(self, sound: wave.Wave_write, shape: tuple[int, int, int], data: bytes) -> None:
        channels, width, rate = shape
        if shape != sound.getparams()[:3]:
            raise ApiError.invalid(None, "the audio's rate, width and channels must stay as they began")
        size = sound.getnframes() * channels * width + len(data)
        if size > self._limits.upload_bytes:
            raise too_large(self._limits.upload_bytes)
        if size / (channels * width * rate) > self._limits.max_duration:
            raise too_long(self._limits.max_duration)
        if len(data) % (channels * width):
            raise ApiError.invalid(None, "a chunk of audio must hold whole samples")
        try:
            sound.writeframesraw(data)
        except OSError as error:
            raise no_storage(error) from None

    async def _transcribe(
        self, name: str, file: IO[bytes], options: dict[str, Any], record: RequestRecord
    ) -> Transcript:
        async with start_job(self._service, name, [Upload(file, "the audio")], options) as job:

            def cancel_if_left(read: asyncio.Task[Event | None]) -> None:
                if read.cancelled() or read.exception() or read.result() is None:
                    job.cancel.set()

            self._upcoming = asyncio.create_task(self._read())
            self._upcoming.add_done_callback(cancel_if_left)
            result = await job.result()
            record.audio_s = job.audio_s
            return _WarnedTranscript(result.text, language=result.language, warnings=job.warnings)


def _requested_options(request: Transcribe) -> dict[str, Any]:
    options: dict[str, Any] = {"language": request.language} if request.language else {}
    lists = (request.transcript_names or [], request.transcript_terms or [])
    if not all(isinstance(one, list) and all(isinstance(term, str) for term in one) for one in lists):
        raise ApiError.invalid(None, "transcript_names and transcript_terms must be lists of text")
    # A scene called "Motion => Light" must not rewrite what is said.
    terms = [term for one in lists for term in one if term_fits(term) and not is_replacement(term)]
    # A large house must not go unanswered for having too many names. They come in order of importance.
    return options | {"glossary": terms[:MAX_TERMS]}


def _shape(chunk: Event) -> tuple[int, int, int]:
    bounds = {"channels": (1, _MAX_CHANNELS), "width": (1, _MAX_WIDTH), "rate": (MIN_RATE, MAX_RATE)}
    for key, (low, high) in bounds.items():
        if not (isinstance(value := chunk.data.get(key), int) and low <= value <= high):
            raise ApiError.invalid(key, f"the audio's {key} must be from {low} to {high}, not {value!r:.40}")
    return chunk.data["channels"], chunk.data["width"], chunk.data["rate"]
