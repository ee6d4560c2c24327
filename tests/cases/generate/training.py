"""Cases for training loops, which must follow PyTorch's losses and end with its weights."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from common import Json, case, expectation, random, request, write
from torch.nn import functional

Tensors = dict[str, torch.Tensor]
MOMENTUM = {"alpha": 0.9, "beta": 1, "norm_coefficient": 0.01, "mode": "standard"}
TOLERANCES = {"native": (1e-4, 1e-4), "bf16": (0.03, 0.02)}
WORDS, WIDTH, HEADS, LENGTH, ROWS = 11, 16, 2, 6, 3


def node(op: str, inputs: str, outputs: str, **attributes: Any) -> Json:
    names = {"inputs": inputs.split(), "outputs": outputs.split()}
    return {"op": op, **names, "attributes": attributes}


def loop(
    nodes: list[Json], data: Json, weights: Tensors, op: str, rate: float, **attributes: Any
) -> Json:
    """The body of a request in which `op` descends `loss`, from states of zeros."""
    kinds = ["", ".v", ".h"] if op == "Adam" else ["", ".v"]
    fed = [name + kind for kind in kinds for name in weights]
    zeros = {name + kind: torch.zeros_like(w) for kind in kinds[1:] for name, w in weights.items()}
    operands = [*weights, *(f"{name}.grad" for name in weights), *zeros]
    counting = node("Add", "repeat.index start", "t")
    step = node(op, " ".join(["rate", "t", *operands]), ".new ".join([*fed, ""]), **attributes)
    numbers = {"rate": rate, "start": int(op == "Adam"), "loss.grad": 1}
    feed = {name: f"{name}.new" for name in fed}
    inputs = data | weights | zeros | numbers
    return request(inputs, nodes=[*nodes, counting, step], repeat={"feed": feed})


def descend(
    weights: Tensors, loss_of: Callable[[Tensors], Any], steps: int, optimiser: Any, **settings: Any
) -> tuple[torch.Tensor, Tensors]:
    """In FP64. Gives each step's loss, and the last weights."""
    wide = {name: weight.double().clone().requires_grad_() for name, weight in weights.items()}
    stepper, losses = optimiser(wide.values(), **settings), []
    for _ in range(steps):
        stepper.zero_grad()
        loss = loss_of(wide)
        loss.backward()
        stepper.step()
        losses.append(loss.detach())
    return torch.stack(losses), {name: weight.detach() for name, weight in wide.items()}


def in_both_precisions(name: str, body: Json, losses: torch.Tensor, **last: Any) -> Iterator[Json]:
    body["repeat"]["count"] = len(losses)
    body["outputs"] = ["loss", *({"name": value, "last": True} for value in last)]
    wanted = [value.float() for value in (losses, *last.values())]
    for precision, tolerance in TOLERANCES.items():
        asked = body | {"parameters": {"precision": precision}}
        yield case(f"{name}, {precision}", "/v1/run", asked, expectation(wanted, tolerance))


def transformer() -> Iterator[Json]:
    """One causal block, whose embedding is also its head."""
    shapes = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"up": (32, WIDTH), "down": (WIDTH, 32)}
    shapes |= {"words": (WORDS, WIDTH), "places": (LENGTH, WIDTH)}
    weights = {name: random(shape, low=-0.25, high=0.25) for name, shape in shapes.items()}
    weights |= {"gain": random([WIDTH], low=0.75, high=1.25), "shift": random([WIDTH]) / 8}
    weights["up_bias"] = random([32]) / 8
    text = random((ROWS, LENGTH + 1), torch.int64, 0, WORDS - 1)
    tokens, targets = text[:, :-1], text[:, 1:]

    def loss_of(w: Tensors) -> torch.Tensor:
        x = w["words"][tokens] + w["places"]
        normed = functional.layer_norm(x, [WIDTH], w["gain"], w["shift"])
        q, k, v = ((normed @ w[n].T).view(ROWS, LENGTH, HEADS, -1).transpose(1, 2) for n in "qkv")
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2) @ w["o"].T
        x = x + functional.gelu(x @ w["up"].T + w["up_bias"]) @ w["down"].T
        return functional.cross_entropy((x @ w["words"].T).transpose(1, 2), targets)

    nodes = [
        node("Gather", "words tokens", "embedded"),
        node("Add", "embedded places", "x"),
        node("LayerNormalization", "x gain shift", "normed"),
        *(node("Linear", f"normed {name}", name.upper()) for name in "qkv"),
        node("Attention", "Q K V", "mixed", is_causal=1, q_num_heads=HEADS, kv_num_heads=HEADS),
        node("Linear", "mixed o", "attended"),
        node("Add", "x attended", "y"),
        node("Linear", "y up up_bias", "wide"),
        node("Gelu", "wide", "active"),
        node("Linear", "active down", "narrow"),
        node("Add", "y narrow", "z"),
        node("Linear", "z words", "logits"),
        node("Transpose", "logits", "scores", perm=[0, 2, 1]),
        node("SoftmaxCrossEntropyLoss", "scores targets", "loss"),
    ]
    body = loop(nodes, {"tokens": tokens, "targets": targets}, weights, "Adam", 0.01, epsilon=1e-12)
    losses, _ = descend(weights, loss_of, 20, torch.optim.Adam, lr=0.01, eps=1e-12)
    yield from in_both_precisions("twenty steps of Adam on a transformer", body, losses)


