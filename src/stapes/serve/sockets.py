"""Opening the ports. That comes before a model is loaded, so that a refusal comes at once."""

import errno
import ipaddress
import os
import socket
from typing import Any, NamedTuple

from stapes.errors import OptionError, StapesError
from stapes.serve.keys import ApiKeys
from stapes.serve.settings import KEY_VARIABLE, Access


class BindAddress(NamedTuple):
    family: socket.AddressFamily
    sockaddr: tuple[Any, ...]
    """The address as a socket takes it, with the port second."""

    @property
    def public(self) -> bool:
        """Whether other machines could reach it."""
        return not ipaddress.ip_address(self.sockaddr[0]).is_loopback


def permitted_address(access: Access, keys: ApiKeys) -> BindAddress:
    """Return the address to listen on. Raises OptionError if strangers could then use the server."""
    try:
        found = socket.getaddrinfo(access.host.strip("[]"), access.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise OptionError(f"`host`: {access.host!r} is no address, and no name that has one") from None
    family, *_, sockaddr = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    address = BindAddress(family, sockaddr)
    if access.allow_anyone and keys:
        raise OptionError(f"`allow_anyone` contradicts the key in {access.api_key_file or KEY_VARIABLE}")
    if address.public and not access.allow_anyone:
        if not keys:
            raise OptionError(
                f"other machines can reach {access.host}, so it needs an API key: set {KEY_VARIABLE} or "
                "give `api_key_file`, or give `allow_anyone` to go without"
            )
        if access.wyoming is not None and not access.wyoming_from:
            raise OptionError(
                f"Wyoming has no keys, and other machines can reach {access.host}: "
                "give Home Assistant's address with `wyoming_from`"
            )
    return address


def listen(address: BindAddress, port: int, setting: str) -> socket.socket:
    host, _, *scope = address.sockaddr
    try:
        listener = socket.create_server(
            (host, port, *scope),
            family=address.family,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StapesError(f"port {port} of {host} is in use; choose another with `{setting}`") from None
        raise StapesError(
            f"cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}"
        ) from None
    # Connections inherit this. asyncio sets it only for its own sockets; without it responses wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(scheme: str, listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
