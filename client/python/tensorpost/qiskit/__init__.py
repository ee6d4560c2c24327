"""A Qiskit back end, sampler and estimator that simulate on a tensorpost server."""

from ._backend import Backend
from ._primitives import EstimatorV2, SamplerV2

__all__ = ["Backend", "EstimatorV2", "SamplerV2"]
