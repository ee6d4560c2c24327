"""Writes attention.jsonl: Attention from PyTorch, and RotaryEmbedding from complex numbers."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from common import Json, error_case, op_case, random, write
from torch.nn.functional import pad, scaled_dot_product_attention

Tensors = dict[str, torch.Tensor]

# [absolute, relative]. Weights and their gradients are rounded on the way, not only the result.
TOLERANCES = {
    torch.float32: (1e-5, 1e-4),
    torch.float16: (4e-3, 4e-3),
    torch.bfloat16: (3e-2, 3e-2),
}


def widened(inputs: Tensors) -> Tensors:
    return {
        name: value.double().requires_grad_() if value.is_floating_point() else value
        for name, value in inputs.items()
    }


def split_heads(x: torch.Tensor, count: int) -> torch.Tensor:
    return x.unflatten(2, (count, -1)).transpose(1, 2) if x.dim() == 3 else x


def bias_of(inputs: Tensors, attributes: Json, queries: int, keys: int) -> torch.Tensor:
    bias = torch.zeros(queries, keys, dtype=torch.float64)
    if "attn_mask" in inputs:
        mask = inputs["attn_mask"]
        mask = mask.double().log() if mask.dtype == torch.bool else mask
        bias = bias + pad(mask, (0, keys - mask.shape[-1]), value=-math.inf)
    if attributes.get("is_causal"):
        past = inputs["past_key"].shape[2] if "past_key" in inputs else 0
        bias = bias + torch.ones(queries, keys).tril(past).log()
    if "nonpad_kv_seqlen" in inputs:
        bias = bias + (torch.arange(keys) < inputs["nonpad_kv_seqlen"].view(-1, 1, 1, 1)).log()
    return bias


def attention(inputs: Tensors, attributes: Json) -> Tensors:
    q = split_heads(inputs["Q"], attributes.get("q_num_heads", 0))
    k, v = (split_heads(inputs[name], attributes.get("kv_num_heads", 0)) for name in "KV")
    if "past_key" in inputs:
        k, v = torch.cat([inputs["past_key"], k], 2), torch.cat([inputs["past_value"], v], 2)
    bias = bias_of(inputs, attributes, q.shape[2], k.shape[2])
    scale = attributes.get("scale", q.shape[3] ** -0.5)
    product = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT * scale
    softcap = attributes.get("softcap")
    capped = softcap * torch.tanh(product / softcap) if softcap else product
    # PyTorch has no softcap, so its effect goes in as a bias.
    mask = bias + (capped - product)
    y = scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
    stages = [product, capped, capped + bias, (capped + bias).softmax(-1)]
    return {
        "Y": y.transpose(1, 2).flatten(2) if inputs["Q"].dim() == 3 else y,
        "present_key": k,
        "present_value": v,
        "qk_matmul_output": stages[attributes.get("qk_matmul_output_mode", 0)],
    }


def rotary(inputs: Tensors, attributes: Json) -> Tensors:
    x = split_heads(inputs["X"], attributes.get("num_heads", 0))
    turn = torch.complex(inputs["cos_cache"], inputs["sin_cache"])
    turn = turn[inputs["position_ids"]] if "position_ids" in inputs else turn
    size = 2 * turn.shape[-1]
    shape, axis = ((-1, 2), -1) if attributes.get("interleaved") else ((2, -1), -2)
    pairs = torch.complex(*x[..., :size].unflatten(-1, shape).unbind(axis)) * turn.unsqueeze(1)
    y = torch.cat([torch.stack([pairs.real, pairs.imag], axis).flatten(-2), x[..., size:]], -1)
    return {"Y": y.transpose(1, 2).flatten(2) if inputs["X"].dim() == 3 else y}


def both_ways(
    name: str,
    op: str,
    inputs: Tensors,
    attributes: Json,
    outputs: Sequence[str] = ("Y",),
    **rest: Any,
) -> Json:
    """A case that asks for `outputs`, and for the gradient of every floating input."""
    formula: Callable[[Tensors, Json], Tensors] = attention if op == "Attention" else rotary
    dtype = next(iter(inputs.values())).dtype
    wide = widened(inputs)
    results = formula(wide, attributes)
    seed = random(results["Y"].shape, dtype, -1, 1)
    results["Y"].backward(seed.double())
    wanted = {output: results[output].detach().to(dtype) for output in outputs}
    for port, value in wide.items():
        if value.grad is not None:
            wanted[f"{port}.grad"] = value.grad.to(inputs[port].dtype)
    given, values = inputs | {"Y.grad": seed}, list(wanted.values())
    tolerance = TOLERANCES[dtype]
    return op_case(name, op, given, values, attributes, tolerance, outputs=list(wanted), **rest)


def operands(dtype: torch.dtype = torch.float32, **more: torch.Tensor) -> Tensors:
    shapes = {"Q": (2, 2, 3, 3), "K": (2, 1, 4, 3), "V": (2, 1, 4, 2)}
    return {name: random(shape, dtype) for name, shape in shapes.items()} | more


def attention_problems() -> Iterator[tuple[str, Tensors, Json]]:
    hides_a_row = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 0, 1, 1]], dtype=torch.bool)
    packed = {"Q": random((1, 3, 8)), "K": random((1, 2, 4)), "V": random((1, 2, 6))}
    past = {"past_key": random((1, 2, 3, 2)), "past_value": random((1, 2, 3, 3))}
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    yield "causal, in FP16", operands(torch.float16), {"is_causal": 1}
    yield "a masked row, in BF16", operands(torch.bfloat16, attn_mask=hides_a_row), {}
    yield "a masked row, causal", operands(attn_mask=hides_a_row), {"is_causal": 1}
    yield "a bias for each head", operands(attn_mask=random((2, 3, 4))), {"scale": -0.5}
    yield "a short bias and a softcap", operands(attn_mask=random((2, 1, 1, 3))), {"softcap": 1.5}
    yield "padded keys", operands(nonpad_kv_seqlen=torch.tensor([3, 0])), {}
    yield "values of another type", operands(torch.float16, V=random((2, 1, 4, 2))), {}
    yield "three axes", packed, heads | {"softmax_precision": 1}
    yield "three axes and a past", packed | past, heads | {"is_causal": 1}


def attention_cases() -> Iterator[Json]:
    for name, inputs, attributes in attention_problems():
        outputs = ["Y", "present_key", "present_value"] if "three axes" in name else ["Y"]
        for algorithm in ("flash", "unfused"):
            forced = {"parameters": {"algorithm": algorithm}}
            made = both_ways(
                f"{algorithm}: {name}", "Attention", inputs, attributes, outputs, **forced
            )
            made["steps"][0]["expect"]["algorithm"] = algorithm
            yield made
    for mode in range(4):
        attributes = {"qk_matmul_output_mode": mode, "softcap": 2, "is_causal": 1}
        inputs, outputs = operands(attn_mask=random((4,))), ["Y", "qk_matmul_output"]
        yield both_ways(f"scores in mode {mode}", "Attention", inputs, attributes, outputs)
    yield both_ways("a softmax in FP64", "Attention", operands(), {"softmax_precision": 11})
    words = dict(zip(("query", "key", "value"), operands().values(), strict=True))
    wanted = scaled_dot_product_attention(**words, is_causal=True, enable_gqa=True)
    yield op_case(
        "PyTorch's words", "scaled_dot_product_attention", words, [wanted], {"is_causal": True}
    )


def attention_errors() -> Iterator[Json]:
    def refused(name: str, mentions: list[str], attributes: Json, **more: torch.Tensor) -> Json:
        return error_case(name, "Attention", operands(torch.float32, **more), mentions, attributes)

    packed = {name: random((1, 2, 4)) for name in "QKV"}
    past = {"past_key": random((2, 1, 1, 3)), "past_value": random((2, 1, 2, 2))}
    yield refused("a matrix as Q", ["Q", "[2, 2]"], {}, Q=random((2, 2)))
    yield refused("three axes with no heads", ["q_num_heads"], {}, **packed)
    yield refused("keys of another size", ["K", "head size"], {}, K=random((2, 1, 4, 2)))
    yield refused("heads that form no groups", ["K", "divides"], {}, K=random((2, 3, 4, 3)))
    yield refused("too few values", ["V", "length"], {}, V=random((2, 1, 3, 2)))
    yield refused("a mask too long", ["attn_mask", "[2, 2, 3, 4]"], {}, attn_mask=random((5,)))
    yield refused("half a past", ["past_value"], {}, past_key=past["past_key"])
    yield refused("pasts of two lengths", ["past_value", "[2, 1, 1, 2]"], {}, **past)
    yield refused("too few lengths", ["nonpad_kv_seqlen"], {}, nonpad_kv_seqlen=torch.tensor([1]))
    yield refused("an unknown mode", ["qk_matmul_output_mode", "4"], {"qk_matmul_output_mode": 4})
    yield refused("an integer softmax", ["softmax_precision"], {"softmax_precision": 6})
    scores = {"outputs": ["qk_matmul_output"], "parameters": {"algorithm": "flash"}}
    yield error_case(
        "scores from flash", "Attention", operands(), ["flash", "unfused"], None, **scores
    )
    strict = {"algorithm": "flash", "precision": "int8", "strict": True}
    yield error_case("flash in INT8", "Attention", operands(), ["strict"], parameters=strict)


def rotary_cases() -> Iterator[Json]:
    def inputs(x: Sequence[int], cache: Sequence[int], ids: Any = None, **how: Any) -> Tensors:
        shapes = {"X": x, "cos_cache": cache, "sin_cache": cache}
        made = {name: random(shape, low=-1, high=1, **how) for name, shape in shapes.items()}
        return made | ({"position_ids": torch.tensor(ids)} if ids else {})

    op, ids, heads = "RotaryEmbedding", [[3, 0, 3], [1, 2, 3]], (2, 2, 3, 4)
    yield both_ways("rotary: halves", op, inputs(heads, (5, 2), ids), {})
    yield both_ways("rotary: FP16, no ids", op, inputs(heads, (2, 3, 2), dtype=torch.float16), {})
    yield both_ways("rotary: shared ids", op, inputs(heads, (5, 2), ids[:1]), {"interleaved": 1})
    for interleaved in (0, 1):
        attributes = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
        name = f"rotary: part of each head, interleaved {interleaved}"
        yield both_ways(name, op, inputs((2, 3, 12), (5, 2), ids), attributes)
    yield error_case("rotary: a far position", op, inputs(heads, (3, 2), ids), ["position 3"])
    yield error_case("rotary: odd heads", op, inputs((2, 2, 3, 3), (5, 1), ids), ["even"])
    yield error_case(
        "rotary: a wide cache", op, inputs(heads, (5, 4), ids), ["cos_cache", "[5, 2]"]
    )
    yield error_case("rotary: few ids", op, inputs(heads, (5, 2), [[0], [1]]), ["position_ids"])
    yield error_case("rotary: no heads", op, inputs((2, 3, 8), (5, 2), ids), ["num_heads"])


if __name__ == "__main__":
    write("attention", [*attention_cases(), *attention_errors(), *rotary_cases()])
