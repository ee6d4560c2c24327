"""Calibrated INT8 ResNet-18 against ONNX Runtime's static quantisation, on real photographs.

It downloads the weights, so it needs TEST_PRETRAINED=1. Run pytest with -s for the figures.
"""

import numpy as np
import pytest
from model_runs import post_arrays, put_model, run_model
from test_networks import Vision, export, pretrained, torch

timm = pytest.importorskip("timm")
datasets = pytest.importorskip("sklearn.datasets")
runtime = pytest.importorskip("onnxruntime")
quantization = pytest.importorskip("onnxruntime.quantization")

pytestmark = [pretrained, pytest.mark.filterwarnings("ignore")]
SIDE, CROPS = 224, 16
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
METHODS = {"minmax": "MinMax", "percentile": "Percentile", "entropy": "Entropy"}


def crops(half):
    """From the left or the right half of each photograph, so that the two share no pixel."""
    random, pictures = np.random.default_rng(half), datasets.load_sample_images().images
    cut = []
    for index in range(CROPS):
        picture = np.split(pictures[index % 2], 2, axis=1)[half]
        top, left = (random.integers(size - SIDE) for size in picture.shape[:2])
        cut.append(picture[top : top + SIDE, left : left + SIDE])
    scaled = (np.float32(cut) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.left = iter([{"image": images}])

    def get_next(self):
        return next(self.left, None)


class Classifier(Vision):
    def forward(self, image):
        return self.net(image)


def run_file(path, images):
    """Node by node: fused, some processors saturate its sums of unsigned bytes."""
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(path, options).run(None, {"image": images})[0]


def distance(actual, exact):
    return np.linalg.norm(actual - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("method", METHODS)
def test_no_further_from_fp32_than_onnx_runtime(server, tmp_path, method):
    net = timm.create_model("resnet18.a1_in1k", pretrained=True)
    seen, unseen = crops(0), crops(1)
    file = export(Classifier(net), {"image": torch.tensor(seen[:2])}, dynamo=False)
    plain, quantised = tmp_path / "fp32.onnx", tmp_path / "int8.onnx"
    plain.write_bytes(file)
    exact = run_file(plain, unseen)
    kind = quantization.CalibrationMethod[METHODS[method]]
    quantization.quantize_static(
        plain, quantised, Samples(seen), per_channel=True, calibrate_method=kind
    )
    theirs = run_file(quantised, unseen)

    put_model(server, "resnet18", file)
    post_arrays(server, "/v1/models/resnet18/calibrate", {"image": seen}, method=method).ok()
    ours = run_model(server, "resnet18", {"image": unseen}, precision="int8", strict=True)
    errors = distance(ours.outputs[0], exact), distance(theirs, exact)
    print(f"\n{method}: ours {errors[0]:.4f}, ONNX Runtime's {errors[1]:.4f}")
    assert errors[0] <= errors[1]

    # Its file runs in INT8 here too. Rounding that falls the other way is all that differs.
    put_model(server, "resnet18", quantised.read_bytes())
    same = run_model(server, "resnet18", {"image": unseen}, strict=True)
    assert distance(same.outputs[0], theirs) < errors[1]
    products = [step for step in same.report["steps"] if "gemm" in step["algorithm"]]
    assert [step["precision"] for step in products] == ["int8"] * 21
