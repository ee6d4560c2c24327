"""Reads the manual's pages, and makes the files that their examples speak of."""

import json
import re
import struct

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from PIL import Image
from service import ROOT
from sklearn.datasets import load_iris

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def classifier(input_name):
    """Stands in for any net that gives logits for pictures."""
    nodes = [
        helper.make_node("Conv", [input_name, "filters"], ["features"]),
        helper.make_node("GlobalAveragePool", ["features"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", 4])],
        [numpy_helper.from_array(normal(4, 3, 1, 1), "filters")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def safetensors(arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def write_files(folder):
    for name, input_name in [("resnet50", "pixel_values"), ("model", "x"), ("net", "image")]:
        save(classifier(input_name), folder / f"{name}.onnx")
    iris = load_iris()
    rows = [
        [*row, iris.target_names[kind]] for row, kind in zip(iris.data, iris.target, strict=True)
    ]
    lines = ["a,b,c,d,species", *(",".join(map(str, row)) for row in rows)]
    (folder / "iris.csv").write_text("\n".join(lines))
    (folder / "fruit.csv").write_text("Fruit;;\n\nsize;kind;note\n1,5;pear;ripe\n;fig;\n")
    homes = "rooms,area,year,price\n2,60,1990,200\n3,90,2005,340\n4,150,1970,410\n5,170,2010,600\n"
    (folder / "homes.csv").write_text(homes)
    np.save(folder / "x.npy", normal(2, 3))
    np.save(folder / "photos.npy", normal(4, 3, 8, 8))
    np.save(folder / "images.npy", normal(64, 3, 1, 1))
    np.save(folder / "labels.npy", np.arange(64) % 4)
    layer = safetensors({"fc.weight": normal(4, 3), "fc.bias": normal(4)})
    (folder / "model.safetensors").write_bytes(layer)
    Image.new("RGB", (32, 32), "orange").save(folder / "photo.jpg")
