"""What the tests of loops, events and jobs share."""

import json
from contextlib import contextmanager

import numpy as np
from service import DEVICES

# Where graphs are captured and steps are enqueued ahead.
REPLAYING = DEVICES if DEVICES.startswith("cuda") else "cpu-sim"
FOREVER = 2**62
ASYNC = {"Prefer": "respond-async"}


def node(op, inputs, outputs, **attributes):
    return {"op": op, "inputs": inputs.split(), "outputs": outputs.split()} | (
        {"attributes": attributes} if attributes else {}
    )


def tensor(array):
    array = np.asarray(array)
    return {"datatype": array.dtype.name, "shape": array.shape, "data": array.ravel().tolist()}


def last(name):
    return {"name": name, "last": True}


def arrays(reply):
    return {
        each["name"]: np.reshape(each["data"], each["shape"])
        for each in reply["outputs"]
        if "data" in each
    }


def counting(count, outputs=("y",), x=0, **repeat):
    """A request whose y is x + 1, x + 2, ..."""
    updates = isinstance(x, dict) and "update" in x
    return {
        "inputs": {"x": x, "one": 1},
        "nodes": [node("Add", "x one", "y")],
        "outputs": list(outputs),
        "repeat": {"count": count, "feed": {} if updates else {"x": "y"}} | repeat,
    }


def with_host_op(request):
    """The same request, with a step that is more than one plan."""
    return request | {
        "inputs": request["inputs"] | {"flags": [0, 1]},
        "nodes": [*request["nodes"], node("NonZero", "flags", "places")],
        "outputs": [*request["outputs"], last("places")],
    }


def read_events(response):
    name = None
    for line in response:
        field, _, value = line.decode().partition(": ")
        if field == "event":
            name = value.strip()
        elif field == "data":
            yield name, json.loads(value)


@contextmanager
def streaming(server, request, path="/v1/run"):
    """Gives the reply's events as they come, and hangs up at the end."""
    connection = server.connect()
    connection.request("POST", path, json.dumps(request))
    response = connection.getresponse()
    try:
        assert response.status == 200, response.read()
        assert response.headers["Content-Type"] == "text/event-stream"
        yield read_events(response)
    finally:
        response.close()
        connection.close()


def memory_in_use(server):
    return server.get("/v1/devices").ok()["devices"][0]["memory"]["in_use"]
