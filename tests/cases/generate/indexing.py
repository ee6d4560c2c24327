"""Writes indexing.jsonl: ops that index, resample and select, with PyTorch's or NumPy's answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from common import Json, error_case, op_case, random, write
from torch.nn import functional
from torchvision import ops

X = random((3, 4))
IMAGE = random((2, 2, 3, 4))
DEEP = random((1, 8, 2, 2))
INDEX = torch.tensor([[0, 3, 0], [2, 2, 2]])
UPDATES = random((2, 3))
CACHE = random((2, 3, 2))
STEPS = random((2, 2, 2))
THETA = random((2, 2, 3))
HUGE_EMPTY = torch.zeros((0, 2**40))
MOST = 2**63 - 1

# A name, the op, its inputs, its attributes, and what it gives.
Result = tuple[str, str, list[Any], Json, Any]


def counting() -> Iterator[Result]:
    """Ops that follow from positions."""
    yield "of fractions", "Range", [1, 2, 0.25], {}, torch.arange(1, 2, 0.25)
    yield "of nothing", "Range", [2, 1, 1], {}, torch.zeros(0)
    whole = torch.tensor([MOST, 0])
    yield "over all of INT64", "Range", [whole[0], -MOST, -MOST], {}, whole
    yield "upper", "Trilu", [X, 1], {}, X.triu(1)
    yield "lower", "Trilu", [IMAGE, -1], {"upper": 0}, IMAGE.tril(-1)
    yield "of nothing", "Trilu", [HUGE_EMPTY], {}, HUGE_EMPTY
    yield "as INT32", "EyeLike", [X], {"k": -1, "dtype": "INT32"}, np.eye(3, 4, -1, np.int32)
    hot = np.array([[5, 2, 2, 2], [2, 2, 2, 2], [2, 5, 2, 2]], np.float32)
    yield "out of range is off", "OneHot", [[0, -1, 3, -4], 3, [2, 5]], {"axis": 0}, hot


def moving() -> Iterator[Result]:
    """Pads and blocks."""
    for mode in ("constant", "reflect", "edge", "wrap"):
        padded = np.pad(X.numpy(), [(1, 0), (5, 7)], mode)
        yield mode, "Pad", [X, [1, 5, 0, 7]], {"mode": mode}, padded
    yield "a crop", "Pad", [X, [-1, 2], 9, [-1]], {}, functional.pad(X, (-1, 2), value=9)
    yield "of nothing", "Pad", [X[:0], [1, 0, 0, 0]], {}, torch.zeros(1, 4)
    yield "both ways", "CenterCropPad", [X, [6, 1]], {}, functional.pad(X, (-1, -2, 1, 2))
    yield "on each axis", "Tile", [X, [2, 3]], {}, X.tile(2, 3)
    shuffled = functional.pixel_shuffle(DEEP, 2)
    yield "CRD", "DepthToSpace", [DEEP], {"blocksize": 2, "mode": "CRD"}, shuffled
    stacked = torch.cat([shuffled[..., i::2, j::2] for i in range(2) for j in range(2)], 1)
    yield "DCR", "DepthToSpace", [stacked], {"blocksize": 2}, shuffled
    yield "of 2", "SpaceToDepth", [shuffled], {"blocksize": 2}, stacked
    columns = random((1, 8, 4))
    folded = functional.fold(columns, (3, 4), 2, dilation=(1, 2), padding=1, stride=2)
    window: Json = {"dilations": [1, 2], "pads": 1, "strides": 2}
    yield "dilated", "Col2Im", [columns, [3, 4], [2, 2]], window, folded
    pooled, where = functional.max_pool2d(shuffled[:, :1], 2, return_indices=True)
    unpooled = functional.max_unpool2d(pooled, where, 2)
    yield "of 2", "MaxUnpool", [pooled, where], {"kernel_shape": 2, "strides": 2}, unpooled


def indexing() -> Iterator[Result]:
    """Gathers and scatters."""
    yield "of fewer rows", "GatherElements", [X, INDEX - 4], {"axis": 1}, X.gather(1, INDEX)
    yield "of slices", "GatherND", [IMAGE, [[1, -2], [0, 1]]], {}, IMAGE[[1, 0], [0, 1]]
    yield "by batch", "GatherND", [CACHE, [[2], [0]]], {"batch_dims": 1}, CACHE[[0, 1], [2, 0]]
    for ours, theirs in {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}.items():
        wanted = X.scatter_reduce(1, INDEX, UPDATES, theirs)
        yield ours, "ScatterElements", [X, INDEX, UPDATES], {"axis": 1, "reduction": ours}, wanted
    rows = torch.stack([X[0], X[2], X[2]])
    yield "the last write wins", "ScatterND", [X, [[1], [-2]], X[::2]], {}, rows
    flags = [[True, False], [[0], [1], [1]], [True, True, True]]
    yield "adds BOOL", "ScatterND", flags, {"reduction": "add"}, np.array([True, True])
    written = CACHE.clone()
    written[0, :2], written[1, 1:] = STEPS
    yield "linear", "TensorScatter", [CACHE, STEPS, [0, 1]], {}, written
    written = CACHE.clone()
    written[0, [2, 0]], written[1, 1:] = STEPS
    yield "circular", "TensorScatter", [CACHE, STEPS, [-1, MOST]], {"mode": "circular"}, written
    turned = torch.stack([X[0], X[1, [1, 0, 2, 3]], X[2].flip(0)])
    yield "by row", "ReverseSequence", [X, [0, 2, 4]], {"batch_axis": 0, "time_axis": 1}, turned


def resampling() -> Iterator[Result]:
    """Resize, and sampling at given points."""
    wide = IMAGE.double()
    transform = "coordinate_transformation_mode"
    ways: list[tuple[Json, Json]] = [
        ({transform: "asymmetric", "nearest_mode": "floor"}, {"mode": "nearest"}),
        ({"mode": "linear"}, {"mode": "bilinear"}),
        (
            {"mode": "linear", transform: "align_corners"},
            {"mode": "bilinear", "align_corners": True},
        ),
        ({"mode": "cubic"}, {"mode": "bicubic"}),
        (
            {"mode": "linear", "antialias": 1, "exclude_outside": 1},
            {"mode": "bilinear", "antialias": True},
        ),
    ]
    for ours, theirs in ways:
        wanted = functional.interpolate(wide, (5, 3), **theirs).float()
        yield (
            " ".join(theirs) + f" {theirs['mode']}",
            "Resize",
            [IMAGE, None, None, [5, 3]],
            ours | {"axes": [2, 3]},
            wanted,
        )
    yield "by scales", "Resize", [X, [], [1, 2]], {}, X.repeat_interleave(2, 1)
    octets = np.array([0, 255], np.uint8)
    blended = np.array([0, 64, 191, 255], np.uint8)
    yield "rounds UINT8", "Resize", [octets, None, [2]], {"mode": "linear"}, blended
    crop: Json = {"mode": "linear", transform: "tf_crop_and_resize", "extrapolation_value": 9}
    yield "a crop", "Resize", [[2, 4], [0.5, 1.5], None, [3]], crop, np.array([3, 4, 9], "f")
    for aligned in (False, True):
        corners: Json = {"align_corners": aligned}
        grid = functional.affine_grid(THETA.double(), [2, 2, 2, 3], aligned)
        yield f"aligned {aligned}", "AffineGrid", [THETA, [2, 2, 2, 3]], corners, grid.float()
    points = random((2, 1, 3, 2)) + 1 / 64
    for mode, name in {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}.items():
        for padding, aligned in [
            ("zeros", False),
            ("border", True),
            ("reflection", False),
            ("reflection", True),
        ]:
            wanted = functional.grid_sample(wide, points.double(), name, padding, aligned).float()
            how: Json = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
            yield f"{mode} {padding} {aligned}", "GridSample", [IMAGE, points], how, wanted
    regions = torch.tensor([[1, 0.5, 0, 3, 2.5], [0, -3, 1, 6, 5]])
    wanted = ops.roi_align(wide, regions.double(), (2, 1), aligned=True).float()
    yield "past the edge", "RoiAlign", [IMAGE, regions[:, 1:], [1, 0]], {"output_height": 2}, wanted
    layer = [IMAGE, random((4, 1, 2, 2)), random((2, 16, 2, 3)), random((4,)), random((2, 8, 2, 3))]
    x, w, offset, bias, mask = (each.double() for each in layer)
    wanted = ops.deform_conv2d(x, offset, w, bias, (2, 2), (1, 1), mask=mask).float()
    yield (
        "in groups",
        "DeformConv",
        layer,
        {"group": 2, "offset_group": 2, "strides": 2, "pads": 1},
        wanted,
    )


def selecting() -> Iterator[Result]:
    """Sorts, scans and subsets. A tuple is several outputs."""
    best = tuple(each[:2] for each in X.T.double().sort(dim=0, descending=True, stable=True))
    yield "on the first axis", "TopK", [X.T.double(), 2], {"axis": 0}, best
    odd = torch.tensor([0, torch.nan, -0.0, -torch.inf, torch.inf]).half()
    yield "ties and NaN", "TopK", [odd, 5], {"largest": 0}, tuple(odd.sort(stable=True))
    yield "of none", "TopK", [X, 0], {}, tuple(X.topk(0))
    after = X.flip(1).cumsum(1).flip(1) - X
    yield "exclusive, in reverse", "CumSum", [X, -1], {"exclusive": 1, "reverse": 1}, after
    yield "of INT32", "CumProd", [INDEX.int() - 1, 1], {}, (INDEX - 1).cumprod(1).int()
    yield "on an axis", "Compress", [X, [False, True, True]], {"axis": 1}, X[:, 1:3]
    yield "flat", "Compress", [X, (X > 0).flatten()], {}, X[X > 0]
    corners = random((12, 2), low=0)
    boxes = torch.cat([corners, corners + random((12, 2), low=1)], 1)
    scores = torch.arange(12) * 5 % 12 / 16
    kept = [[0, 0, i] for i in ops.nms(boxes, scores, 0.3).tolist() if scores[i] > 0.125]
    inputs = [boxes[None], scores[None, None], MOST, 0.3, 0.125]
    yield "by overlap and score", "NonMaxSuppression", inputs, {}, np.array(kept)
    yield "none by default", "NonMaxSuppression", inputs[:2], {}, np.zeros((0, 3), np.int64)


# A name, the op, its inputs, its attributes, and the words of the error.
ERRORS: list[tuple[str, str, list[Any], Json, list[str]]] = [
    ("a delta of 0", "Range", [0, 1, 0], {}, ["delta", "0"]),
    ("too many", "Range", [0, 1e30, 1], {}, ["too many"]),
    ("a list", "Trilu", [[1, 2]], {}, ["[2]", "two axes"]),
    ("no depth", "OneHot", [[0], 0, [0, 1]], {}, ["depth", "0"]),
    ("too few pads", "Pad", [X, [1, 1]], {}, ["pads", "4 numbers"]),
    ("a crop of too much", "Pad", [X, [-2, 0, -2, 0]], {}, ["crop", "axis 0"]),
    ("a huge pad", "Pad", [X, [MOST, 0, MOST, 0]], {}, ["too large"]),
    ("the edge of nothing", "Pad", [X[:0], [1, 0, 0, 0]], {"mode": "edge"}, ["empty"]),
    ("a size that overflows", "Tile", [X, [MOST, 1]], {}, ["repeats"]),
    ("odd channels", "DepthToSpace", [IMAGE], {"blocksize": 2}, ["2 channels", "4"]),
    ("too few blocks", "Col2Im", [CACHE, [3, 3], [1, 1]], {}, ["[2, 3, 2]", "9"]),
    ("a bad index", "MaxUnpool", [[[[1]]], [[[2]]]], {"kernel_shape": 2}, ["holds 2", "0 to 1"]),
    ("a bad index", "GatherElements", [X, [[4]]], {"axis": 1}, ["holds 4", "-4 to 3"]),
    ("too many rows", "GatherElements", [X[:1], INDEX], {"axis": 1}, ["[2, 3]", "[1, 4]"]),
    ("a bad coordinate", "GatherND", [X, [[0, -5]]], {}, ["holds -5", "-4 to 3"]),
    ("long tuples", "GatherND", [X, [[0, 0, 0]]], {}, ["3 coordinates"]),
    ("a bad index", "ScatterND", [X, [[MOST]], X[:1]], {}, [str(MOST), "-3 to 2"]),
    ("other updates", "ScatterElements", [X, INDEX, X], {}, ["updates", "[2, 3]"]),
    ("past the end", "TensorScatter", [CACHE, STEPS, [0, 2]], {}, ["write_indices", "0 to 1"]),
    ("a long sequence", "ReverseSequence", [X, [1, 1, 1, 4]], {}, ["holds 4", "0 to 3"]),
    ("no size", "Resize", [X], {}, ["scales", "sizes"]),
    ("a scale of 0", "Resize", [X, None, [1, 0]], {}, ["scales holds 0"]),
    ("a huge axis", "Resize", [X, None, [1, 1e9]], {}, ["too long"]),
    ("another batch", "GridSample", [IMAGE, DEEP], {}, ["grid", "[1, 8, 2, 2]"]),
    ("a bad image", "RoiAlign", [IMAGE, X[:1], [2]], {}, ["batch_indices holds 2"]),
    ("a huge region", "RoiAlign", [IMAGE, [[0, 0, 1e30, 1e30]], [0]], {}, ["samples"]),
    ("other offsets", "DeformConv", [IMAGE, IMAGE, IMAGE], {}, ["offset", "[2, 24, 1, 1]"]),
    ("too large a K", "TopK", [X, 5], {}, ["K is 5", "4"]),
    ("a bad axis", "CumSum", [X, 2], {}, ["axis", "2"]),
    ("a long condition", "Compress", [[1], [False, True]], {}, ["entry 1"]),
    ("boxes of 2", "NonMaxSuppression", [CACHE, CACHE], {}, ["boxes", "4"]),
]


def special_cases() -> Iterator[Json]:
    """Those that name their outputs."""
    names = ["Y", "indices", "inverse_indices", "counts"]
    rows = np.array([[2, 1], [-1, 5], [2, 1], [2, 0]])
    wanted = np.unique(rows, return_index=True, return_inverse=True, return_counts=True, axis=0)
    yield op_case("Unique: of rows", "Unique", [rows], wanted, {"axis": 0}, outputs=names)
    met = [[2, 1, -1, 5, 0], [0, 1, 2, 3, 7], [0, 1, 2, 3, 0, 1, 0, 4], [3, 2, 1, 1, 1]]
    yield op_case("Unique: as met", "Unique", [rows], met, {"sorted": 0}, outputs=names)
    x = torch.tensor([[2, 0, 3, 0, 4], [2, 3, 0, 4, 5.0]], requires_grad=True)
    seed = random((2, 5))
    slopes = torch.autograd.grad(x.cumprod(1), x, seed)
    inputs = {"x": x.detach(), "axis": 1, "y.grad": seed}
    yield op_case("CumProd: the gradient at zeros", "CumProd", inputs, slopes)


def cases() -> Iterator[Json]:
    """Every case."""
    for family in (counting, moving, indexing, resampling, selecting):
        for name, op, inputs, attributes, wanted in family():
            outputs = wanted if isinstance(wanted, tuple) else [wanted]
            yield op_case(f"{op}: {name}", op, inputs, outputs, attributes)
    yield from special_cases()
    for name, op, inputs, attributes, mentions in ERRORS:
        yield error_case(f"{op} refuses {name}", op, inputs, mentions, attributes)


if __name__ == "__main__":
    write("indexing", cases())
