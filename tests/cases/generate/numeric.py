"""Writes numeric.jsonl: remainders, bits, Einsum, p-norms, losses and optimisers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from common import Json, error_case, op_case, random, write
from torch.nn import functional

F64 = torch.float64
EQUATIONS: dict[str, list[tuple[int, ...]]] = {
    "ij,jk": [(2, 3), (3, 4)],
    "bhqd,bhkd->bhqk": [(2, 2, 3, 2), (2, 2, 2, 2)],
    "bij, jk, bk -> ib": [(2, 3, 2), (2, 4), (2, 4)],
    "...ij,...jk": [(2, 1, 2, 3), (3, 3, 2)],
    "...ii->...i": [(2, 3, 3)],
    "iji,j": [(3, 2, 3), (2,)],
    "iii": [(3, 3, 3)],
    "i,j->ji": [(2,), (3,)],
    "ij,ij->i": [(2, 1), (2, 3)],
    "aB": [(2, 3)],
    "i...->": [(2, 3)],
    ",i": [(), (3,)],
    "ij,jk->ki": [(2, 0), (0, 3)],
}


def backward(
    op: str,
    inputs: dict[str, torch.Tensor],
    output: str,
    function: Callable[..., torch.Tensor],
    attributes: Json,
) -> Json:
    """A case that checks an op's result and the gradient of its first input."""
    first, *rest = inputs.values()
    leaf = first.clone().requires_grad_()
    result = function(leaf, *rest)
    seed = random(result.shape, result.dtype)
    wanted = [result.detach(), *torch.autograd.grad(result, leaf, seed)]
    name = f"{op} and its gradient, {len(inputs)} inputs, {attributes}"
    outputs = [output, f"{next(iter(inputs))}.grad"]
    return op_case(name, op, inputs | {f"{output}.grad": seed}, wanted, attributes, outputs=outputs)


def elementwise() -> Iterator[Json]:
    for name in ("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"):
        x = random((4,), F64, -0.9, 0.9) + 2 * (name == "Acosh")
        yield backward(name, {"input": x}, "output", getattr(torch, name.lower()), {})
    for dtype in (torch.int8, torch.int64):
        a = torch.tensor([7, -7, 7, -7, 6, -128], dtype=dtype)
        b = torch.tensor([3, 3, -3, -3, -3, -1], dtype=dtype)
        yield op_case(f"Mod of {dtype}", "Mod", [a, b], [a % b])
        yield op_case(f"fmod of {dtype}", "Mod", [a, b], [a.fmod(b)], {"fmod": 1})
        for name, want in {"And": a & b, "Or": a | b, "Xor": a ^ b}.items():
            yield op_case(f"Bitwise{name} of {dtype}", f"Bitwise{name}", [a, b], [want])
    yield error_case("Mod by zero", "Mod", [a, b * 0], ["zero"])
    yield error_case("Mod of floats needs fmod", "Mod", [1.5, 2], ["fmod"])
    yield backward("Mod", {"A": a.double(), "B": b.double()}, "C", torch.fmod, {"fmod": 1})
    kinds: list[Any] = [np.uint8, np.uint32, np.uint64]
    for kind in kinds:
        bits, places = np.array([255, 3, 129, 77], kind), np.array([1, 7, 32, 64], kind)
        for side, moved in {"LEFT": bits << places, "RIGHT": bits >> places}.items():
            name = f"BitShift {side} of {kind.__name__}"
            yield op_case(name, "BitShift", [bits, places], [moved], {"direction": side})
        yield op_case(f"BitwiseNot of {kind.__name__}", "BitwiseNot", [bits], [~bits])


