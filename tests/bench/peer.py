"""The server that tensorpost is compared with: aiohttp, uvloop and PyTorch, tuned for speed.

Bodies are raw FP32. Requests that arrive together are batched, and none waits for company. A batch
is one CUDA Graph, copies included, launched from the event loop: a hand-over to another Python
thread would cost more than the work.
"""

import asyncio
import gc
import json
import socket
import sys
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial

import torch
import uvloop
from aiohttp import web
from torch.nn import functional

Unary = Callable[[torch.Tensor], torch.Tensor]


class Bucket:
    """Buffers, and on a GPU a graph, for batches of up to `rows` rows."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor, rows: int) -> None:
        self.weight, self.bias = weight, bias
        self.x = torch.zeros(rows, len(bias), pin_memory=weight.is_cuda)
        self.y = torch.zeros(rows, len(bias), pin_memory=weight.is_cuda)
        self.x_bytes = self.x.numpy().data.cast("B")
        self.y_bytes = self.y.numpy().data.cast("B")
        self.graph = None
        if weight.is_cuda:
            self.compute()
            torch.cuda.synchronize()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.compute()
            self.stream = torch.cuda.current_stream()

    def compute(self) -> None:
        x = self.x.to(self.weight.device, non_blocking=True)
        y = functional.gelu(functional.linear(x, self.weight, self.bias))
        self.y.copy_(y, non_blocking=True)

    def run(self) -> None:
        if self.graph is None:
            self.compute()
        else:
            self.graph.replay()
            self.stream.synchronize()


class Peer:
    def __init__(self, device: str) -> None:
        self.device = device
        self.buckets: list[Bucket] = []
        self.waiting: deque[tuple[bytes, asyncio.Future[bytes]]] = deque()
        self.requests = self.batches = 0

    async def put_layer(self, request: web.Request) -> web.Response:
        width, rows = int(request.query["width"]), int(request.query["rows"])
        values = torch.frombuffer(await request.read(), dtype=torch.float32).to(self.device)
        weight, bias = values[:-width].view(width, width), values[-width:]
        self.buckets.clear()  # first: graphs share a cuBLAS workspace, which may go with the old
        self.buckets = [Bucket(weight, bias, 1 << i) for i in range((rows - 1).bit_length() + 1)]
        return web.json_response({})

    async def run_layer(self, request: web.Request) -> web.Response:
        body = await request.read()
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self.run_batch)
        answer: asyncio.Future[bytes] = loop.create_future()
        self.waiting.append((body, answer))
        return web.Response(body=await answer)

    def run_batch(self) -> None:
        batch, self.waiting = self.waiting, deque()
        try:
            data = b"".join([body for body, _ in batch])
            rows = len(data) // len(self.buckets[0].x_bytes)
            bucket = self.buckets[(rows - 1).bit_length()]
            bucket.x_bytes[: len(data)] = data
            bucket.run()
        except (RuntimeError, IndexError) as error:
            for _, answer in batch:
                answer.set_exception(error)
            return
        offset = 0
        for body, answer in batch:
            answer.set_result(bytes(bucket.y_bytes[offset : offset + len(body)]))
            offset += len(body)
        self.requests += len(batch)
        self.batches += 1

    async def run_large(self, op: Unary, request: web.Request) -> web.Response:
        """For large bodies: reads into one buffer, which then takes the answer."""
        values = torch.empty((request.content_length or 0) // 4)
        buffer = values.numpy().data.cast("B")
        offset = 0
        async for chunk in request.content.iter_any():
            buffer[offset : offset + len(chunk)] = chunk
            offset += len(chunk)
        values.copy_(op(values.to(self.device)))
        return web.Response(body=buffer)

    async def run_json(self, request: web.Request) -> web.Response:
        x = torch.tensor(json.loads(await request.read())["inputs"]["x"], device=self.device)
        document = {"outputs": [{"data": x.neg().tolist()}]}
        return web.Response(text=json.dumps(document, separators=(",", ":")))

    async def take_statistics(self, _: web.Request) -> web.Response:
        mean_batch = self.requests / max(self.batches, 1)
        self.requests = self.batches = 0
        return web.json_response({"mean_batch": mean_batch})


def serve(app: web.Application) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    gc.freeze()  # so that collections do not walk PyTorch's many objects
    with torch.inference_mode():
        web.run_app(app, sock=listener, access_log=None, print=None, loop=uvloop.new_event_loop())


def main() -> None:
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    torch.set_float32_matmul_precision("highest")
    torch.set_num_threads(1)
    peer = Peer(sys.argv[1])
    if peer.device.startswith("cuda"):
        torch.cuda.set_device(peer.device)
    torch.zeros(1, device=peer.device)
    app = web.Application(client_max_size=1 << 30)
    app.router.add_put("/layer", peer.put_layer)
    app.router.add_post("/layer", peer.run_layer)
    app.router.add_post("/gelu", partial(peer.run_large, functional.gelu))
    app.router.add_post("/relu", partial(peer.run_large, functional.relu))
    app.router.add_post("/neg", peer.run_json)
    app.router.add_get("/statistics", peer.take_statistics)
    serve(app)


if __name__ == "__main__":
    main()
