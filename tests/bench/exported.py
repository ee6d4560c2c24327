"""PyTorch's models as ONNX files."""

import io
import warnings
from typing import Any

import torch


def export(net: Any, example: torch.Tensor) -> bytes:
    """From `x` to `y`, by tracing, which takes a fraction of the other exporter's time."""
    file = io.BytesIO()
    names: dict[str, Any] = {"input_names": ["x"], "output_names": ["y"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            net, (example,), file, dynamo=False, dynamic_axes={"x": {0: "batch"}}, **names
        )
    return file.getvalue()