def conversions() -> Iterator[Json]:
    x = torch.tensor([1.5, -torch.inf, torch.inf, -2.75])
    for low, high in ((1, 1), (1, 0), (0, 1), (0, 0)):
        want = (x.isneginf() & bool(low)) | (x.isposinf() & bool(high))
        flags = {"detect_negative": low, "detect_positive": high}
        yield op_case(f"IsInf {low} {high}", "IsInf", [x], [want], flags)
    yield op_case("CastLike", "CastLike", [x, torch.zeros(0).half()], [x.half()])
    yield op_case("BitCast", "BitCast", [x], [x.view(torch.int32)], {"to": "INT32"})
    octets = torch.tensor([0, 1, 200], dtype=torch.uint8)
    yield op_case("BitCast to BOOL", "BitCast", [octets], [octets != 0], {"to": "BOOL"})
    yield error_case("BitCast to a wider type", "BitCast", [x], ["wide"], {"to": "FP64"})
    large = torch.tensor([60000, 1]).half()
    yield op_case("Mean does not overflow", "Mean", [large] * 3, [large])
    kept = [x, torch.ones(4, dtype=torch.bool)]
    yield op_case("Dropout of nothing", "Dropout", [x, 0, True], kept, outputs=["output", "mask"])
    yield error_case("Dropout of everything", "Dropout", [x, 1, True], ["ratio"])


def einsums() -> Iterator[Json]:
    for equation, shapes in EQUATIONS.items():
        operands = [random(shape) for shape in shapes]
        want = torch.einsum(equation, *operands)
        yield op_case(f"Einsum {equation}", "Einsum", operands, [want], {"equation": equation})
    x = random((3, 3), torch.int8, -100, 100)
    yield op_case("Einsum wraps", "Einsum", [x, x], [x @ x], {"equation": "ij,jk"})
    mistakes = {"ij,jk": "2 inputs", "i": "2 axes", "ii": "sizes", "ij->k": "output", "i2": "2"}
    for equation, word in (mistakes | {"ij->ii": "once", "ij->i,j": "one output"}).items():
        operands = [random((2, 3))]
        yield error_case(
            f"Einsum of {equation}", "Einsum", operands, [word], {"equation": equation}
        )


def p_norms(p: int) -> Iterator[Json]:
    def normalize(x: torch.Tensor) -> torch.Tensor:
        return functional.normalize(x, p, 1)

    def whole(x: torch.Tensor) -> Any:
        return torch.linalg.vector_norm(x, p, 2, keepdim=True)

    def pool(x: torch.Tensor) -> torch.Tensor:
        return whole(functional.pad(x, (1, 2)).unfold(2, 3, 2).transpose(2, 3)).squeeze(2)

    x = random((1, 2, 4), F64)
    window = {"kernel_shape": 3, "strides": 2, "pads": 1, "ceil_mode": 1}
    yield backward("LpNormalization", {"input": x}, "output", normalize, {"p": p, "axis": 1})
    yield backward("GlobalLpPool", {"X": x}, "Y", whole, {"p": p})
    yield backward("LpPool", {"X": x}, "Y", pool, {"p": p} | window)


def norms() -> Iterator[Json]:
    def response(x: torch.Tensor) -> torch.Tensor:
        return functional.local_response_norm(x, 3, 0.5, 0.75, 2)

    def standardize(x: torch.Tensor) -> torch.Tensor:
        variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
        return (x - mean) / (variance.sqrt() + 1e-9)

    x = random((2, 4, 1, 2), F64)
    yield backward("LRN", {"X": x}, "Y", response, {"size": 3, "alpha": 0.5, "bias": 2})
    # An even window reaches further up the channels, where PyTorch's reaches further down.
    even = functional.local_response_norm(x.flip(1), 2, 0.5).flip(1)
    yield op_case("LRN of even size", "LRN", [x], [even], {"size": 2, "alpha": 0.5})
    yield error_case("LRN of size 0", "LRN", [x], ["size"], {"size": 0})
    yield backward("MeanVarianceNormalization", {"X": x}, "Y", standardize, {})
    yield error_case("default axes", "MeanVarianceNormalization", [x[0]], ["3"])
    yield op_case("LpNormalization of zeros", "LpNormalization", [x * 0], [x * 0])
    yield error_case("LpNormalization with p 0", "LpNormalization", [x], ["p is 0"], {"p": 0})
    for p in (1, 2, 3):
        yield from p_norms(p)


