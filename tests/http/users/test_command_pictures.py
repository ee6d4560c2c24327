"""The command turns a picture upright, as Pillow does."""

import struct

import numpy as np
import pytest
from command import Command

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")

PIXELS = np.random.default_rng(1).integers(0, 256, (8, 16, 3), np.uint8)


@pytest.fixture
def tp(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(server.url, tmp_path)


def exif(orientation, order=">", kind="H"):
    """The orientation follows another tag, as in a camera's file."""
    head = {">": b"MM\0*", "<": b"II*\0"}[order] + struct.pack(order + "IH", 8, 2)
    make = struct.pack(order + "HHI4s", 0x10F, 2, 4, b"cam")
    value = struct.pack(order + kind, orientation)
    turn = struct.pack(order + "HHI4s", 0x112, {"H": 3, "I": 4}[kind], 1, value)
    return b"Exif\0\0" + head + make + turn + bytes(4)


def save(name, data):
    Image.fromarray(PIXELS).save(name, exif=data, subsampling=0)
    return name


def pixels_of(tp, name, *words):
    tp("run", "identity", name, "--picture", "pixels", *words, "-o", "y.npy")
    return np.load("y.npy")


def assert_looks_like(pixels, picture):
    assert pixels.shape == np.shape(picture)
    np.testing.assert_allclose(pixels, np.asarray(picture, float), atol=2)


@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
@pytest.mark.parametrize("order, kind", [">H", "<H", ">I"])
def test_every_orientation(tp, name, order, kind):
    for orientation in range(10):
        with Image.open(save(name, exif(orientation, order, kind))) as picture:
            assert picture.getexif()[0x112] == orientation
            assert_looks_like(pixels_of(tp, name), ImageOps.exif_transpose(picture))


def test_a_picture_is_turned_before_it_is_resized_or_stored(tp, server):
    with Image.open(save("p.png", exif(6))) as picture:
        ImageOps.exif_transpose(picture).save("upright.png")
    for name in ("p.png", "upright.png"):
        tp("tensors", "put", f"command/{name}", name, "--size", "6x4", "--normalize", "imagenet")
    turned, upright = (server.get_array(f"command/{name}") for name in ("p.png", "upright.png"))
    assert turned.shape == (1, 3, 6, 4) and np.array_equal(turned, upright)


def test_damaged_exif_leaves_a_picture_as_it_is(tp):
    whole = exif(6)
    damaged = [whole[:length] for length in range(6, len(whole) - 4, 3)]
    damaged += [whole.replace(b"MM", b"XX"), whole[:10] + b"\xff" * 4 + whole[14:]]
    damaged += [whole[:14] + b"\xff\xff" + bytes(40)]
    with Image.open(save("plain.jpg", b"")) as picture:
        for data in damaged:
            assert_looks_like(pixels_of(tp, save("p.jpg", data)), picture)


def test_the_decoder_gets_the_file_as_it_is_with_a_note(tp):
    with Image.open(save("p.jpg", exif(6))) as picture:
        assert "orientation" in tp("run", "image_decoder", "p.jpg", "-o", "y.npy").err
        assert_looks_like(np.load("y.npy"), picture)
    assert tp("run", "image_decoder", save("p.jpg", exif(1)), "-o", "y.npy").err == ""
