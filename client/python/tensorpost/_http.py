"""One HTTP/1.1 connection, which sends from the caller's buffers and receives into them.

The standard library's http.client takes longer to parse a reply's headers than the server takes
to answer a small request.
"""

import io
import select
import socket
from collections.abc import Iterator, Sequence
from typing import Any, cast

Bytes = bytes | memoryview  # a memoryview here is flat, and of bytes

LONGEST_LINE = 65536
MOST_HEADERS = 256
READ_AHEAD_BYTES = 16384
JOINED_BYTES = 65536  # below this a copy costs less than a system call and a packet


class Malformed(OSError):
    """What came is not an HTTP reply."""


def _cut_off() -> OSError:
    return ConnectionResetError("the connection closed before the whole reply had come")


def _read_line(reader: io.BufferedReader) -> bytes:
    line = reader.readline(LONGEST_LINE)
    if not line.endswith(b"\n"):
        raise Malformed("a line is too long") if len(line) == LONGEST_LINE else _cut_off()
    return line


def _read_headers(reader: io.BufferedReader) -> dict[bytes, bytes]:
    headers: dict[bytes, bytes] = {}
    for _ in range(MOST_HEADERS):
        name, colon, value = _read_line(reader).partition(b":")
        if not colon:
            return headers
        headers[name.lower()] = value.strip()
    raise Malformed("the reply has too many headers")


def read_size(text: bytes, base: int = 10) -> int:
    try:
        if (size := int(text, base)) >= 0:
            return size
    except ValueError:
        pass
    raise Malformed(f"{text[:40]!r} is not a size")


class _Chunks(io.RawIOBase):
    """A chunked body. It never waits for more than is asked, so events arrive as they are sent."""

    def __init__(self, reader: io.BufferedReader) -> None:
        self._reader = reader
        self._left: int | None = None  # of the current chunk
        self.has_ended = False

    def readable(self) -> bool:
        return True

    def _open_chunk(self) -> None:
        if self._left is not None:
            _read_line(self._reader)
        self._left = read_size(_read_line(self._reader).partition(b";")[0], 16)
        if self._left == 0:
            _read_headers(self._reader)
            self.has_ended = True

    def readinto(self, buffer: Any) -> int:
        if not self._left and not self.has_ended:
            self._open_chunk()
        if not self._left:
            return 0
        count = self._reader.readinto(memoryview(buffer)[: self._left])
        if count == 0:
            raise _cut_off()
        self._left -= count
        return count


class Response:
    """A reply whose head has been read. Header names are in lower case."""

    def __init__(self, reader: io.BufferedReader) -> None:
        self.status = 100
        while self.status < 200:
            line = _read_line(reader)
            if not line.startswith(b"HTTP/1.") or not line[9:12].isdigit():
                raise Malformed(f"the reply begins {line[:40]!r}, which is not HTTP")
            self.status = int(line[9:12])
            self.headers = _read_headers(reader)
        self._closes = line[7:8] == b"0" or b"close" in self.headers.get(b"connection", b"").lower()
        self._reader = reader
        self._chunks: _Chunks | None = None
        self._left: int | None = None
        if b"chunked" in self.headers.get(b"transfer-encoding", b"").lower():
            self._chunks = _Chunks(reader)
            self._reader = io.BufferedReader(self._chunks)
        elif b"content-length" in self.headers:
            self._left = read_size(self.headers[b"content-length"])

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def _take(self, size: int) -> None:
        if self._left is not None:
            if size > self._left:
                raise Malformed("the reply is shorter than it describes itself")
            self._left -= size

    def read(self, size: int | None = None) -> bytes:
        """Exactly `size` bytes, or else all that is left."""
        size = self._left if size is None else size
        if size is None:
            return self._reader.read()
        self._take(size)
        data = self._reader.read(size)
        if len(data) < size:
            raise _cut_off()
        return data

    def fill(self, buffer: memoryview) -> None:
        self._take(len(buffer))
        if self._reader.readinto(buffer) < len(buffer):
            raise _cut_off()

    def lines(self) -> Iterator[bytes]:
        yield from self._reader if self._left is None else self.read().splitlines(keepends=True)

    def finish(self) -> bool:
        """Whether the connection can carry another request."""
        if self._closes:
            return False
        if self._chunks:
            return not self._reader.read(1)
        return self._left == 0


class Connection:
    """For one thread at a time."""

    def __init__(self, channel: socket.socket) -> None:
        self._socket = channel
        self._reader = cast(io.BufferedReader, channel.makefile("rb", READ_AHEAD_BYTES))
        self._is_whole = True  # all of the last request was sent

    def is_stale(self) -> bool:
        """An idle connection has something to read only once the other side has closed it."""
        if not hasattr(select, "poll"):  # Windows; elsewhere select() fails from 1,024 files on
            return bool(select.select([self._socket], [], [], 0)[0])
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        return bool(poller.poll(0))

    def _send(self, parts: Sequence[Bytes]) -> None:
        waiting = bytearray()
        for part in parts:
            if len(part) < JOINED_BYTES:
                waiting += part
                continue
            if waiting:
                self._socket.sendall(waiting)
                waiting.clear()
            self._socket.sendall(part)
        if waiting:
            self._socket.sendall(waiting)

    def exchange(self, parts: Sequence[Bytes]) -> Response:
        try:
            self._send(parts)
        except TimeoutError:
            raise
        except OSError:  # a server that refuses a request by its head answers, and hangs up
            self._is_whole = False
        return Response(self._reader)

    def finish(self, response: Response) -> bool:
        """Whether the connection can carry another request."""
        try:
            return self._is_whole and response.finish()
        except OSError:
            return False

    def close(self) -> None:
        """Sends nothing, so a forked child can close what it inherited."""
        self._reader.close()
        self._socket.close()

    def __del__(self) -> None:
        self.close()
