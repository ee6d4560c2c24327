"""The Python server for cameras: a JPEG file in, ResNet-50's scores out, as raw FP32.

At /host, a thread for each core decodes with libjpeg-turbo into pinned memory. At /device, nvJPEG
decodes each batch. Either way one thread runs whatever waits as a batch, from a CUDA Graph.
"""

import asyncio
import os
import queue
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from aiohttp import web
from peer import serve
from torch.nn import functional
from torchvision.io import decode_jpeg
from vision_and_text import resnet50

MEAN, DEVIATION = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
BATCHES = [1, 2, 4, 8, 16, 32]
Waiting = tuple[torch.Tensor, asyncio.Future[bytes]]


class Classifier:
    """From pictures, as bytes with their channels last, to scores."""

    def __init__(self, device: str, side: int, dtype: torch.dtype) -> None:
        self.net = resnet50().to(device, dtype, memory_format=torch.channels_last)
        self.side, self.dtype = side, dtype
        self.mean = torch.tensor(MEAN, device=device)[:, None, None]
        self.deviation = torch.tensor(DEVIATION, device=device)[:, None, None]

    def __call__(self, pictures: torch.Tensor) -> torch.Tensor:
        planes = pictures.permute(0, 3, 1, 2).float()
        small = functional.interpolate(planes, self.side, mode="bilinear")
        scores: torch.Tensor = self.net(((small - self.mean) / self.deviation).to(self.dtype))
        return scores.float()


def captured(classify: Classifier, pictures: torch.Tensor) -> Callable[[], torch.Tensor]:
    if not pictures.is_cuda:
        return lambda: classify(pictures)
    classify(pictures)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scores = classify(pictures)

    def replay() -> torch.Tensor:
        graph.replay()
        return scores

    return replay


class Peer:
    def __init__(self, device: str, height: int, width: int, side: int) -> None:
        self.pictures = torch.zeros(BATCHES[-1], height, width, 3, dtype=torch.uint8, device=device)
        dtype = torch.float16 if self.pictures.is_cuda else torch.float32
        self.model = Classifier(device, side, dtype)  # the graphs do not keep its weights alive
        self.runs = {size: captured(self.model, self.pictures[:size]) for size in BATCHES}
        self.decoders = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self.waiting: queue.SimpleQueue[Waiting] = queue.SimpleQueue()
        threading.Thread(target=self.run_batches, daemon=True).start()

    def decode(self, file: torch.Tensor, answer: asyncio.Future[bytes]) -> None:
        picture = decode_jpeg(file).permute(1, 2, 0)
        self.waiting.put((picture.pin_memory() if self.pictures.is_cuda else picture, answer))

    async def classify(self, request: web.Request) -> web.Response:
        file = torch.frombuffer(await request.read(), dtype=torch.uint8)
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        if request.path == "/host":
            self.decoders.submit(self.decode, file, answer)
        else:
            self.waiting.put((file, answer))
        return web.Response(body=await answer)

    def run_batch(self, items: list[torch.Tensor]) -> Any:
        if items[0].ndim == 1:
            items = [p.permute(1, 2, 0) for p in decode_jpeg(items, device=self.pictures.device)]
        for place, picture in zip(self.pictures, items, strict=False):
            place.copy_(picture, non_blocking=True)
        return self.runs[min(size for size in BATCHES if size >= len(items))]().cpu().numpy()

    def run_batches(self) -> None:
        while True:
            batch = [self.waiting.get()]
            while len(batch) < BATCHES[-1] and not self.waiting.empty():
                batch.append(self.waiting.get())
            scores = self.run_batch([item for item, _ in batch])
            batch[0][1].get_loop().call_soon_threadsafe(answer_all, batch, scores)


def answer_all(batch: list[Waiting], scores: Any) -> None:
    for (_, answer), row in zip(batch, scores, strict=False):
        if not answer.done():
            answer.set_result(row.tobytes())


def main() -> None:
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    peer = Peer(sys.argv[1], *map(int, sys.argv[2:]))
    app = web.Application()
    app.router.add_post("/host", peer.classify)
    app.router.add_post("/device", peer.classify)
    serve(app)


if __name__ == "__main__":
    main()
