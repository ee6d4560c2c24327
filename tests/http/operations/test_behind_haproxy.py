"""Replicas on one data folder behind a real HAProxy, with the configuration that is shipped.

TEST_CLUSTER_ROUNDS lengthens the test that kills and drains.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cluster import KEY, PORT, Cluster, Traffic, why_no_cluster
from loops import ASYNC, FOREVER, counting, last, memory_in_use
from service import Response, wait_for

pytestmark = pytest.mark.skipif(bool(REASON := why_no_cluster()), reason=REASON or "")

ROUNDS = int(os.environ.get("TEST_CLUSTER_ROUNDS", 1))
STATELESS = [(kind, size) for kind in ("put", "run") for size in ("small", "large")]
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


def start_replicas(cluster, count, *flags):
    replicas = [cluster.start_replica(number, *flags) for number in range(count)]
    cluster.announce(*replicas)
    return replicas


def await_service(users, replicas):
    """Returns once each user has had new answers, and each of the replicas has given one."""
    before = [len(user.successes()) for user in users]

    def is_served():
        news = [user.successes()[count:] for user, count in zip(users, before, strict=True)]
        answerers = {replica for new in news for _, replica in new}
        return min(map(len, news)) >= 5 and answerers >= {replica.name for replica in replicas}

    wait_for(is_served, "every user to be served")


def assert_spread(ask, expected):
    """Asking again and again gives each of the expected answers, and no other."""
    answers = []

    def has_each():
        answers.append(ask())
        return len(answers) >= 9 and set(answers) >= expected

    wait_for(has_each, f"each of {expected}")
    assert set(answers) == expected


def assert_nothing_lost(users, reader):
    for user, successes in [(user, user.finish()) for user in users]:
        if user.kind != "put":
            continue
        print(f"{len(successes)} PUTs were acknowledged")
        wait_for(lambda: successes[-1][0] in reader.tensor_names(), "the last PUT")  # noqa: B023
        for number, (name, _) in enumerate(successes):
            assert np.array_equal(reader.get_array(name), number + np.arange(user.count)), name


def test_one_replica_is_killed_and_another_drained(cluster):
    flags = ("--drain-delay", 1)
    killed, drained, survivor = start_replicas(cluster, 3, *flags)
    users = [Traffic(cluster, *work) for work in STATELESS]
    for turn in range(ROUNDS):
        if turn > 0:
            killed, drained = (cluster.start_replica(number, *flags) for number in (0, 1))
            cluster.announce(killed, drained)
        await_service(users, [killed, drained, survivor])
        killed.kill()
        await_service(users, [drained, survivor])
        drained.stop()
        await_service(users, [survivor])
    assert_nothing_lost(users, survivor.direct)
    print(f"{sum(len(user.successes()) for user in users)} requests succeeded")


def test_requests_in_flight_at_a_crash(cluster):
    """The C client's all succeed. A bare POST is told of the doubt, and is not run again."""
    survivor, doomed = cluster.start_replica(1), cluster.start_replica(0)
    cluster.announce(doomed)
    users = [Traffic(cluster, *work) for work in STATELESS]
    await_service(users, [doomed])
    bare = cluster.client.connect()
    doomed.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, doomed.process.pid, os.WSTOPPED)
    storing = counting(1, [{"name": "y", "store": "once"}])
    bare.request("POST", "/v1/run", json.dumps(storing), AUTHORIZED)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(cluster.client.get, "/v1/devices")
        try:
            cluster.await_in_flight(doomed, len(users) + 2)
            cluster.announce(survivor)
        finally:
            doomed.kill()
        assert read.result().ok()["devices"]

    Response.read(bare.getresponse()).error(502, "may have done the work")
    await_service(users, [survivor])
    assert "once" not in survivor.direct.tensor_names()
    assert_nothing_lost(users, survivor.direct)


def test_jobs_and_held_results_are_routed_to_their_replica(cluster):
    replicas = start_replicas(cluster, 3, "--drain-delay", 600)
    users = [Traffic(cluster, kind, "small") for kind in ("job", "held")]
    for user in users:
        await_service([user], replicas)
    for user in users:
        user.finish()

    started = cluster.client.post("/v1/run", counting(1), ASYNC)
    job, name = started.headers["Location"], started.headers["Tensorpost-Replica"]
    named = {"Tensorpost-Replica": name}
    owner = next(replica for replica in replicas if replica.name == name)
    others = {replica.name for replica in replicas} - {name}
    assert_spread(lambda: cluster.client.get(job).status, {200, 404})
    assert_spread(lambda: cluster.client.get(job, named).status, {200})
    assert cluster.answerer({"Tensorpost-Replica": "stranger"}) in others | {name}

    owner.process.send_signal(signal.SIGTERM)
    cluster.await_state(owner, "NOLB")
    assert_spread(cluster.answerer, others)
    assert_spread(lambda: cluster.client.get(job, named).status, {200})

    owner.kill()
    cluster.client.get(job, named).error(404, name)
    cluster.await_state(owner, "DOWN")
    cluster.announce(cluster.start_replica(int(name[-1])))
    assert_spread(cluster.answerer, others | {name})


def test_large_bodies_streams_and_clients_that_leave(cluster):
    cluster.client.post("/v1/run", counting(1)).error(503, "no replica is ready")
    (replica,) = start_replicas(cluster, 1)
    large = np.arange(2 << 20, dtype=np.int64)
    cluster.client.put_array("large", large)
    assert np.array_equal(cluster.client.get_array("large"), large)
    cluster.client.delete("/v1/tensors/large").ok()

    for stream in (False, True):
        outputs = ["repeat.index"] if stream else [last("y")]
        connection = cluster.client.connect()
        cluster.client.put_array("w", np.zeros(1 << 18, np.float32))
        loop = counting(FOREVER, outputs, x={"from": "@w", "update": "y"}, stream=stream)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # head and body at once
        connection.request("POST", "/v1/run", json.dumps(loop), AUTHORIZED)
        wait_for(lambda: memory_in_use(replica.direct) > 2 << 20, "the loop to start")
        if stream:
            with connection.getresponse() as events:
                assert events.readline() == b"event: step\n"
        connection.close()
        wait_for(lambda: memory_in_use(replica.direct) < 2 << 20, "the loop to be dropped")


@pytest.mark.skipif(not all(map(shutil.which, ["openssl", "curl"])), reason="needs openssl, curl")
def test_the_proxy_ends_tls(tmp_path):
    pem = tmp_path / "proxy.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=proxy -keyout /dev/stdout"
    command += " -addext subjectAltName=IP:192.0.2.1"
    pem.write_bytes(subprocess.check_output(command.split(), stderr=subprocess.DEVNULL))
    with Cluster(tmp_path, TLS_PEM=str(pem)) as cluster, cluster.user.entered():
        url = f"https://{cluster.proxy.address}:{PORT}/v2"
        reply = subprocess.check_output(["curl", "-sS", "--noproxy", "*", "--cacert", pem, url])
    assert json.loads(reply)["code"] == "unavailable"
