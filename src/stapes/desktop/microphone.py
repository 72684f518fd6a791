"""Recording from a device, as mono 16-bit PCM."""

import io
import os
import queue
import sys
import threading
import wave
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, Self

from stapes.desktop.devices import InputDevice, portaudio, server_sources
from stapes.errors import AudioError
from stapes.units import SAMPLE_RATE
from stapes.util.notices import notify

BLOCK_S = 0.03
_BUFFER_S = 600  # a model may be downloading meanwhile
_STALL_S = 5.0  # a Bluetooth headset takes some seconds to change its profile
_CHECK_EVERY_S = 1.0
_MUTE_S = 3.0
_PERMISSION = {
    "darwin": "or this program lacks the permission (System Settings, Privacy & Security, Microphone)",
    "win32": "or this program lacks the permission (Settings, Privacy, Microphone)",
}.get(sys.platform, "or this program lacks the permission")


class Microphone:
    """Records from the start of a `with` block until `stop`, whether or not anybody reads meanwhile."""

    def __init__(self, device: InputDevice) -> None:
        self.name, self._device, self._library = device.name, device, portaudio()
        # A sound server resamples for us. Hardware is asked only for what it surely has.
        native_rate = self._library.query_devices(device.number)["default_samplerate"]
        self.rate = SAMPLE_RATE if device.source else round(native_rate)
        self.has_signal = False
        """Whether any sample so far was other than zero."""
        self._blocks: queue.SimpleQueue[bytes | AudioError | None] = queue.SimpleQueue()
        self._stopped, self._closing = threading.Event(), threading.Lock()
        self._count = self._gaps = 0

    def __enter__(self) -> Self:
        try:
            with _pulse_source(self._device.source):
                self._stream = self._library.RawInputStream(
                    self.rate,
                    round(BLOCK_S * self.rate),
                    self._device.number,
                    1,
                    "int16",
                    callback=self._on_block,
                )
            self._stream.start()
        except self._library.PortAudioError as error:
            reason = str(error.args[0]).rpartition("Stream: ")[2]
            raise AudioError(
                f"{self.name}: cannot record ({reason}); it may be in use, {_PERMISSION}"
            ) from error
        threading.Thread(target=self._watch, name="stapes microphone", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        # Closing a device that has gone can hang.
        closing = threading.Thread(target=self._close, daemon=True)
        closing.start()
        closing.join(_STALL_S)

    @property
    def mute_notice(self) -> str:
        return f"{self.name}: has given only digital silence; it may be muted, {_PERMISSION}"

    def stop(self, error: AudioError | None = None) -> None:
        """Stop recording, from any thread. What was recorded can still be read."""
        if not self._stopped.is_set():
            self._stopped.set()
            self._blocks.put(error)

    def __iter__(self) -> Iterator[bytes]:
        """Yield the blocks up to `stop`. If the device fails, AudioError follows the last of them."""
        seconds, gaps = 0.0, 0
        while isinstance(block := self._next(), bytes):
            self.has_signal = self.has_signal or any(block)
            before, seconds = seconds, seconds + len(block) / 2 / self.rate
            if before < _MUTE_S <= seconds and not (self.has_signal or self._device.loopback):
                notify(self.mute_notice)
            if self._gaps and not gaps:
                gaps = self._gaps
                notify(f"{self.name}: some sound was lost, as this machine is busy")
            yield block
        if block is not None:
            raise block

    def _next(self) -> bytes | AudioError | None:
        while True:  # on Windows, Ctrl-C cannot interrupt a wait
            with suppress(queue.Empty):
                return self._blocks.get(timeout=_CHECK_EVERY_S)

    def _on_block(self, data: Any, frames: int, times: object, status: Any) -> None:
        self._count += 1
        full = self._blocks.qsize() >= _BUFFER_S / BLOCK_S
        self._gaps += full or status.input_overflow
        if not (full or self._stopped.is_set()):
            self._blocks.put(bytes(data))

    def _watch(self) -> None:
        count, idle_s = 0, 0.0  # counted in checks, so that a suspended machine is not a lost device
        while not self._stopped.wait(_CHECK_EVERY_S):
            count, idle_s = self._count, 0.0 if self._count > count else idle_s + _CHECK_EVERY_S
            # A sound server moves the stream of a lost source to some other one, without a word.
            sources = server_sources() if self._device.source else None
            gone = sources is not None and self._device.source not in sources
            if gone or idle_s >= _STALL_S or not self._is_active():
                self.stop(AudioError(f"{self.name}: the device was unplugged, or has stopped"))

    def _is_active(self) -> bool:
        with self._closing:
            return bool(self._stream.active)

    def _close(self) -> None:
        with self._closing:
            self._stream.close()


@contextmanager
def quiet_portaudio() -> Iterator[None]:
    """Discard what PortAudio prints on Linux when a device fails. Python keeps its standard error."""
    usual = sys.__stderr__
    if sys.platform != "linux" or usual is None or sys.stderr is not usual:
        yield
        return
    with os.fdopen(os.dup(2), "w", 1, usual.encoding, usual.errors) as ours, redirect_stderr(ours):
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(ours.fileno(), 2)


def as_wav(pcm: bytes, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()


@contextmanager
def _pulse_source(source: str | None) -> Iterator[None]:
    """Name the source in the environment, where the sound server's client reads it when it connects."""
    before = os.environ.get("PULSE_SOURCE")
    if source is not None:
        os.environ["PULSE_SOURCE"] = source
    try:
        yield
    finally:
        os.environ.pop("PULSE_SOURCE", None)
        if before is not None:
            os.environ["PULSE_SOURCE"] = before
