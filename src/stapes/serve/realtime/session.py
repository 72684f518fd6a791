"""One client's connection. A single task reads its events, feeds the stream, and sends what comes of it."""

import asyncio
import base64
import json
import time
from contextlib import AsyncExitStack, suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic_core import from_json
from starlette.types import Message

from stapes.errors import OptionError
from stapes.live import Live
from stapes.serve.errors import ApiError
from stapes.serve.params import resolve_options
from stapes.serve.realtime.config import SessionConfig
from stapes.serve.realtime.g711 import to_pcm
from stapes.serve.realtime.turns import TurnTracker, new_id
from stapes.serve.service import Service
from stapes.util import notices

_BUSY_TICK_S, _IDLE_TICK_S = 0.02, 0.5  # between polls for words, and for a signal to stop
_MOST_BEHIND_S = 60.0  # beyond this a client that is faster than the model must wait; no audio is dropped
_LEAST_COMMIT_S = 0.1
_KEY_CHECK_S = 1.0
_PAUSE_WITHIN_A_TURN_S = 2.0
_IDLE_TIMEOUTS = 10  # a muted microphone is no stalled client, so it gets this many times as long


def realtime_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.websocket("/v1/realtime")
    async def realtime(socket: WebSocket) -> None:
        warnings: list[str] = []
        with service.live.acquire(), suppress(WebSocketDisconnect), notices.redirect(warnings.append):
            config = SessionConfig(model=service.names.resolve(socket.query_params.get("model")))
            async with AsyncExitStack() as model:
                live = await _listen(service, config, model)
                await _RealtimeSession(service, socket, config, live, model, warnings).run()

    return router


async def _listen(service: Service, config: SessionConfig, held: AsyncExitStack) -> Live:
    """Start a stream. Its model stays in memory until `held` is closed."""
    name = service.names.resolve(config.model)
    options = resolve_options(service.defaults_for(name), config.options)
    options.pop("condition_on_previous_text", None)  # the operator's default is for recordings
    model = await held.enter_async_context(service.models.use(name))
    return await asyncio.to_thread(model.listen, sample_rate=config.rate, **options)


