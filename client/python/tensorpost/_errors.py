"""An exception for each of the server's error codes, and for what goes wrong on the way there."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar


class Error(Exception):
    """The base of all that a request can raise. `field` is a path into the request, if one is
    at fault, and `request_id` finds the request in the server's log."""

    usual_status: ClassVar[int | None] = None
    code = "unknown"
    status: int | None = None
    field: str | None = None
    request_id: str | None = None
    retry_after: float | None = None

    def __str__(self) -> str:
        message = super().__str__()
        return f"{message} (in {self.field})" if self.field else message


class InvalidArgument(Error, ValueError):
    """The request is wrong."""

    code, usual_status = "invalid_argument", 400


class Unsupported(Error):
    """The request is valid, but this server cannot run it."""

    code = "unsupported"


class Unauthenticated(Error):
    """The key is missing or wrong."""

    code, usual_status = "unauthenticated", 401


class Forbidden(Error):
    """The request is not allowed."""

    code, usual_status = "forbidden", 403


class NotFound(Error, LookupError):
    """There is no such op, tensor, model or job."""

    code, usual_status = "not_found", 404


class MethodNotAllowed(Error):
    """The route does not take that method."""

    code, usual_status = "method_not_allowed", 405


class Conflict(Error):
    """The request cannot be reconciled with what is stored."""

    code, usual_status = "conflict", 409


class TooLarge(Error):
    """The request is past one of the server's limits."""

    code, usual_status = "too_large", 413


class Busy(Error):
    """The queue was full at every try. Nothing was done."""

    code, usual_status = "busy", 429


class Internal(Error):
    """A fault of the server or of its device."""

    code, usual_status = "internal", 500


class Unavailable(Error):
    """The server is stopping, or its device is broken."""

    code, usual_status = "unavailable", 503


class DeadlineExceeded(Error):
    """The request's `timeout_ms` passed."""

    code, usual_status = "deadline_exceeded", 504


class OutOfMemory(Error):
    """The server ran out of memory or of disk."""

    code, usual_status = "out_of_memory", 507


class Cancelled(Error):
    """The job was cancelled."""

    code = "cancelled"


class ConnectionFailed(Error, ConnectionError):
    """No whole reply came. If the request was sent, it may have run."""

    code = "connection_failed"


class Timeout(Error, TimeoutError):
    """The client gave up waiting."""

    code = "timeout"


class RunWarning(UserWarning):
    """A call may not mean what it would in NumPy or PyTorch, as a report's `warnings` tell."""


def warn(message: str) -> None:
    """Blames the nearest code outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RunWarning, stacklevel=level)


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_BY_STATUS = {kind.usual_status: kind for kind in Error.__subclasses__() if kind.usual_status}
_BY_STATUS[502] = ConnectionFailed  # a proxy lost the server


def error_from(body: Mapping[str, Any], status: int | None) -> Error:
    """A code from a newer server, or a proxy's reply with none, goes by its status."""
    code = str(body.get("code", ""))
    kind = _BY_CODE.get(code) or _BY_STATUS.get(status or 0, Error)
    error = kind(body["error"])
    error.code = code or kind.code
    error.status = status or kind.usual_status
    error.field = body.get("field")
    return error
