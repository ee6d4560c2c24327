"""The floor of a transfer: reads each body into one buffer, and sends it back."""

import re
import socket

MOST_BYTES = 256 << 20


def echo(connection: socket.socket, buffer: memoryview) -> None:
    while head := connection.recv(1024, socket.MSG_PEEK):
        found = re.match(rb"(?s).*?Content-Length: (\d+)\r\n\r\n", head)
        if not found:
            return
        connection.recv(found.end())
        body = buffer[: int(found[1])]
        connection.recv_into(body, len(body), socket.MSG_WAITALL)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
        connection.sendall(body)


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    buffer = memoryview(bytearray(MOST_BYTES))
    while True:
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            echo(connection, buffer)


if __name__ == "__main__":
    main()
