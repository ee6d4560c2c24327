"""k-means."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from sklearn import cluster
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state

from .._graph import Graph
from .._result import Result
from ._base import Array, Estimator, RandomState, Server, seed_of

RANDOM_STARTS = 10  # what n_init="auto" means for init="random"


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """As `sklearn.cluster.KMeans`. `client` is a Client or a URL."""

    _parameter_constraints = cluster.KMeans._parameter_constraints

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Literal["k-means++", "random"] | Array = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.client = client

    def _fit_from(self, X: Array, init: Array | None, **more: Any) -> Result:
        return self._server().kmeans_fit(
            X, init, n_clusters=self.n_clusters, max_iter=self.max_iter, tol=self.tol, **more
        )

    def _fits(self, X: Array) -> Iterator[Result]:
        if callable(self.init):
            raise ValueError("init is 'k-means++', 'random' or an array, and cannot be a function")
        if not isinstance(self.init, str):
            yield self._fit_from(X, check_array(self.init, dtype=X.dtype))
        elif self.init == "k-means++":
            yield self._fit_from(X, None, n_init=self.n_init, seed=seed_of(self.random_state))
        else:
            random, evenly = check_random_state(self.random_state), np.full(len(X), 1 / len(X))
            for _ in range(RANDOM_STARTS if self.n_init == "auto" else self.n_init):
                rows = random.choice(len(X), self.n_clusters, replace=False, p=evenly)
                yield self._fit_from(X, X[rows])

    def fit(self, X: Any, y: Any = None) -> "KMeans":
        X = self._training_data(X)
        if len(X) < self.n_clusters:
            raise ValueError(f"n_samples={len(X)} should be >= n_clusters={self.n_clusters}.")
        best = min(self._fits(X), key=lambda fit: float(fit.inertia))
        self.cluster_centers_ = best.cluster_centers
        self.labels_ = best.labels.astype(np.int32)
        self.inertia_ = float(best.inertia)
        self.n_iter_ = int(best.n_iter)
        self._n_features_out = len(self.cluster_centers_)
        return self

    def predict(self, X: Any) -> Array:
        X = self._fitted_rows(X)
        labels = self._server().kmeans_predict(X, self.cluster_centers_.astype(X.dtype))
        return np.asarray(labels, np.int32)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        X = self._fitted_rows(X)
        middle = self.cluster_centers_.mean(0, np.float64)  # far from zero, the squares cancel
        centres = self.cluster_centers_ - middle
        graph = Graph()
        rows = graph.cast(X, to=np.float64) - middle
        squares = graph.linear(rows, -2 * centres, np.square(centres).sum(1))
        squares += graph.reduce_sum_square(rows, [1])
        graph.output(graph.cast(graph.sqrt(graph.relu(squares)), to=X.dtype))
        return np.asarray(self._server().run(graph)[0])

    def score(self, X: Any, y: Any = None) -> float:
        """The negated sum of squared distances to the nearest centres."""
        X = self._fitted_rows(X)
        centres = self.cluster_centers_.astype(X.dtype)
        graph = Graph()
        nearest = graph.gather(centres, graph.kmeans_predict(X, centres))
        graph.output(graph.reduce_sum_square(graph.cast(X - nearest, to=np.float64)))
        return -float(self._server().run(graph)[0].item())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
