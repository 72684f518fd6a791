"""Finding a source of sound by its name."""

import os
import re
import subprocess
import sys
from typing import Any, NamedTuple

from stapes.errors import AudioError, missing_extra

SYSTEM = "system"
"""The name for whatever the computer plays."""
_BRIDGE = "pulse"  # ALSA's device that leads to PulseAudio, or to PipeWire
_LOOPBACK = re.compile(r"loopback|stereo mix|what u hear|blackhole|soundflower|monitor of", re.IGNORECASE)
_LOOPBACK_ADVICE = {
    "darwin": "install BlackHole, and play through it",
    "win32": "enable Stereo Mix in the sound settings, or install a loopback device",
}
_SERVER_TIMEOUT_S = 5


class InputDevice(NamedTuple):
    name: str
    number: int
    """PortAudio's index for it."""
    source: str | None = None
    """The sound server's own name for it."""
    default: bool = False
    loopback: bool = False


def portaudio() -> Any:
    try:
        import sounddevice
    except ImportError as error:
        raise missing_extra("the microphone", "live", error) from error
    except OSError as error:
        raise AudioError("the microphone needs the PortAudio library: apt install libportaudio2") from error
    return sounddevice


def list_devices() -> list[InputDevice]:
    """Return the sound server's sources if one runs, as it holds the hardware, or else PortAudio's."""
    library = portaudio()
    inputs = [one for one in library.query_devices() if one["max_input_channels"] > 0]
    bridge = next((one["index"] for one in inputs if one["name"] == _BRIDGE), None)
    if bridge is not None and (sources := server_sources()) is not None:
        default = os.environ.get("PULSE_SOURCE") or _server_default("Source")
        return [
            InputDevice(name, bridge, source, source == default, source.endswith(".monitor"))
            for source, name in sources.items()
        ]
    default = library.default.device[0]
    if sys.platform == "win32" and default >= 0:  # it lists each device under four interfaces
        inputs = [one for one in inputs if one["hostapi"] == library.query_devices(default)["hostapi"]]
    return [
        InputDevice(
            one["name"], one["index"], None, one["index"] == default, bool(_LOOPBACK.search(one["name"]))
        )
        for one in inputs
    ]


def find_device(name: str | None) -> InputDevice:
    """Return the device whose name is or contains `name`, the default for None, or `SYSTEM`'s loopback."""
    devices = list_devices()
    if not devices:
        raise AudioError("no microphone was found")
    if name is None:
        if (default := next((one for one in devices if one.default), None)) is None:
            raise AudioError(f"no microphone is the default; choose one with `microphone`: {_names(devices)}")
        return default
    wanted = name.strip().casefold()
    if wanted == SYSTEM:
        return _loopback(devices)
    exact = [one for one in devices if wanted in (one.name.casefold(), (one.source or "").casefold())]
    found = exact[:1] or [one for one in devices if wanted in f"{one.name}\n{one.source or ''}".casefold()]
    # A headset's name is also in that of the monitor of its earphones.
    found = [one for one in found if not one.loopback] or found
    if not found:
        raise AudioError(f"no microphone is named {name!r}; there are {_names(devices)}")
    if len(found) > 1:
        raise AudioError(f"several microphones are named {name!r}: {_names(found)}")
    return found[0]


def server_sources() -> dict[str, str] | None:
    """Return each source's description by its name, or None if no sound server answers."""
    listing = _ask_server("list", "sources")
    return (
        None if listing is None else dict(re.findall(r"^\tName: (.*)\n\tDescription: (.*)$", listing, re.M))
    )


def _loopback(devices: list[InputDevice]) -> InputDevice:
    if not (loopbacks := [one for one in devices if one.loopback]):
        advice = _LOOPBACK_ADVICE.get(sys.platform, "that needs pactl, and ALSA's pulse plugin")
        raise AudioError(f"the system's audio cannot be recorded: {advice}")
    playing = f"{_server_default('Sink')}.monitor" if loopbacks[0].source else None
    return next((one for one in loopbacks if one.source == playing), loopbacks[0])


def _server_default(kind: str) -> str | None:
    found = re.search(rf"^Default {kind}: (.*)$", _ask_server("info") or "", re.M)
    return found[1] if found else None


def _ask_server(*question: str) -> str | None:
    try:
        return subprocess.run(
            ["pactl", *question],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"LC_ALL": "C.UTF-8", "LANGUAGE": "C"},
            timeout=_SERVER_TIMEOUT_S,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def _names(devices: list[InputDevice]) -> str:
    return ", ".join(repr(one.name) for one in devices)
