"""What every HTTP request and WebSocket passes: the checks of who asks, and the handling of errors."""

import base64
import ipaddress
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stapes.serve.errors import ApiError
from stapes.serve.keys import ApiKeys
from stapes.serve.service import RequestRecord, Service
from stapes.serve.settings import Access

REQUEST_ID_HEADER = "X-Request-Id"

# A browser cannot set a WebSocket's headers, so OpenAI has it offer the key as a subprotocol.
_KEY_PROTOCOL = "openai-insecure-api-key."
_THIS_MACHINE = re.compile(r"(.+\.)?localhost|host\.(docker|containers)\.internal")
_THIS_NETWORK = re.compile(r"[^.]+|.+\.(local|internal|home\.arpa)")  # names that no public DNS gives out
_CLIENT_HEADERS = ("x-forwarded-for", "x-real-ip", "cf-connecting-ip")
_FORWARDED_FOR = re.compile(r"\bfor=([^;,]*)", re.IGNORECASE)  # RFC 7239
_LOOPBACK = re.compile(r"(::ffff:)?127(\.\d+){3}(:\d+)?|::1|\[(::1|::ffff:127(\.\d+){3})\](:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessPolicy:
    """Checks a request's host name, origin and API key. `open_paths` need no key."""

    def __init__(self, access: Access, keys: ApiKeys, public: bool, open_paths: Collection[str]) -> None:
        self._keys, self._public, self._open_paths = keys, public, open_paths
        self._origins = access.origins
        self._only_this_machine = not keys and not access.allow_anyone
        self._hosts = {name.strip().lower().rstrip(".") for name in (access.host, *access.allow_host)}

    def check(self, scope: Scope) -> str | None:
        """Raise ApiError, or return the digest of the request's key if it needs one."""
        headers = Headers(scope=scope)
        if self._only_this_machine and scope["path"] not in self._open_paths and _is_passed_on(headers):
            message = "a server behind a proxy needs an API key, or --allow-anyone if the proxy guards it"
            raise ApiError(403, "proxy_not_allowed", message)
        # A site can point its own name at this machine, and is then the same origin. It cannot know a key.
        if not self._keys and not self._allows_host(host := _host_name(headers.get("host", "localhost"))):
            message = f"this server does not answer to the name {host!r:.100}; --allow-host would let it"
            raise ApiError(403, "host_not_allowed", message)
        if (origin := headers.get("origin")) is not None and not self._allows_origin(origin.lower(), headers):
            message = f"pages of {origin!r:.100} may not call this server; --allow-origin would let them"
            raise ApiError(403, "origin_not_allowed", message)
        if not self._keys or scope["path"] in self._open_paths:
            return None
        offered = list(_offered_keys(scope, headers))
        if (owner := next(filter(None, map(self._keys.owner, offered)), None)) is None:
            advice = "the API key is wrong" if offered else "send an API key: Authorization: Bearer KEY"
            raise ApiError(401, "invalid_api_key", advice)
        return owner

    def still_admits(self, owner: str | None) -> bool:
        return owner is None or self._keys.knows(owner)

    def _allows_host(self, host: str) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(host) is not None
        nearby = self._public and _THIS_NETWORK.fullmatch(host)
        return host in self._hosts or bool(nearby or _THIS_MACHINE.fullmatch(host))

    def _allows_origin(self, origin: str, headers: Headers) -> bool:
        return (
            origin.partition("://")[2] == headers.get("host", "localhost").lower()
            # The browser's own word, which still holds behind a proxy that rewrites Host.
            or headers.get("sec-fetch-site") == "same-origin"
            or origin in self._origins
            or "*" in self._origins
        )


class RequestMiddleware:
    """Applies the access policy, adds headers, gives errors OpenAI's form, and keeps the log and metrics."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy, service: Service) -> None:
        self._app, self._policy, self._service = app, policy, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state, record, status = scope["state"], RequestRecord(), 0
        headers = _HEADERS | {REQUEST_ID_HEADER: record.id}

        async def send_on(message: Message) -> None:
            nonlocal status
            if message["type"].endswith("http.response.start"):
                status = message["status"]
                MutableHeaders(scope=message).update(headers)
            elif message["type"] == "websocket.accept":
                status = 101
                MutableHeaders(scope=message)[REQUEST_ID_HEADER] = record.id
            elif message["type"] == "websocket.close":
                status = status or 403
            await send(message)

        try:
            owner = self._policy.check(scope)
            state.update(record=record, owner=owner, has_valid_key=partial(self._policy.still_admits, owner))
            await self._app(scope, receive, send_on)
        except Exception as error:
            api_error = ApiError.of(error)
            if not status:
                with suppress(OSError):  # a WebSocket's client has left
                    await api_error.response()(scope, receive, send_on)
        route = getattr(scope.get("route"), "path", "other")  # the pattern, never the client's own path
        self._service.record(route, state.get("outcome", status), record)


def _is_passed_on(headers: Headers) -> bool:
    """Return whether a proxy or a tunnel says that the request came from another machine."""
    clients = [one for name in _CLIENT_HEADERS for line in headers.getlist(name) for one in line.split(",")]
    clients += _FORWARDED_FOR.findall(",".join(headers.getlist("forwarded")))
    return not all(_LOOPBACK.fullmatch(client.strip(' "')) for client in clients)


def _host_name(header: str) -> str:
    return re.sub(r":\d*$", "", header).strip("[]").lower().rstrip(".")


def _offered_keys(scope: Scope, headers: Headers) -> Iterator[str]:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield key.strip()
    elif scheme.lower() == "basic":  # for a client that takes only a URL: http://any:KEY@host
        with suppress(ValueError):
            user, _, password = base64.b64decode(key.strip(), validate=True).decode().partition(":")
            yield password or user
    protocols = (name for name in scope.get("subprotocols", ()) if name.startswith(_KEY_PROTOCOL))
    if protocol := next(protocols, None):  # only one, or a request could try thousands
        yield unquote(protocol.removeprefix(_KEY_PROTOCOL))