class _RealtimeSession:
    def __init__(
        self,
        service: Service,
        socket: WebSocket,
        config: SessionConfig,
        live: Live,
        model: AsyncExitStack,
        warnings: list[str],
    ) -> None:
        """`warnings` is where this task's notices gather. They go out with the next session event."""
        self._service, self._socket, self._live, self._warnings = service, socket, live, warnings
        self._model = model
        self._id, self._received_s = new_id("sess"), 0.0
        self._outbox: list[dict[str, Any]] = []
        self._turns = TurnTracker(self._emit)
        self._apply_config(config)

    async def run(self) -> None:
        socket, offered = self._socket, self._socket.scope.get("subprotocols", ())
        try:
            await socket.accept("realtime" if "realtime" in offered else None)
            beta = self._turns.beta = "openai-beta" in socket.headers or "openai-beta.realtime-v1" in offered
            only_transcribes = socket.query_params.get("intent") == "transcription"
            self._emit_session(
                "transcription_session.created" if beta and only_transcribes else "session.created"
            )
            code, reason = await self._handle_events()
            await self._finish_stream()
            if self._turns.has_speech:
                self._turns.commit(self._received_s)
        except WebSocketDisconnect:
            raise
        except Exception as error:
            code, reason = status.WS_1011_INTERNAL_ERROR, ApiError.of(error)
        finally:
            self._live.close()
            socket.state.record.audio_s = self._received_s
        self._emit("error", error=reason.fields())
        await self._send()
        await socket.close(code, reason.code)

    async def _handle_events(self) -> tuple[int, ApiError]:
        """Handle events until the session must end from our side, and return the close code and reason."""
        limits = self._service.limits
        idle_s, last = _IDLE_TIMEOUTS * limits.client_timeout, time.monotonic()
        checked, receiving = last, asyncio.create_task(self._socket.receive())
        try:
            while not self._service.stopping.is_set():
                await self._deliver()
                if time.monotonic() - checked > _KEY_CHECK_S:
                    if not self._socket.state.has_valid_key():
                        withdrawn = ApiError(401, "invalid_api_key", "the API key has been withdrawn")
                        return status.WS_1008_POLICY_VIOLATION, withdrawn
                    checked = time.monotonic()
                if self._received_s > limits.max_duration:
                    message = (
                        f"the session has reached this server's limit of {limits.max_duration:g} s of audio"
                    )
                    return status.WS_1000_NORMAL_CLOSURE, ApiError(413, "session_expired", message)
                await asyncio.wait([receiving], timeout=_BUSY_TICK_S if self._turns.busy else _IDLE_TICK_S)
                if receiving.done():
                    await self._handle_message(receiving.result())
                    receiving, last = asyncio.create_task(self._socket.receive()), time.monotonic()
                elif time.monotonic() - last > idle_s:
                    message = f"nothing has come for {idle_s:g} s"
                    return status.WS_1000_NORMAL_CLOSURE, ApiError(408, "session_expired", message)
        finally:
            receiving.cancel()
        return status.WS_1001_GOING_AWAY, ApiError.shutting_down()

    async def _handle_message(self, message: Message) -> None:
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        event: dict[str, Any] = {}
        try:
            event = _parse(message.get("text") or message.get("bytes") or "")
            match kind := event.get("type"):
                case "input_audio_buffer.append":
                    await self._append(event.get("audio"))
                case "input_audio_buffer.commit":
                    self._commit()
                case "input_audio_buffer.clear":
                    self._clear()
                case "session.update" | "transcription_session.update":
                    await self._update(kind, event.get("session"))
                case _:
                    raise ApiError.invalid("type", f"this server only transcribes, and takes no {kind!r:.60}")
        except (ApiError, OptionError) as error:  # the session goes on as it was
            self._emit("error", error=ApiError.of(error).fields() | {"event_id": event.get("event_id")})

    async def _append(self, audio: Any) -> None:
        try:
            pcm = to_pcm(base64.b64decode(audio, validate=True), self._config.encoding)
        except (TypeError, ValueError):
            raise ApiError.invalid("audio", "audio must be base64 text") from None
        second, before_s = 2 * self._config.rate, self._received_s
        for begin in range(0, len(pcm), second):
            while self._live.behind_s > _MOST_BEHIND_S:
                await self._tick(_BUSY_TICK_S)
            if begin:
                await self._tick(0)  # other clients' turn
            self._live.feed(block := pcm[begin : begin + second])
            self._received_s += len(block) / second
        self._service.metrics.audio_seconds.labels(self._name).inc(self._received_s - before_s)

    def _commit(self) -> None:
        held_s = self._received_s - self._turns.buffer_start_s
        if round(held_s, 3) < _LEAST_COMMIT_S:
            message = f"the buffer holds {max(0, held_s) * 1000:.0f} ms of audio, and a commit needs 100 ms"
            raise ApiError(400, "input_audio_buffer_commit_empty", message)
        self._flush()
        self._turns.commit(self._received_s)

    def _clear(self) -> None:
        self._flush()
        self._turns.clear(self._received_s)
        self._emit("input_audio_buffer.cleared")

    def _flush(self) -> None:
        self._live.flush()
        self._turns.update(self._live.poll(), at_pauses=False)

    async def _update(self, kind: str, session: object) -> None:
        if not isinstance(session, dict):
            raise ApiError.invalid("session", "session must be an object")
        old, new = self._config, self._config.updated(session)
        if (self._service.names.resolve(new.model), new.rate, new.options) != (
            self._name,
            old.rate,
            old.options,
        ):
            async with AsyncExitStack() as model:
                live = await _listen(self._service, new, model)
                await self._finish_stream()
                self._live, self._turns.origin_s = live, self._received_s
                await self._model.aclose()
                self._model.push_async_exit(model.pop_all())
        self._apply_config(new)
        self._turns.beta |= kind.startswith("transcription_")
        self._emit_session(kind + "d")

    def _apply_config(self, config: SessionConfig) -> None:
        self._config, self._name = config, self._service.names.resolve(config.model)
        self._live.pause_s = _PAUSE_WITHIN_A_TURN_S if config.pause_ms is None else config.pause_ms / 1000
        self._turns.provisional = config.provisional

    async def _finish_stream(self) -> None:
        self._live.finish()
        await self._deliver()
        while self._turns.busy:
            await self._tick(_BUSY_TICK_S)

    async def _tick(self, wait_s: float) -> None:
        await asyncio.sleep(wait_s)
        await self._deliver()

    async def _deliver(self) -> None:
        self._turns.update(self._live.poll(), at_pauses=self._config.pause_ms is not None)
        await self._send()

    async def _send(self) -> None:
        events, self._outbox = self._outbox, []
        for event in events:
            await self._socket.send_text(json.dumps(event))

    def _emit(self, kind: str, **fields: Any) -> None:
        self._outbox.append({"type": kind, "event_id": new_id("event"), **fields})

    def _emit_session(self, kind: str) -> None:
        warnings = {"warnings": list(dict.fromkeys(self._warnings))} if self._warnings else {}
        self._warnings.clear()
        self._emit(kind, session={"id": self._id} | self._config.describe(self._turns.beta), **warnings)


def _parse(text: str | bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(event := from_json(text, allow_inf_nan=False, cache_strings=False), dict):
            return event
    raise ApiError(400, "invalid_json", "an event must be a JSON object")