def convolutional_net() -> Iterator[Json]:
    shapes = {"first": (8, 3, 3, 3), "second": (8, 8, 3, 3), "head": (4, 8)}
    weights = {name: random(shape, low=-0.5, high=0.5) for name, shape in shapes.items()}
    weights |= {"gain": random([8], low=0.75, high=1.25), "shift": random([8]) / 8}
    x, labels = random((6, 3, 6, 6)), random([6], torch.int64, 0, 3)
    mean, variance = torch.zeros(8).double(), torch.ones(8).double()

    def loss_of(w: Tensors) -> torch.Tensor:
        y = functional.conv2d(x.double(), w["first"], padding=1)
        mean.lerp_(y.detach().mean((0, 2, 3)), 0.1)
        variance.lerp_(y.detach().var((0, 2, 3), correction=0), 0.1)
        y = functional.batch_norm(y, None, None, w["gain"], w["shift"], training=True)
        y = functional.max_pool2d(y.relu(), 2)
        y = (y + functional.conv2d(y, w["second"], padding=1)).relu()
        return functional.cross_entropy(y.mean((2, 3)) @ w["head"].T, labels)

    nodes = [
        node("Conv", "x first", "a", pads=1),
        node("BatchNormalization", "a gain shift mean var", "b means vars", training_mode=1),
        node("Relu", "b", "c"),
        node("MaxPool", "c", "d", kernel_shape=2, strides=2),
        node("Conv", "d second", "e", pads=1),
        node("Add", "d e", "f"),
        node("Relu", "f", "g"),
        node("GlobalAveragePool", "g", "h"),
        node("Flatten", "h", "features"),
        node("Linear", "features head", "scores"),
        node("SoftmaxCrossEntropyLoss", "scores labels", "loss"),
    ]
    data = {"x": x, "labels": labels, "mean": mean.float(), "var": variance.float()}
    body = loop(nodes, data, weights, "Momentum", 0.01, **MOMENTUM)
    body["repeat"]["feed"] |= {"mean": "means", "var": "vars"}
    settings = {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.01}
    losses, _ = descend(weights, loss_of, 10, torch.optim.SGD, **settings)
    name = "ten steps of Momentum on a convolutional net"
    yield from in_both_precisions(name, body, losses, means=mean, vars=variance)


def optimisers() -> Iterator[Json]:
    nesterov = MOMENTUM | {"mode": "nesterov"}
    decay = {"decay_factor": 0.5, "epsilon": 0.125, "norm_coefficient": 0.25}
    pairs: list[tuple[str, Json, Any, Json]] = [
        ("Momentum", nesterov, "SGD", {"momentum": 0.9, "weight_decay": 0.01, "nesterov": True}),
        ("Momentum", MOMENTUM | {"beta": 0.25, "norm_coefficient": 0}, "SGD",
         {"momentum": 0.9, "dampening": 0.75}),
        ("Adagrad", decay, "Adagrad", {"lr_decay": 0.5, "eps": 0.125, "weight_decay": 0.25}),
        ("Adam", {"epsilon": 0, "norm_coefficient": 0.25}, "Adam",
         {"eps": 0, "weight_decay": 0.25}),
    ]  # fmt: skip
    nodes = [node("Mul", "a b", "product"), node("Sin", "product", "loss")]
    for dtype in (torch.float32, torch.float64):
        for op, attributes, peer, settings in pairs:
            weights = {"a": random((2, 5), dtype, 0.25), "b": random([5], dtype, 0.25)}
            body = loop(nodes, {}, weights, op, 0.0625, **attributes)
            body["repeat"]["count"] = 4
            body["outputs"] = [{"name": f"{name}.new", "last": True} for name in weights]
            _, last = descend(
                weights,
                lambda w: (w["a"] * w["b"]).sin().sum(),
                4,
                getattr(torch.optim, peer),
                lr=0.0625,
                **settings,
            )
            wanted = expectation([weight.to(dtype) for weight in last.values()])
            yield case(f"{op} of two tensors, {attributes}, {dtype}", "/v1/run", body, wanted)


if __name__ == "__main__":
    write("training", [*transformer(), *convolutional_net(), *optimisers()])
