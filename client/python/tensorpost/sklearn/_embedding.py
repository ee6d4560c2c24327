"""PCA and t-SNE."""

from typing import Any, Literal

import numpy as np
from sklearn import decomposition, manifold
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from ._base import FLOATS, Array, Estimator, RandomState, Server, of_one_type, seed_of


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """As `sklearn.decomposition.PCA` with `svd_solver="full"`, which draws nothing, so
    `random_state` has no effect. `client` is a Client or a URL."""

    _parameter_constraints = decomposition.PCA._parameter_constraints

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.random_state = random_state
        self.client = client

    def fit(self, X: Any, y: Any = None) -> "PCA":
        X = self._training_data(X, ensure_min_samples=2)
        fit = self._server().pca_fit(X, n_components=self.n_components)
        self.components_ = fit.components
        self.mean_ = fit.mean
        self.explained_variance_ = fit.explained_variance
        self.explained_variance_ratio_ = fit.explained_variance_ratio
        self.singular_values_ = fit.singular_values
        self.n_components_ = self._n_features_out = len(fit.components)
        self.n_samples_ = len(X)
        return self

    def _scales(self) -> Array:
        """What whitening divides each component by."""
        deviations = np.sqrt(self.explained_variance_)[:, None]
        least = np.finfo(deviations.dtype).eps
        return np.asarray(
            np.maximum(deviations, least) if self.whiten else np.ones_like(deviations)
        )

    def transform(self, X: Any) -> Array:
        X = self._fitted_rows(X)
        operands = of_one_type(X, self.components_ / self._scales(), self.mean_)
        return np.asarray(self._server().pca_transform(*operands))

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        axes = (self.components_ * self._scales()).T
        operands = of_one_type(check_array(X, dtype=FLOATS), axes, self.mean_)
        return np.asarray(self._server().linear(*operands))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """As `sklearn.manifold.TSNE` with Euclidean distances. `client` is a Client or a URL."""

    _parameter_constraints = manifold.TSNE._parameter_constraints

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        init: Literal["pca", "random"] = "pca",
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.init = init
        self.random_state = random_state
        self.client = client

    def fit(self, X: Any, y: Any = None) -> "TSNE":
        X = self._training_data(X, ensure_min_samples=2)
        attributes = self.get_params(deep=False) | {"random_state": seed_of(self.random_state)}
        del attributes["client"]
        self.embedding_, divergence = self._server().tsne(X, **attributes)
        self.kl_divergence_ = float(divergence)
        self._n_features_out = self.embedding_.shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return np.asarray(self.fit(X).embedding_)
