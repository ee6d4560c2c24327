"""Runs the tensorpost command as a user would, always against a server that the test names."""

import contextlib
import fcntl
import http.server
import json
import os
import pty
import select
import struct
import subprocess
import termios
from pathlib import Path

from service import PATIENCE_S, PROGRAM, environment

COMMAND = Path(PROGRAM).resolve().with_name("tensorpost")


class Command:
    def __init__(self, url, folder, **variables):
        self.folder = folder
        inherited = environment(TERM="xterm", LC_ALL="C.UTF-8", NO_COLOR="")
        plain = {k: v for k, v in inherited.items() if not k.lower().endswith("_proxy")}
        self.settings = {"cwd": folder, "env": plain | {"TENSORPOST_URL": url} | variables}

    def start(self, *words, **streams):
        return subprocess.Popen([COMMAND, *map(str, words)], **self.settings | streams)

    def __call__(self, *words, code=0, stdin=b"", stdout=subprocess.PIPE, **settings):
        """Requires that exit code. The result also has `out` and `err`, as text."""
        done = subprocess.run(
            [COMMAND, *map(str, words)],
            input=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            timeout=PATIENCE_S,
            **self.settings | settings,
        )
        done.out = (done.stdout or b"").decode(errors="replace")
        done.err = done.stderr.decode()
        assert done.returncode == code, done.out + done.err
        return done

    def json(self, *words, **settings):
        return json.loads(self(*words, "--json", **settings).out)

    def outputs(self, *words, **settings):
        """The flat data of each result, by name."""
        return {t["name"]: t["data"] for t in self.json(*words, **settings)["outputs"]}

    def fails(self, code, mention, *words, **settings):
        done = self(*words, code=code, **settings)
        assert mention in done.err and done.out == ""
        return done

    @contextlib.contextmanager
    def on_terminal(self, *words, columns=80):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        process = self.start(*words, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            process.wait()
            os.close(ours)


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self.descriptor = descriptor
        self.shown = b""

    def _read(self):
        assert select.select([self.descriptor], [], [], PATIENCE_S)[0], self.shown
        try:
            more = os.read(self.descriptor, 65536)
        except OSError:  # the other side has closed
            return False
        self.shown += more
        return bool(more)

    def wait_for(self, text):
        while text.encode() not in self.shown:
            assert self._read(), self.shown

    def finish(self):
        """Returns the exit code."""
        while self._read():
            pass
        return self.process.wait(PATIENCE_S)


def answering(replies):
    """A handler that answers each path with its (status, body, headers), or else with a 404."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def serve(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = replies.get(self.path, (404, "<html>Not found</html>"))
            body = body if isinstance(body, str) else json.dumps(body)
            self.send_response(status)
            for header in [("Content-Length", len(body)), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = do_PUT = serve

    return Handler
