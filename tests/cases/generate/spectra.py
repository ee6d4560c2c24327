"""Writes spectra.jsonl: windows, Fourier transforms, mel filters and determinants."""

from collections.abc import Iterator

import numpy as np
import torch
from common import Json, error_case, op_case, random, write
from onnx import helper
from onnx.reference import ReferenceEvaluator

F64 = torch.float64


def windows() -> Iterator[Json]:
    for size, periodic in ((6, True), (5, False), (1, False), (0, True)):
        wanted = {
            "HannWindow": torch.hann_window(size, periodic),
            "HammingWindow": torch.hamming_window(size, periodic, 25 / 46, 21 / 46),
            "BlackmanWindow": torch.blackman_window(size, periodic),
        }
        for op, want in wanted.items():
            yield op_case(f"{op} of {size}", op, [size], [want], {"periodic": periodic})
    yield error_case("a window of negative size", "HannWindow", [-1], ["size is -1"])


def transforms() -> Iterator[Json]:
    x = random((2, 5, 1, 2), F64)
    real, points = x[..., :1], torch.view_as_complex(x)
    for length in (1, 4, 7):
        forms = [
            (x, {}, torch.fft.fft(points, length, 1)),
            (x, {"inverse": 1}, torch.fft.ifft(points, length, 1)),
            (real, {"onesided": 1}, torch.fft.rfft(points.real, length, 1)),
            (x, {"inverse": 1, "onesided": 1}, torch.fft.irfft(points, length, 1)),
        ]
        for signal, flags, want in forms:
            parts = torch.view_as_real(want) if want.is_complex() else want[..., None]
            yield op_case(
                f"DFT of {length} with {flags}", "DFT", [signal, length, 1], [parts], flags
            )
    yield error_case("DFT along the parts", "DFT", [x, None, -1], ["axis"])
    yield error_case("DFT of three parts", "DFT", [random((2, 3))], ["[2, 3]"])

    signal, window = random((2, 11, 1), F64), random((5,), F64)
    frames = torch.stft(signal[..., 0], 5, 3, window=window, center=False, return_complex=True)
    yield op_case("STFT", "STFT", [signal, 3, window], [torch.view_as_real(frames.mT)])
    flat = [signal.squeeze(-1), 3, window]
    yield op_case("STFT with no last axis", "STFT", flat, [torch.view_as_real(frames.mT)])
    yield error_case("STFT of a short signal", "STFT", [signal, 3, None, 12], ["12 samples"])
    yield error_case("STFT with no step", "STFT", [signal, 0, window], ["frame_step"])


def mel_filters() -> Iterator[Json]:
    names = ["num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"]
    reference = ReferenceEvaluator(helper.make_node("MelWeightMatrix", names, ["output"]))
    for inputs in ([8, 16, 8192, 0.0, 4096.0], [3, 41, 16000, 300.0, 7600.0]):
        wanted = reference.run(None, dict(zip(names, map(np.array, inputs), strict=True)))
        yield op_case(f"mel filters of {inputs}", "MelWeightMatrix", inputs, list(wanted))
    yield error_case("mel edges out of order", "MelWeightMatrix", [4, 16, 8000, 9, 1], ["edges"])


def determinants() -> Iterator[Json]:
    swap = torch.tensor([[0.0, 1], [1, 0]])
    for x in (random((2, 4, 4), F64), swap, torch.ones(3, 3), torch.ones(2, 0, 0)):
        yield op_case(f"Det of {list(x.shape)}", "Det", [x], [torch.linalg.det(x)])
    yield error_case("Det of an oblong", "Det", [random((2, 3))], ["square"])


if __name__ == "__main__":
    write("spectra", [*windows(), *transforms(), *mel_filters(), *determinants()])
