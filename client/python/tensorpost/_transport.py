"""Carries requests to one address: kept connections, TLS, the key, and retries.

It takes no lock, so a fork cannot leave one held. A list's `pop` and `append` are atomic.
"""

import json
import os
import random
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ._errors import ConnectionFailed, Error, Timeout, error_from
from ._http import Bytes, Connection, Malformed, Response, read_size
from ._version import __version__

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
MOST_IDLE = 256
FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 10.0


@dataclass(slots=True)
class Message:
    method: str
    path: str
    body: Sequence[Bytes] = ()
    headers: str = ""  # whole lines
    replica: str | None = None
    can_repeat: bool = True  # doing it twice is the same as doing it once
    retries: int | None = None  # in place of the transport's


def read_json(response: Response) -> Any:
    """The reply's JSON, and not the raw bytes that may follow it."""
    size = response.headers.get(b"inference-header-content-length")
    text = response.read(None if size is None else read_size(size))
    try:
        return json.loads(text.decode())
    except ValueError:
        raise Malformed(f"the reply begins {text[:40]!r}, which is not JSON") from None


def replica_of(response: Response) -> str | None:
    return response.header(b"tensorpost-replica")


def _refusal(response: Response) -> tuple[Error, bool]:
    """Also says whether nothing was done. A proxy may answer 503 for a server that died mid-run."""
    text = response.read()
    body: Any = None
    with suppress(ValueError):
        body = json.loads(text)
    if not isinstance(body, dict) or not isinstance(body.get("error"), str):
        words = " ".join(text[:300].decode(errors="replace").split())
        body = {"error": f"HTTP {response.status}, and not from tensorpost: {words}"}
    error = error_from(body, response.status)
    error.request_id = response.header(b"x-request-id")
    wait = response.header(b"retry-after") or ""
    error.retry_after = float(wait) if wait.isdecimal() else None
    is_ours = body.get("code") == "unavailable" or replica_of(response)
    return error, response.status == 429 or (response.status == 503 and bool(is_ours))


def _header(name: str, value: str) -> str:
    """The message leaves the value out, since it may be a key."""
    if not (value.isascii() and value.isprintable()):
        raise ValueError(f"the value for the header {name} must be printable ASCII, on one line")
    return f"{name}: {value}\r\n"


