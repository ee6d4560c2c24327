"""A Cirq sampler and simulator that runs on a tensorpost server."""

from ._simulator import Simulator

Sampler = Simulator

__all__ = ["Sampler", "Simulator"]
