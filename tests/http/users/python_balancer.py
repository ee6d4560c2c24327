"""A balancer for the Python package's tests. It routes by Tensorpost-Replica, and can misbehave."""

import itertools
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPLICA = "Tensorpost-Replica"
FORWARDED = ("inference-header-content-length", "prefer", "content-type", REPLICA.lower())


@dataclass
class Seen:
    method: str
    path: str
    replica: str | None
    peer_port: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def forward(self, body):
        """Returns the reply, as it goes on the wire."""
        balancer = self.server
        replica = balancer.replicas.get(self.headers[REPLICA]) or next(balancer.turns)
        headers = {k: v for k, v in self.headers.items() if k.lower() in FORWARDED}
        path = self.path.removeprefix(balancer.prefix)
        reply = replica.request(self.command, path, body or None, headers)
        kept = {k: v for k, v in reply.headers.items() if k.lower() in FORWARDED}
        return wire(reply.status, reply.body, kept)

    def serve(self):
        balancer = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        seen = Seen(self.command, self.path, self.headers[REPLICA], self.client_address[1])
        balancer.seen.append(seen)
        if not balancer.faults:
            self.wfile.write(self.forward(body))
            return
        self.wfile.write(balancer.faults.popleft()(lambda: self.forward(body)))
        self.close_connection = True

    do_GET = do_POST = do_PUT = do_DELETE = serve


def wire(status, body, headers=None):
    fields = {"Content-Length": len(body)} | (headers or {})
    lines = [f"HTTP/1.1 {status} -", *(f"{k}: {v}" for k, v in fields.items() if v is not None)]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Balancer(ThreadingHTTPServer):
    """Each of `faults` serves one request, and then hangs up: it is given a function that forwards
    the request, and returns the bytes to send."""

    def __init__(self, replicas, prefix=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replicas, self.prefix = replicas, prefix
        self.turns = itertools.cycle(replicas.values())
        self.faults, self.seen = deque(), []
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
