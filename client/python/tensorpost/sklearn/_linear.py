"""Least squares, with a ridge or without."""

from typing import Any, TypeVar

import numpy as np
from sklearn import linear_model
from sklearn.base import MultiOutputMixin, RegressorMixin

from ._base import Array, Estimator, Server, of_one_type

Self = TypeVar("Self", bound="_Regression")


class _Regression(MultiOutputMixin, RegressorMixin, Estimator):
    fit_intercept: bool

    def _fit(self: Self, X: Any, y: Any, alpha: float) -> Self:
        X, y = self._training_data(X, y, multi_output=True, y_numeric=True)
        self.coef_, intercept = self._server().linear_regression_fit(
            X, y.astype(X.dtype, copy=False), fit_intercept=self.fit_intercept, alpha=alpha
        )
        self.intercept_ = intercept[()] if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any) -> Array:
        X = self._fitted_rows(X)
        intercept = np.full(self.coef_.shape[:-1], self.intercept_, self.coef_.dtype)
        operands = of_one_type(X, self.coef_, intercept)
        return np.asarray(self._server().linear_regression_predict(*operands))


class LinearRegression(_Regression):
    """As `sklearn.linear_model.LinearRegression`. `client` is a Client or a URL."""

    _parameter_constraints = linear_model.LinearRegression._parameter_constraints

    def __init__(self, *, fit_intercept: bool = True, client: Server = None) -> None:
        self.fit_intercept = fit_intercept
        self.client = client

    def fit(self, X: Any, y: Any) -> "LinearRegression":
        return self._fit(X, y, 0)


class Ridge(_Regression):
    """As `sklearn.linear_model.Ridge` with `solver="svd"`. `client` is a Client or a URL."""

    _parameter_constraints = linear_model.Ridge._parameter_constraints

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, client: Server = None
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.client = client

    def fit(self, X: Any, y: Any) -> "Ridge":
        self._fit(X, y, self.alpha)
        if self.coef_.shape[:-1] == (1,):  # scikit-learn's Ridge takes one column as a vector
            self.coef_ = self.coef_[0]
        return self
