"""What the operator decides. The command builds its flags from these fields."""

import ipaddress
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from stapes.errors import OptionError
from stapes.options import about, check_number

KEY_VARIABLE = "STAPES_API_KEY"
_LAST_PORT = 65535
_ORIGIN = r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+"


@dataclass(frozen=True, kw_only=True)
class Access:
    """Where the server listens, and whom it answers."""

    host: str = field(
        default="127.0.0.1", metadata=about("the address to listen on; 0.0.0.0 is all of them", "ADDRESS")
    )
    port: int = field(default=8000, metadata=about("the port to listen on; 0 takes a free one", "N"))
    api_key_file: Path | None = field(
        default=None, metadata=about(f"keys that clients may use, one a line; or set {KEY_VARIABLE}", "FILE")
    )
    allow_anyone: bool = field(
        default=False, metadata=about("answer other machines without a key, on a network that you trust")
    )
    allow_origin: Sequence[str] = field(
        default=(), metadata=about("sites whose pages may call the server, or *", "URL[,URL...]")
    )
    allow_host: Sequence[str] = field(
        default=(), metadata=about("further names that a server without a key answers to", "NAME[,NAME...]")
    )
    tls_cert: Path | None = field(default=None, metadata=about("serve HTTPS with this certificate", "FILE"))
    tls_key: Path | None = field(
        default=None, metadata=about("its private key, unless that is in the same file", "FILE")
    )
    wyoming: int | None = field(
        default=None, metadata=about("also answer Home Assistant on this port, usually 10300", "PORT")
    )
    wyoming_from: Sequence[str] = field(
        default=(), metadata=about("the addresses or networks that may use that port", "IP[,IP/BITS...]")
    )

    def __post_init__(self) -> None:
        if not self.host.strip():
            raise OptionError("`host` is empty; 0.0.0.0 listens on every address")
        for name, port in (("port", self.port), ("wyoming", self.wyoming)):
            if port is not None and not 0 <= port <= _LAST_PORT:
                raise OptionError(f"`{name}` must be a port from 0 to {_LAST_PORT}, not {port}")
        if self.wyoming and self.wyoming == self.port:
            raise OptionError(f"`wyoming` needs a port of its own, and `port` is {self.port} too")
        if self.wyoming_from and self.wyoming is None:
            raise OptionError("`wyoming_from` has no effect without `wyoming` PORT")
        if self.tls_key and not self.tls_cert:
            raise OptionError("`tls_key` has no effect without `tls_cert`")
        for origin in self.origins:
            if not re.fullmatch(_ORIGIN, origin):
                raise OptionError(f"`allow_origin` takes sites such as https://example.org, not {origin!r}")
        for name in self.allow_host:
            if not re.fullmatch(r"[\w.-]+", name.strip()):
                raise OptionError(f"`allow_host` takes names such as stt.example.org, not {name!r}")
        try:
            _ = self.wyoming_networks
        except ValueError as error:
            raise OptionError(f"`wyoming_from`: {error}") from None

    @property
    def origins(self) -> list[str]:
        """Return the allowed origins as a browser writes them."""
        return [origin.strip().lower().rstrip("/") for origin in self.allow_origin]

    @property
    def wyoming_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(text.strip(), strict=False) for text in self.wyoming_from]


@dataclass(frozen=True, kw_only=True)
class ServerLimits:
    """How much clients may ask for."""

    max_upload: float = field(default=2000.0, metadata=about("megabytes in one request", "MB"))
    max_duration: float = field(
        default=12 * 3600.0, metadata=about("the length of one recording (default: 12:00:00)", "TIME")
    )
    max_queue: int = field(default=64, metadata=about("requests and jobs under way at once", "N"))
    max_jobs: int = field(default=1000, metadata=about("jobs that are kept for one key, ended or not", "N"))
    keep_results: float = field(
        default=24 * 3600.0,
        metadata=about("how long a job is kept once it has ended (default: 24:00:00)", "TIME"),
    )
    max_live: int = field(default=16, metadata=about("live connections at once", "N"))
    client_timeout: float = field(
        default=60.0, metadata=about("how long a client may stall while it sends or receives", "TIME")
    )

    def __post_init__(self) -> None:
        for name in (one.name for one in fields(self)):
            if not 0 < (value := getattr(self, name)) < math.inf:
                raise OptionError(f"`{name}` must be a number above 0, not {value:g}")

    @property
    def upload_bytes(self) -> int:
        return round(self.max_upload * 1e6)


@dataclass(frozen=True, kw_only=True)
class Speakers:
    """How requests may have the speakers on one track told apart. Any of these fetches the networks."""

    diarize: bool = field(
        default=False, metadata=about("let requests ask for it, and fetch its networks now")
    )
    voices: str | None = field(
        default=None, metadata=about("name those who match a sample in this folder, for every client", "DIR")
    )
    speaker_model: str | None = field(
        default=None, metadata=about("a CAM++ network for voices, as .pt or ONNX", "PATH")
    )


@dataclass(frozen=True, kw_only=True)
class Hosting:
    """What the server keeps, and under which names."""

    alias: Sequence[str] = field(
        default=(), metadata=about("further names for the models that are served", "NAME=MODEL[,...]")
    )
    unload_after: float | None = field(
        default=None, metadata=about("free a model that has been idle this long (default: never)", "TIME")
    )
    job_dir: str | None = field(
        default=None, metadata=about("keep jobs in this folder, so that they outlive a restart", "DIR")
    )

    def __post_init__(self) -> None:
        if self.unload_after is not None:
            check_number("`unload_after`", self.unload_after, 0)
        if self.job_dir == "":
            raise OptionError("`job_dir` is empty")
        _ = self.aliases

    @property
    def aliases(self) -> dict[str, str]:
        """Return the model that each further name stands for."""
        aliases: dict[str, str] = {}
        for text in self.alias:
            name, _, model = map(str.strip, text.partition("="))
            if not (name and model):
                raise OptionError(f"`alias` takes NAME=MODEL, such as large-v3=small, not {text!r}")
            if aliases.setdefault(name, model) != model:
                raise OptionError(f"`alias` gives the name {name} to both {aliases[name]} and {model}")
        return aliases
