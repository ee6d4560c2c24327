"""t-SNE beside scikit-learn's."""

from typing import Any

import torch
from learning_rows import fit_row, growth_rows, tables, time_scikit_ms
from numpy.typing import NDArray
from services import Bench, BenchError
from table import Row

GROUPS, INNER, COLUMNS = 20, 6, 50
NEIGHBOURS = 5


def table(rows: int) -> torch.Tensor:
    """Groups that each spread along a few directions of their own, with noise in all."""
    source = torch.Generator().manual_seed(0)
    centres = 2 * torch.randn(GROUPS, 1, COLUMNS, generator=source)
    directions = torch.randn(GROUPS, INNER, COLUMNS, generator=source) / 2
    spread = torch.randn(GROUPS, rows // GROUPS, INNER, generator=source) @ directions
    x = (centres + spread).reshape(rows, COLUMNS)
    x += torch.randn(rows, COLUMNS, generator=source) / 2
    return x[torch.randperm(rows, generator=source)]


def trustworthiness(bench: Bench, x: torch.Tensor, embedding: NDArray[Any]) -> float:
    """scikit-learn's measure, over at most 20,000 of the rows, and a few at a time."""
    x = x.to(bench.torch_device).double()
    y = torch.tensor(embedding, device=bench.torch_device).double()
    rows, sample, excess = len(x), min(len(x), 20_000), 0
    for some in torch.arange(sample, device=x.device).split(500):
        nearest = torch.cdist(y[some], y).topk(NEIGHBOURS + 1, largest=False).indices[:, 1:]
        distances = torch.cdist(x[some], x)
        for column in distances.gather(1, nearest).T:
            ranks = (distances < column[:, None]).sum(1)
            excess += int((ranks - NEIGHBOURS).clamp(min=0).sum())
    return 1 - 2 * excess / (sample * NEIGHBOURS * (2 * rows - 3 * NEIGHBOURS - 1))


def tsne(bench: Bench) -> list[Row]:
    from sklearn.manifold import TSNE

    rows = bench.size(gpu=20_000, cpu=400)
    x, more = table(rows), table(10 * rows)
    with tables(bench, {"x": x, "more": more}) as stored:
        ours = stored.fit("TSNE", "x", "embedding divergence")
        large = stored.fit("TSNE", "more", "embedding divergence")
    model = TSNE(n_jobs=-1)
    peer = time_scikit_ms(bench, lambda: model.fit(x.numpy()))
    trust = trustworthiness(bench, x, ours.outputs["embedding"])
    large_trust = trustworthiness(bench, more, large.outputs["embedding"])
    quality = f"trustworthiness {trust:.4f} ({large_trust:.4f} with ten times the rows), "
    quality += f"divergence {ours.outputs['divergence']:.3f}"
    least = 0.9
    if peer:
        theirs = trustworthiness(bench, x, model.embedding_)
        quality += f"; scikit-learn's {theirs:.4f} and {model.kl_divergence_:.3f}"
        least = theirs - 0.01
    if min(trust, large_trust) < least:
        raise BenchError(quality)
    first = fit_row(f"t-SNE, {rows:,} x {COLUMNS}", ours, peer, 60, quality)
    return [first, *growth_rows("t-SNE", ours, large)]


ROWS = {"tsne": tsne}
