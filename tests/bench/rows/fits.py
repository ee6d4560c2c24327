"""Regression, PCA and k-means on a million rows. Each answer is checked against FP64."""

import time

import torch
from learning_rows import Fitted, fit_row, growth_rows, tables, time_scikit_ms
from services import Bench, BenchError
from table import Row

CENTRES = 256
ITERATIONS = 20
COMPONENTS = 32


def random(bench: Bench, *shape: int) -> torch.Tensor:
    return torch.randn(shape, device=bench.torch_device)


def row_count(bench: Bench) -> int:
    return bench.size(gpu=1_000_000, cpu=5000)


def correlated_table(bench: Bench) -> torch.Tensor:
    mixing = torch.eye(256, device=bench.torch_device) + random(bench, 256, 256) / 40
    return random(bench, row_count(bench), 256) @ mixing + random(bench, 256)


def error_of(answer: object, exact: torch.Tensor) -> float:
    exact = exact.cpu()
    return float((torch.tensor(answer) - exact).norm() / exact.norm())


def compare(what: str, exact: torch.Tensor, ours: object, peer: object | None) -> str:
    if not (error := error_of(ours, exact)) <= 1e-6:
        raise BenchError(f"our {what} differ from FP64's by {error:.1e}")
    beside = "" if peer is None else f", scikit-learn's by {error_of(peer, exact):.1e}"
    return f"our {what} differ from FP64's by {error:.1e}{beside}"


def centred(x: torch.Tensor) -> torch.Tensor:
    wide = x.double()
    return wide - wide.mean(0)


def regression(bench: Bench) -> list[Row]:
    from sklearn.linear_model import LinearRegression

    x = correlated_table(bench)
    y = x @ random(bench, 256) + random(bench, len(x))
    exact = torch.linalg.lstsq(centred(x), centred(y)[:, None]).solution[:, 0]
    x, y, model = x.cpu(), y.cpu(), LinearRegression()
    with tables(bench, {"x": x, "y": y}) as stored:
        ours = stored.fit("LinearRegressionFit", "x y", "coef intercept")
        stored.grow("x")
        stored.grow("y")
        large = stored.fit("LinearRegressionFit", "x y", "coef intercept")
    compare("coefficients for ten copies", exact, large.outputs["coef"], None)
    peer = time_scikit_ms(bench, lambda: model.fit(x.numpy(), y.numpy()))
    quality = compare("coefficients", exact, ours.outputs["coef"], peer and model.coef_)
    work = f"regression, {len(x):,} x 256"
    return [fit_row(work, ours, peer, 50, quality), *growth_rows("regression", ours, large)]


def pca(bench: Bench) -> list[Row]:
    from sklearn.decomposition import PCA

    x = correlated_table(bench)
    exact = torch.linalg.eigh(torch.cov(x.double().T)).eigenvectors.T.flip(0)[:COMPONENTS]
    exact *= exact.gather(1, exact.abs().argmax(1, keepdim=True)).sign()
    x, model = x.cpu(), PCA(COMPONENTS)
    outputs = "components mean variance ratio singular_values"
    with tables(bench, {"x": x}) as stored:
        ours = stored.fit("PCAFit", "x", outputs, n_components=COMPONENTS)
        stored.grow("x")
        large = stored.fit("PCAFit", "x", outputs, n_components=COMPONENTS)
    compare("components for ten copies", exact, large.outputs["components"], None)
    peer = time_scikit_ms(bench, lambda: model.fit(x.numpy()))
    quality = compare("components", exact, ours.outputs["components"], peer and model.components_)
    work = f"PCA, {len(x):,} x 256"
    return [fit_row(work, ours, peer, 20, quality), *growth_rows("PCA", ours, large)]


def lloyd_in_torch(x: torch.Tensor, centres: torch.Tensor) -> float:
    """Returns the inertia. Scores go through the product's bias, and nothing waits for the host."""
    ones = torch.ones(len(x), device=x.device)
    for iteration in range(ITERATIONS + 1):
        labels = torch.addmm(centres.square().sum(1) / -2, x, centres.T).argmax(1)
        if iteration < ITERATIONS:
            sizes = x.new_zeros(len(centres)).index_add_(0, labels, ones)
            sums = torch.zeros_like(centres).index_add_(0, labels, x)
            centres = sums / sizes.clamp(min=1)[:, None]
    return float((x - centres[labels]).square().sum())


def require_inertia(ours: Fitted, peer: float, name: str) -> str:
    words = f"inertia: ours {ours.outputs['inertia']:.7g}, {name}'s {peer:.7g}"
    if not ours.outputs["inertia"] <= 1.01 * peer or ours.outputs["n_iter"] != ITERATIONS:
        raise BenchError(f"{words}, after {ours.outputs['n_iter']} iterations")
    return words


def torch_row(x: torch.Tensor, init: torch.Tensor, ours: Fitted) -> Row:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        inertia = lloyd_in_torch(x, init)
        times.append((time.perf_counter() - started) * 1000)
    peer, notes = min(times), [require_inertia(ours, inertia, "PyTorch")]
    work = "k-means, the same iterations in PyTorch"
    return Row(work, "ms", ours.ms, peer, peer / ours.ms, "ahead", ours.ms < peer, notes)


def kmeans(bench: Bench) -> list[Row]:
    """The blobs overlap, so that no side converges early."""
    from sklearn.cluster import KMeans

    rows, count = row_count(bench), bench.size(gpu=CENTRES, cpu=8)
    x = random(bench, CENTRES, 64)[torch.randint(CENTRES, (rows,))] / 2 + random(bench, rows, 64)
    init, on_host = x[:count], x.cpu()
    outputs, settings = "centres labels inertia n_iter", {"max_iter": ITERATIONS, "tol": 0}
    with tables(bench, {"x": on_host, "init": init}) as stored:
        ours = stored.fit("KMeansFit", "x init", outputs, **settings)
        seeded = stored.fit("KMeansFit", "x", outputs, **settings, n_clusters=count, random_state=0)
        against_torch = torch_row(x, init, ours)
        stored.grow("x", jitter=0.1)
        large = stored.fit("KMeansFit", "x init", outputs, **settings)
    model = KMeans(count, init=init.cpu().numpy(), **settings)
    peer = time_scikit_ms(bench, lambda: model.fit(on_host.numpy()))
    quality = require_inertia(ours, model.inertia_, "scikit-learn") + "; " if peer else ""
    quality += f"from k-means++ instead of given centres: {seeded.summary()}"
    work = f"k-means, {rows:,} x 64, {count} centres, {ITERATIONS} iterations"
    first = fit_row(work, ours, peer, 30, quality)
    return [first, against_torch, *growth_rows("k-means", ours, large)]


ROWS = {"regression": regression, "pca": pca, "kmeans": kmeans}
