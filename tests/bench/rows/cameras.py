"""Eight cameras' JPEG frames, decoded, resized and classified by ResNet-50."""

import io
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import torch
from exported import export
from kernel_rows import node
from services import Bench, BenchError, Request, Service
from table import Row
from traffic import Figures, Script, run_request
from vision_and_text import resnet50

CAMERAS, IN_FLIGHT, SPEEDUP = 8, 4, 2
TOLERANCE = 2e-2  # of the norm; the decoders' pixels differ a little too
MODEL = "/v1/models/cameras"
DECODERS = {"/host": "libjpeg-turbo", "/device": "nvJPEG"}


def frames(height: int, width: int) -> list[bytes]:
    """One for each camera, cut from the two photographs that scikit-learn ships."""
    from PIL import Image

    files = []
    for camera in range(CAMERAS):
        name = "china.jpg" if camera % 2 else "flower.jpg"
        with (resources.files("sklearn") / "datasets/images" / name).open("rb") as source:
            picture = Image.open(source).resize((width, height), box=(0, 8 * camera, 640, 427))
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=85)
        files.append(file.getvalue())
    return files


def our_request(frame: bytes, side: int) -> Request:
    """The graph of the C example."""
    from camera_peer import DEVIATION, MEAN

    inputs: dict[str, Any] = {
        "file": torch.frombuffer(bytearray(frame), dtype=torch.uint8),
        "sizes": torch.tensor([side, side, 3]),
        "mean": torch.tensor(MEAN),
        "deviation": torch.tensor(DEVIATION),
    }
    nodes = [
        node("ImageDecoder", "file", "bytes"),
        node("Cast", "bytes", "pixels", to="FP32"),
        node("Resize", "", "small", mode="linear") | {"inputs": ["pixels", "", "", "sizes"]},
        node("Sub", "small mean", "centred"),
        node("Div", "centred deviation", "scaled"),
        node("Transpose", "scaled", "planes", perm=[2, 0, 1]),
        node("Unsqueeze", "planes", "batch", axes=[0]),
        {"model": "cameras", "inputs": {"x": "batch"}, "outputs": {"y": "scores"}},
    ]
    parameters = {"precision": "fp16", "binary_data_output": True}
    return run_request("/v1/run", inputs, nodes=nodes, parameters=parameters)


def check(ours: memoryview, peers: bytes) -> None:
    mine, theirs = np.frombuffer(ours, np.float32), np.frombuffer(peers, np.float32)
    error = np.linalg.norm(mine - theirs) / np.linalg.norm(theirs)
    if not error <= TOLERANCE:
        raise BenchError(f"the two servers' scores differ by {error:.2g}")


def play(bench: Bench, server: Service, requests: list[Request], warm_s: float) -> Figures:
    script = Script(bench, [(request, None) for request in requests])
    script.play(server, CAMERAS * IN_FLIGHT, warm_s)
    return script.play(server, CAMERAS * IN_FLIGHT, seconds=2)


def cameras(bench: Bench) -> list[Row]:
    height, width, side = bench.size(720, 72), bench.size(1280, 128), bench.size(224, 32)
    program = Path(__file__).resolve().parents[1] / "camera_peer.py"
    peer = Service([sys.executable, *map(str, [program, bench.torch_device, height, width, side])])
    try:
        files = frames(height, width)
        requests = [our_request(file, side) for file in files]
        model = export(resnet50(), torch.randn(2, 3, side, side))
        bench.ours.send(Request(MODEL, [model], method="PUT"))
        scores = bench.ours.send(requests[0])[1]
        rates = {}
        for path in DECODERS:
            check(scores, peer.exchange(Request(path, files[:1]))[1])
            rates[path] = play(bench, peer, [Request(path, [file]) for file in files], 0.5)
    finally:
        peer.stop()
    ours = play(bench, bench.ours, requests, warm_s=4)  # until its batched plans are built
    bench.ours.send(Request(MODEL, method="DELETE"))
    notes = [f"frames of {np.mean([len(file) for file in files]) / 1024:.0f} KiB"]
    notes += [f"ours: {ours.summary()}", ours.phases()]
    rows = []
    for path, figures in rates.items():
        work = f"{CAMERAS} cameras at {height}p through ResNet-50; the peer has {DECODERS[path]}"
        ratio = ours.rate / figures.rate
        rows.append(
            Row(work, "/s", ours.rate, figures.rate, ratio, f"{SPEEDUP} x", ratio >= SPEEDUP)
        )
    rows[0].notes = notes
    return rows


ROWS = {"cameras": cameras}
