"""A random forest on 200,000 rows, scored on others that it has not seen."""

import statistics
import time
from typing import Any

import numpy as np
import torch
from learning_rows import Tables, fit_row, growth_rows, tables, time_scikit_ms
from numpy.typing import NDArray
from services import Bench, BenchError
from table import Row

SETTINGS = {"n_estimators": 100, "max_depth": 16, "random_state": 0}
COLUMNS = 50
INFORMATIVE = 20
BLOBS = 16


def labelled_table(bench: Bench, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Two classes of overlapping blobs, the same at each call, among columns of noise."""
    centres = torch.randn(BLOBS, INFORMATIVE, generator=torch.Generator().manual_seed(0)) * 0.7
    blobs = torch.randint(BLOBS, (rows,), device=bench.torch_device)
    x = torch.randn(rows, COLUMNS, device=bench.torch_device)
    x[:, :INFORMATIVE] += centres.to(x.device)[blobs]
    return x.cpu(), (blobs % 2).cpu()


def accuracy(predicted: NDArray[Any], y: torch.Tensor) -> float:
    return float(np.mean(predicted == y.numpy()))


def predict(stored: Tables) -> tuple[NDArray[Any], float]:
    """Also gives the median milliseconds."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        stored.run("ForestPredict", "unseen forest", "predicted")
        times.append((time.perf_counter() - started) * 1000)
    return stored.get("predicted"), statistics.median(times)


def forest(bench: Bench) -> list[Row]:
    from sklearn.ensemble import RandomForestClassifier

    rows = bench.size(gpu=200_000, cpu=1000)
    x, y = labelled_table(bench, rows)
    unseen, truth = labelled_table(bench, max(rows, 20_000))
    fits, scores = [], []
    with tables(bench, {"unseen": unseen}) as stored:
        for table in [(x, y), labelled_table(bench, 10 * rows)]:
            stored.put("x", table[0])
            stored.put("y", table[1])
            fits.append(
                stored.fit("RandomForestFit", "x y", "forest", task="classification", **SETTINGS)
            )
            predicted, ms = predict(stored)
            scores.append((accuracy(predicted, truth), ms))
    (score, predict_ms), (large_score, _) = scores
    quality = f"held-out accuracy: ours {score:.4f} ({large_score:.4f} with ten times the rows)"
    model = RandomForestClassifier(**SETTINGS, n_jobs=-1)
    peer = time_scikit_ms(bench, lambda: model.fit(x.numpy(), y.numpy()))
    timing = f"predicting {len(unseen):,} rows: ours {predict_ms:.2f} ms"
    if peer:
        peer_score = accuracy(model.predict(unseen.numpy()), truth)
        quality += f", scikit-learn's {peer_score:.4f}"
        timing += (
            f", scikit-learn {time_scikit_ms(bench, lambda: model.predict(unseen.numpy())):.0f} ms"
        )
        if min(score, large_score) < peer_score - 0.02:
            raise BenchError(quality)
    work = f"a forest of 100 trees, depth 16, {rows:,} x {COLUMNS}"
    return [fit_row(work, fits[0], peer, 20, f"{quality}; {timing}"), *growth_rows("forest", *fits)]


ROWS = {"forest": forest}