class Transport:
    """Threads may share one, and a forked child opens connections of its own."""

    def __init__(
        self,
        url: str | None,
        api_key: str | None,
        ca_file: str | None,
        timeout: float | None,
        connect_timeout: float,
        retries: int,
    ) -> None:
        self._idle: list[Connection] = []
        self._pid = os.getpid()
        url = (url or os.environ.get("TENSORPOST_URL") or DEFAULT_URL).strip()
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._given = (self.url, api_key, ca_file, timeout, connect_timeout, retries)
        self._timeout, self._connect_timeout, self._retries = timeout, connect_timeout, retries
        parts = urlsplit(self.url)
        if "@" in parts.netloc:
            raise ValueError("the URL cannot hold a user or a password; pass api_key")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
            raise ValueError(f"{url!r} is not an address like {DEFAULT_URL}")
        if retries < 0:
            raise ValueError(f"retries is {retries}, but cannot be negative")
        self._host = parts.hostname
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._prefix = quote(parts.path, "/%")
        self._tls = self._tls_context(ca_file) if parts.scheme == "https" else None
        host = parts.netloc if parts.netloc.isascii() else parts.netloc.encode("idna").decode()
        self._headers = _header("Host", host) + f"User-Agent: tensorpost-python/{__version__}\r\n"
        key = os.environ.get("TENSORPOST_API_KEY", "") if api_key is None else api_key
        if key.strip():
            self._headers += _header("Authorization", f"Bearer {key.strip()}")

    def __reduce__(self) -> tuple[Any, ...]:
        """A key from the environment stays out of a pickle."""
        return Transport, self._given

    @staticmethod
    def _tls_context(ca_file: str | None) -> ssl.SSLContext:
        ca_file = ca_file or os.environ.get("TENSORPOST_CA_FILE") or None
        try:
            return ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise ValueError(f"cannot read PEM certificates from {ca_file}: {error}") from error

    def _connect(self) -> Connection:
        channel = socket.create_connection((self._host, self._port), self._connect_timeout)
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self._tls:
            channel = self._tls.wrap_socket(channel, server_hostname=self._host)
        channel.settimeout(self._timeout)
        return Connection(channel)

    def _lease(self) -> Connection:
        if self._pid != os.getpid():
            self._idle = []  # the parent goes on using those
            self._pid = os.getpid()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._connect()
            if not connection.is_stale():
                return connection
            connection.close()

    def release(self, connection: Connection, response: Response) -> None:
        if connection.finish(response) and len(self._idle) < MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _wire(self, message: Message) -> list[Bytes]:
        head = f"{message.method} {self._prefix}{message.path} HTTP/1.1\r\n"
        head += self._headers + message.headers
        if message.replica:
            head += _header("Tensorpost-Replica", message.replica)
        if message.method in ("POST", "PUT"):
            head += f"Content-Length: {sum(map(len, message.body))}\r\n"
        return [f"{head}\r\n".encode(), *message.body]

    def _failure(self, cause: OSError, was_sent: bool) -> Error:
        error: Error
        if not was_sent:
            error = ConnectionFailed(f"cannot reach {self.url}: {cause}{_advice(cause)}")
        elif isinstance(cause, TimeoutError) and self._timeout is not None:
            error = Timeout(f"{self.url} was silent for {self._timeout:g} s")
        else:
            error = ConnectionFailed(f"no whole reply came from {self.url}: {cause}")
        error.__cause__ = cause
        return error

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """For reading from a response that `open` returned."""
        try:
            yield
        except OSError as cause:
            raise self._failure(cause, was_sent=True) from cause

    def _persist(self, message: Message, accept: Callable[[Connection, Response], T]) -> T:
        """Tries until `accept` has taken a successful response, and with it the connection."""
        wire = self._wire(message)
        retries = self._retries if message.retries is None else message.retries
        attempt = 0
        while True:
            connection = None
            try:
                connection = self._lease()
                response = connection.exchange(wire)
                if response.status < 300:
                    return accept(connection, response)
                error, did_nothing = _refusal(response)
                self.release(connection, response)
                is_safe = did_nothing or (error.status in (502, 503) and message.can_repeat)
            except BaseException as cause:
                if connection:
                    connection.close()  # which makes the server drop the work
                if not isinstance(cause, OSError):
                    raise
                error = self._failure(cause, was_sent=connection is not None)
                is_safe = _may_pass(cause, error) and (connection is None or message.can_repeat)
            if not is_safe or attempt >= retries:
                raise error
            time.sleep(_pause(attempt, error.retry_after))
            attempt += 1

    def call(self, message: Message, read: Callable[[Response], T]) -> T:
        def accept(connection: Connection, response: Response) -> T:
            value = read(response)
            self.release(connection, response)
            return value

        return self._persist(message, accept)

    def open(self, message: Message) -> tuple[Connection, Response]:
        """The caller reads the body, and then releases or closes the connection."""
        return self._persist(message, lambda connection, response: (connection, response))

    def get(self, path: str, retries: int | None = None) -> Any:
        return self.call(Message("GET", path, retries=retries), read_json)


def _may_pass(cause: OSError, error: Error) -> bool:
    if isinstance(cause, ssl.SSLError):
        return isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError)
    if isinstance(cause, socket.gaierror):
        return cause.errno == socket.EAI_AGAIN
    return not isinstance(cause, Malformed) and not isinstance(error, Timeout)


def _advice(cause: OSError) -> str:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return "; give its authority's certificate as ca_file or TENSORPOST_CA_FILE"
    if isinstance(cause, ssl.SSLError):
        return "; if the server has no TLS, use http://"
    if isinstance(cause, ConnectionRefusedError):
        return "; start tensorpostd, or set TENSORPOST_URL"
    return ""


_jitter = random.SystemRandom()  # seeded and forked processes must not all pause alike


def _pause(attempt: int, asked_s: float | None) -> float:
    backoff = FIRST_PAUSE_S * 2.0 ** min(attempt, 16) * _jitter.uniform(0.5, 1)
    return min((asked_s or 0) + backoff, LONGEST_PAUSE_S)
