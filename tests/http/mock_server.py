"""Stands in for a server that misbehaves, for tests of the clients."""

import contextlib
import http.server
import threading


@contextlib.contextmanager
def serving(handler, tls=None):
    """Yields the URL of a server with this BaseHTTPRequestHandler. `tls` is an SSLContext."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as mock:
        if tls:
            mock.socket = tls.wrap_socket(mock.socket, server_side=True)
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{mock.server_port}"
        finally:
            mock.shutdown()
