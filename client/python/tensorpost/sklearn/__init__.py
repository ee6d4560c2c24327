"""scikit-learn estimators that fit and predict on a tensorpost server.

What is fitted is kept in the estimator, so a pickle works with any server.
"""

from ._cluster import KMeans
from ._embedding import PCA, TSNE
from ._linear import LinearRegression, Ridge
from ._trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "PCA",
    "TSNE",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "KMeans",
    "LinearRegression",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
]
