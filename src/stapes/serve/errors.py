"""Errors as OpenAI's clients expect them."""

import logging
import traceback
from http import HTTPStatus
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from stapes.errors import AudioError, CancelledError, OptionError

CLIENT_LEFT = 499
"""nginx's status for a request that was abandoned. Only the metrics ever see it."""

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_MAX_MESSAGE = 1000  # characters; a message may quote what the client sent
_RETRY_AFTER_S = 1

log = logging.getLogger("stapes.serve")


class ApiError(Exception):
    """An error for a client, with its HTTP status. `param` names the field at fault."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message[:_MAX_MESSAGE].encode(errors="backslashreplace").decode())
        self.status, self.code, self.param = status, code, param

    @classmethod
    def invalid(cls, param: str | None, message: str) -> "ApiError":
        return cls(400, "invalid_value", message, param)

    @classmethod
    def shutting_down(cls) -> "ApiError":
        return cls(503, "shutting_down", "the server is shutting down")

    @classmethod
    def cancelled(cls) -> "ApiError":
        return cls(CLIENT_LEFT, "cancelled", "the client has left")

    @classmethod
    def of(cls, error: BaseException) -> "ApiError":
        """Convert any exception to what its client is told. One that is our own fault is also logged."""
        match error:
            case ApiError():
                return error
            case OptionError():
                return cls.invalid(None, str(error))
            case AudioError():
                return cls(400, "invalid_audio", str(error), "file")
            case CancelledError() | ClientDisconnect():
                return cls.cancelled()
            case HTTPException():
                return cls(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
        # Without its message, which could quote a transcript.
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        log.error("a request failed with %s at %s", type(error).__name__, places)
        return cls(500, "server_error", f"the server failed with {type(error).__name__}")

    def fields(self) -> dict[str, str | None]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code}

    def response(self) -> JSONResponse:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        if self.status in (429, 503):
            headers["Retry-After"] = str(_RETRY_AFTER_S)
        return JSONResponse({"error": self.fields()}, self.status, headers)
