"""ImageDecoder against Pillow, and the example that sends it cameras' frames."""

import io
import os
import shutil
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_runs import post_arrays
from test_client import run

Image = pytest.importorskip("PIL.Image")

HEIGHT, WIDTH = 19, 27


def picture(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
    if mode in ["RGBA", "CMYK"]:
        return Image.frombytes(mode, (WIDTH, HEIGHT), pixels.tobytes())
    return Image.fromarray(pixels[..., :3]).convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png_of(width, height, depth, colour, rows, interlaced=False):
    """For the kinds that Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + header, b"IDAT" + data, b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def send(server, file, **attributes):
    body = {"inputs": {"encoded_stream": list(file)}, "attributes": attributes}
    return server.post("/v1/ops/ImageDecoder", body)


def decoded(server, file, **attributes):
    (output,) = send(server, file, **attributes).ok()["outputs"]
    assert output["datatype"] == "UINT8"
    return np.reshape(output["data"], output["shape"])


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", "RGB", {"subsampling": n}) for n in range(3)],
        ("JPEG", "RGB", {"progressive": True}),
        *[("JPEG", mode, {}) for mode in ["L", "CMYK"]],
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]],
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "P", {"bits": 2}),
    ],
)
def test_every_kind_in_every_pixel_format(server, kind, mode, options):
    file = saved(picture(mode), kind, **options)
    rgb = Image.open(io.BytesIO(file)).convert("RGBA").convert("RGB")
    same = np.testing.assert_array_equal
    same(decoded(server, file), rgb)
    same(decoded(server, file, pixel_format="BGR"), np.array(rgb)[..., ::-1])
    same(decoded(server, file, pixel_format="Grayscale"), np.array(rgb.convert("L"))[..., None])


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3)])
def test_sixteen_bits_keep_their_high_byte(server, colour, channels):
    pixels = np.random.default_rng(1).integers(0, 65536, (3, 5, channels)).astype(">u2")
    got = decoded(server, png_of(5, 3, 16, colour, pixels))
    np.testing.assert_array_equal(got, np.broadcast_to(pixels >> 8, (3, 5, 3)))


def test_an_interlaced_png(server):
    pixels = np.array(picture("RGB"))
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)]
    passes += [(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row for y, x, down, along in passes for row in pixels[y::down, x::along]]
    np.testing.assert_array_equal(decoded(server, png_of(WIDTH, HEIGHT, 8, 2, rows, True)), pixels)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_cut_off_file_is_refused(server, kind):
    file = saved(picture("RGB"), kind)
    for length in [5, 30, len(file) // 2, len(file) - 40]:
        error = send(server, file[:length]).error(400, kind, "damaged")
        assert error["field"] == "inputs.encoded_stream"


def test_a_huge_picture_is_refused_by_its_header(server):
    send(server, png_of(60000, 50000, 8, 2, [])).error(413, "60000 by 50000")
    file = bytearray(saved(picture("RGB"), "JPEG"))
    struct.pack_into(">HH", file, file.index(b"\xff\xc0") + 5, 50000, 60000)
    send(server, file).error(413, "60000 by 50000")


@pytest.mark.parametrize("kind", ["GIF", "BMP", "TIFF"])
def test_other_formats_are_named(server, kind):
    send(server, saved(picture("RGB"), kind)).error(400, kind, "JPEG or PNG")


def test_what_is_no_picture(server):
    send(server, b"").error(400, "0 bytes")
    send(server, b"hello").error(400, "JPEG or PNG")


def test_large_pictures_reach_the_device_whole(server):
    nodes = [
        {"op": "ImageDecoder", "inputs": ["file"], "outputs": ["bytes"]},
        {"op": "Cast", "inputs": ["bytes"], "outputs": ["wide"], "attributes": {"to": "INT32"}},
        {"op": "ReduceSum", "inputs": ["wide"], "outputs": ["y"], "attributes": {"axes": [1, 2]}},
    ]

    def check(seed):
        pixels = np.random.default_rng(seed).integers(0, 256, (720, 1280, 3), np.uint8)
        file = np.frombuffer(saved(Image.fromarray(pixels), "PNG", compress_level=0), np.uint8)
        [sums] = post_arrays(server, "/v1/run", {"file": file}, nodes=nodes).ok()["outputs"]
        assert sums["data"] == pixels.sum((1, 2)).tolist()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))


STRONGEST_COLOUR = {
    "inputs": {"x": {"datatype": "FP32", "shape": [-1, 3, 224, 224]}},
    "nodes": [
        {"op": "GlobalAveragePool", "inputs": ["x"], "outputs": ["means"]},
        {"op": "Flatten", "inputs": ["means"], "outputs": ["y"]},
    ],
}


def test_cameras_keep_their_frames_in_order(server, tmp_path):
    server.put("/v1/models/colour", STRONGEST_COLOUR).ok()
    colours = np.random.default_rng(2).integers(0, 3, (3, 9))
    streams = [tmp_path / f"camera{number}" for number in range(3)]
    for stream, own in zip(streams, colours, strict=True):
        frames = [Image.new("RGB", (64, 48), ["red", "lime", "blue"][colour]) for colour in own]
        stream.write_bytes(b"".join(saved(f, "JPEG", comment=b"\xff\xd9") for f in frames))
    printed = run(server.url, "example_cameras", "colour", "x", "y", *streams)
    lines = np.array(printed.split(), int).reshape(-1, 3)
    for camera, own in enumerate(colours):
        assert lines[lines[:, 0] == camera, 1:].tolist() == [list(pair) for pair in enumerate(own)]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_a_camera_takes_what_ffmpeg_pipes(server, tmp_path):
    server.put("/v1/models/colour", STRONGEST_COLOUR).ok()
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    planes = ":".join(f"{name}='255*eq(mod(N,3),{i})'" for i, name in enumerate("rgb"))
    video = [
        "-f",
        "lavfi",
        "-i",
        f"nullsrc=size=160x90,format=gbrp,geq={planes}",
        "-frames:v",
        "12",
    ]
    command = ["ffmpeg", "-v", "error", "-y", *video, "-f", "image2pipe", "-c:v", "mjpeg", pipe]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL):
        printed = run(server.url, "example_cameras", "colour", "x", "y", pipe)
    assert printed.splitlines() == [f"0 {frame} {frame % 3}" for frame in range(12)]
