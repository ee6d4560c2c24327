"""NonMaxSuppression of so many boxes that it sorts them into strips."""

import numpy as np
import pytest


def suppress(boxes, scores, threshold):
    """The plain method, with the same arithmetic."""
    low, high = boxes[:, :2], boxes[:, 2:]
    areas = (high - low).prod(axis=1)
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        sides = np.minimum(high[kept], high[i]) - np.maximum(low[kept], low[i])
        shared = sides.clip(0).prod(axis=1)
        if not (shared / (areas[i] + areas[kept] - shared) > np.float32(threshold)).any():
            kept.append(int(i))
    return kept


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("threshold", [0, 0.1, 0.5])
def test_strips_change_no_answer(server, threshold):
    """Whole numbers make for ties, and for boxes that only touch."""
    count = 3000
    random = np.random.default_rng(0)
    corners = random.integers(0, 100, (count, 2))
    sides = random.integers(0, 8, (count, 2))
    sides[::100, 0] = 90
    boxes = np.hstack([corners, corners + sides]).astype(np.float32)
    boxes[1::500] = np.nan
    boxes[2::500, 2] = np.inf
    scores = random.integers(0, 500, (2, count)).astype(np.float32)
    server.put_array("strip_boxes", boxes[None])
    server.put_array("strip_scores", scores[None])
    inputs = ["@strip_boxes", "@strip_scores", count, threshold]
    [output] = server.post("/v1/ops/NonMaxSuppression", {"inputs": inputs}).ok()["outputs"]
    expected = [[0, c, i] for c in range(2) for i in suppress(boxes, scores[c], threshold)]
    assert np.reshape(output["data"], (-1, 3)).tolist() == expected
