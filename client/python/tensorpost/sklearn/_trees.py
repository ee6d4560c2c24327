"""Decision trees and random forests. `forest_` holds the server's format for a fitted forest."""

import math
import numbers
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from ._base import Array, Estimator, RandomState, Server, seed_of

MaxFeatures: TypeAlias = float | Literal["sqrt", "log2"] | None
Self = TypeVar("Self", bound="_Trees")

CRITERIA = {"classification": "gini", "regression": "squared_error"}
MISSING_ALLOWED = {"ensure_all_finite": "allow-nan"}


def _row_count(setting: float, rows: int, least: int) -> float:
    """A fraction is a share of the rows."""
    is_count = isinstance(setting, numbers.Integral)
    return setting if is_count else max(least, math.ceil(setting * rows))


class _Trees(Estimator):
    _op = "DecisionTreeFit"

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: MaxFeatures = None,
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.client = client

    def _attributes(self, rows: int) -> dict[str, Any]:
        return {
            "max_depth": self.max_depth,
            "min_samples_split": _row_count(self.min_samples_split, rows, 2),
            "min_samples_leaf": _row_count(self.min_samples_leaf, rows, 1),
            "max_features": "all" if self.max_features is None else self.max_features,
            "random_state": seed_of(self.random_state),
        }

    def _grow(self: Self, X: Array, y: Array, task: str) -> Self:
        if self.criterion != CRITERIA[task]:
            raise ValueError(f"criterion can only be {CRITERIA[task]!r}, not {self.criterion!r}")
        fit = self._server().op(self._op, X, y, task=task, attributes=self._attributes(len(X)))
        self.forest_ = fit.forest
        self.feature_importances_ = fit.feature_importances.astype(np.float64)
        self.n_outputs_ = 1
        return self

    def _predict(self, X: Any, output: str) -> Array:
        X = self._fitted_rows(X, **MISSING_ALLOWED)
        return np.asarray(self._server().forest_predict(X, self.forest_, outputs=output))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Classifier(ClassifierMixin, _Trees):
    def fit(self: "Classifier", X: Any, y: Any) -> "Classifier":
        X, y = self._training_data(X, y, **MISSING_ALLOWED)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.n_classes_ = len(self.classes_)
        return self._grow(X, codes, "classification")

    def predict(self, X: Any) -> Array:
        codes = self._predict(X, "y")
        return np.asarray(self.classes_[codes])

    def predict_proba(self, X: Any) -> Array:
        return self._predict(X, "probabilities").astype(np.float64, copy=False)

    def predict_log_proba(self, X: Any) -> Array:
        return np.asarray(np.log(self.predict_proba(X)))


class _Regressor(RegressorMixin, _Trees):
    def fit(self: Self, X: Any, y: Any) -> Self:
        X, y = self._training_data(X, y, y_numeric=True, **MISSING_ALLOWED)
        return self._grow(X, y.astype(np.float64, copy=False), "regression")

    def predict(self, X: Any) -> Array:
        return self._predict(X, "y")


Classifier = TypeVar("Classifier", bound=_Classifier)


class DecisionTreeClassifier(_Classifier):
    """As `sklearn.tree.DecisionTreeClassifier`. `client` is a Client or a URL."""

    _parameter_constraints = tree.DecisionTreeClassifier._parameter_constraints

    def __init__(  # scikit-learn reads the defaults from here, and criterion has another
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: MaxFeatures = None,
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        super().__init__(
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            random_state=random_state,
            client=client,
        )


class DecisionTreeRegressor(_Regressor):
    """As `sklearn.tree.DecisionTreeRegressor`. `client` is a Client or a URL."""

    _parameter_constraints = tree.DecisionTreeRegressor._parameter_constraints


class _Forest(_Trees):
    _op = "RandomForestFit"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: MaxFeatures = 1.0,
        bootstrap: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        super().__init__(
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            random_state=random_state,
            client=client,
        )
        self.n_estimators = n_estimators
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs

    def _attributes(self, rows: int) -> dict[str, Any]:
        own = {"n_estimators": self.n_estimators, "bootstrap": self.bootstrap}
        return super()._attributes(rows) | own


class RandomForestRegressor(_Regressor, _Forest):
    """As `sklearn.ensemble.RandomForestRegressor`; `n_jobs` has no effect. `client` is a Client or
    a URL."""

    _parameter_constraints = ensemble.RandomForestRegressor._parameter_constraints


class RandomForestClassifier(_Classifier, _Forest):
    """As `sklearn.ensemble.RandomForestClassifier`; `n_jobs` has no effect. `client` is a Client or
    a URL."""

    _parameter_constraints = ensemble.RandomForestClassifier._parameter_constraints

    def __init__(  # scikit-learn reads the defaults from here, and two of them differ
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: MaxFeatures = "sqrt",
        bootstrap: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        client: Server = None,
    ) -> None:
        super().__init__(
            n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            bootstrap=bootstrap,
            n_jobs=n_jobs,
            random_state=random_state,
            client=client,
        )