def losses(op: str, ports: Sequence[str], output: str, function: Any) -> Iterator[Json]:
    scores, weight = random((2, 3, 2), F64), random((3,), F64, 0.5, 2)
    target = torch.tensor([[2, -5], [0, 1]])
    for reduction, weights in (("mean", []), ("mean", [weight]), ("sum", []), ("none", [weight])):
        options: Json = {"reduction": reduction, "ignore_index": -5}

        def loss(*tensors: torch.Tensor, options: Json = options) -> Any:
            return function(*tensors, **options)

        inputs = dict(zip(ports, [scores, target, *weights], strict=False))
        yield backward(op, inputs, output, loss, options)
    for wrong in (3, -1):
        labels = torch.tensor([[0, wrong], [0, 1]])
        yield error_case(f"{op} of class {wrong}", op, [scores, labels], [f"target {wrong} "])
    yield error_case(f"{op} of too few targets", op, [scores, target[0]], ["[2, 2]"])


def optimiser_step(op: str, make: Any, states: Sequence[str], attributes: Json) -> Json:
    """The second step of a PyTorch optimiser, on two tensors."""
    tensors = [random((3,), F64), random((2, 1), F64)]
    optimiser = make(tensors)
    seen = []
    for _ in range(2):
        gradients = [random(x.shape, F64, 0.5, 2) for x in tensors]
        for x, gradient in zip(tensors, gradients, strict=True):
            x.grad = gradient.clone()
        optimiser.step()
        held = [optimiser.state[x][state] for state in states for x in tensors]
        seen.append([value.clone() for value in tensors + held])
    inputs = [0.125, 2 if op == "Adam" else 1, *seen[0][:2], *gradients, *seen[0][2:]]
    names = [f"new{i}" for i in range(len(seen[1]))]
    return op_case(f"{op} with {attributes}", op, inputs, seen[1], attributes, outputs=names)


def optimisers() -> Iterator[Json]:
    def maker(kind: Any, **options: Any) -> Any:
        return lambda tensors: kind(tensors, lr=0.125, weight_decay=0.25, **options)

    decay: Json = {"norm_coefficient": 0.25}
    for mode, damping in (("standard", 0.25), ("nesterov", 0)):
        sgd = maker(torch.optim.SGD, momentum=0.5, dampening=damping, nesterov=not damping)
        attributes = decay | {"alpha": 0.5, "beta": 1 - damping, "mode": mode}
        yield optimiser_step("Momentum", sgd, ["momentum_buffer"], attributes)
    adagrad = maker(torch.optim.Adagrad, lr_decay=0.5, eps=1e-6)
    yield optimiser_step("Adagrad", adagrad, ["sum"], decay | {"decay_factor": 0.5})
    adam = maker(torch.optim.Adam, eps=0)  # PyTorch adds its epsilon after the correction
    yield optimiser_step("Adam", adam, ["exp_avg", "exp_avg_sq"], decay | {"epsilon": 0})
    yield error_case("Adam without a state", "Adam", [0.1, 1, [1], [1], [1]], ["3 tensors"])
    yield error_case("Adagrad of odd shapes", "Adagrad", [0.1, 1, [1], [1, 2], [1]], ["[2]"])


def main() -> None:
    likelihood = "NegativeLogLikelihoodLoss", ("input", "target", "weight"), "loss"
    entropy = "SoftmaxCrossEntropyLoss", ("scores", "labels", "weights"), "output"
    cases = [*elementwise(), *conversions(), *einsums(), *norms(), *optimisers()]
    cases += [
        *losses(*likelihood, functional.nll_loss),
        *losses(*entropy, functional.cross_entropy),
    ]
    write("numeric", cases)


if __name__ == "__main__":
    main()
