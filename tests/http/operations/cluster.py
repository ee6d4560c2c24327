"""Replicas, HAProxy and a client, each on a host of its own: a network namespace.

The hosts share a bridge that leads nowhere else. HAProxy runs the shipped configuration unchanged,
and finds the replicas through a DNS server on its host, as it does under Compose and Kubernetes.
"""

import ctypes
import os
import re
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from service import PATIENCE_S, PROGRAM, ROOT, Client, Server, environment, wait_for

CONFIGURATION = ROOT / "packaging/haproxy/haproxy.cfg"
TRAFFIC = Path(PROGRAM).parent / "deploy_traffic"
KEY = "open-sesame"
PORT, STATUS_PORT = 8000, 8404
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def why_no_cluster():
    if missing := [tool for tool in ("haproxy", "dnsmasq", "ip") if not shutil.which(tool)]:
        return f"needs {' and '.join(missing)}"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs the right to make namespaces"
    return None


def set_namespace(file):
    if LIBC.setns(file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


def end(process):
    process.kill()
    process.wait()


class Host:
    def __init__(self, stack, number):
        self.name = f"tensorpost-test-{secrets.token_hex(4)}"
        self.address = f"192.0.2.{number}"
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)
        self.ip("link set lo up")

    def ip(self, *commands):
        batch = "".join(f"{command}\n" for command in commands)
        subprocess.run(["ip", "-n", self.name, "-batch", "-"], input=batch, text=True, check=True)

    @contextmanager
    def entered(self):
        """The sockets and processes that this thread makes meanwhile stay on this host."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as there:
            set_namespace(there)
            try:
                yield
            finally:
                set_namespace(home)


class RemoteClient(Client):
    """Calls `target` from `host`."""

    def __init__(self, host, target, port=PORT):
        super().__init__(port, KEY)
        self.host = host
        self.target = target

    def connect(self):
        connection = HTTPConnection(self.target.address, self.port, timeout=PATIENCE_S)
        with self.host.entered():
            connection.connect()
        return connection


class Traffic:
    """The C client at work: see tests/deploy/traffic.c."""

    def __init__(self, cluster, kind, size):
        self.kind = kind
        self.count = {"small": 4, "large": 1 << 16}[size]
        name = f"{kind}-{secrets.token_hex(4)}"
        self.path = cluster.directory / name
        url = f"http://{cluster.proxy.address}:{PORT}"
        with self.path.open("w") as output, cluster.user.entered():
            self.process = subprocess.Popen(
                [TRAFFIC, kind, size, name],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment(TENSORPOST_URL=url, TENSORPOST_API_KEY=KEY, no_proxy="*"),
            )
        cluster.stack.callback(end, self.process)

    def successes(self):
        """The name of each round that has succeeded, and the replica that answered."""
        assert self.process.poll() in (None, 0), self.path.read_text()[-2000:]
        return re.findall(r"^(\S+) (\S+)\n", self.path.read_text(), re.MULTILINE)

    def finish(self):
        self.process.stdin.close()
        self.process.wait(PATIENCE_S)
        return self.successes()


class Cluster:
    def __init__(self, directory, **proxy_variables):
        self.directory = directory
        self.proxy_variables = proxy_variables
        self.stack = ExitStack()
        self.addresses = {}
        self.hosts = 1

    def __enter__(self):
        with self.stack:
            self.proxy = Host(self.stack, 1)
            self.proxy.ip(
                # Left alone, a bridge changes its address as hosts join, and packets are lost.
                "link add lan address 02:00:00:00:00:01 type bridge",
                f"address add {self.proxy.address}/24 dev lan",
                "link set lan up",
            )
            self.user = self._add_host()
            self.client = RemoteClient(self.user, self.proxy)
            self._start_dns()
            self._start_proxy()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *exception):
        print(self._log("haproxy"))
        self.stack.close()

    def _add_host(self):
        self.hosts += 1
        host, port = Host(self.stack, self.hosts), f"port{self.hosts}"
        self.proxy.ip(
            f"link add {port} type veth peer name eth0 netns {host.name}",
            f"link set {port} master lan up",
        )
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    def _log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def _start_daemon(self, name, command, **variables):
        with (self.directory / f"{name}.log").open("w") as log, self.proxy.entered():
            process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | variables)
        self.stack.callback(end, process)
        return process

    def _start_dns(self):
        names = self.directory / "hosts"
        names.touch()
        command = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
        command += ["--local=/tensorpost.internal/", f"--addn-hosts={names}"]
        self.dns = self._start_daemon("dnsmasq", command)
        wait_for(lambda: f"read {names}" in self._log("dnsmasq"), "dnsmasq to start")

    def _start_proxy(self):
        resolver = self.directory / "resolv.conf"
        resolver.write_text("nameserver 127.0.0.1\n")
        script = 'mount --bind "$0" /etc/resolv.conf && exec haproxy -dW -db -f "$1"'
        command = ["unshare", "--mount", "sh", "-c", script, resolver, CONFIGURATION]
        process = self._start_daemon("haproxy", command, **self.proxy_variables)

        def is_live():
            assert process.poll() is None, self._log("haproxy")
            try:
                return self._status("/live").status == 200
            except ConnectionError:
                return False

        wait_for(is_live, "HAProxy to start")

    def _status(self, path):
        return RemoteClient(self.user, self.proxy, STATUS_PORT).get(path)

    def start_replica(self, number, *flags):
        """On a new host, so at a new address. The proxy learns of it after `announce`."""
        host, name = self._add_host(), f"tensorpost-{number}"
        directory = self.directory / host.name
        directory.mkdir()
        flags = ("--listen", f"0.0.0.0:{PORT}", "--api-key", KEY, "--replica", name, *flags)
        with host.entered():
            replica = Server(directory, *flags, data_dir=self.directory / "data")
        self.stack.callback(replica.kill)
        replica.name = name
        replica.direct = RemoteClient(self.user, host)
        return replica

    def announce(self, *replicas):
        self.addresses |= {replica.name: replica.direct.target.address for replica in replicas}
        lines = (f"{at} {name}.tensorpost.internal\n" for name, at in self.addresses.items())
        (self.directory / "hosts").write_text("".join(lines))
        self.dns.send_signal(signal.SIGHUP)
        for replica in replicas:
            self.await_state(replica, "UP")
            named = {"Tensorpost-Replica": replica.name}
            wait_for(lambda: self.answerer(named) == replica.name, "a route")  # noqa: B023

    def answerer(self, headers=None):
        return self.client.get("/v2/health/live", headers).headers["Tensorpost-Replica"]

    def proxy_metric(self, name, replica, labels=""):
        series = f'haproxy_server_{name}{{proxy="replicas",server="{replica.name}"{labels}}}'
        text = self._status("/metrics?scope=server").body.decode()
        return float(re.search(re.escape(series) + r" (\S+)", text)[1])

    def await_state(self, replica, state):
        labels = f',state="{state}"'
        wait_for(lambda: self.proxy_metric("status", replica, labels), f"{replica.name}: {state}")

    def await_in_flight(self, replica, count):
        wait_for(
            lambda: self.proxy_metric("current_sessions", replica) == count,
            f"{count} requests in flight at {replica.name}",
        )
