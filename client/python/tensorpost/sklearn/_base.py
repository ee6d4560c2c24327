"""What the estimators share."""

import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._client import Client, client_for

Array: TypeAlias = NDArray[Any]
Server: TypeAlias = Client | str | None
RandomState: TypeAlias = int | np.random.RandomState | None

FLOATS = [np.float64, np.float32]


def seed_of(random_state: RandomState) -> int:
    """None draws from NumPy's global state, so `np.random.seed` has its usual effect."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def of_one_type(*arrays: Array) -> list[Array]:
    """The widest, as NumPy would compute in."""
    dtype = np.result_type(*arrays)
    return [array.astype(dtype, copy=False) for array in arrays]


class Estimator(BaseEstimator):
    client: Server

    def _server(self) -> Client:
        return client_for(self.client)

    def _training_data(self, *data: Any, **checks: Any) -> Any:
        """Checks X and y, and holds the settings to those of scikit-learn's own estimator."""
        self._validate_params()
        return validate_data(self, *data, dtype=FLOATS, **checks)

    def _fitted_rows(self, X: Any, **checks: Any) -> Array:
        """Checks that X has the columns that the fit had."""
        check_is_fitted(self)
        rows: Array = validate_data(self, X, reset=False, dtype=FLOATS, **checks)
        return rows
