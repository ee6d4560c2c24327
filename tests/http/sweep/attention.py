"""Attention, and the rotary embedding of its queries and keys."""

import math

import torch

from sweep.case import Case, draws


def split_heads(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2) if x.dim() == 3 else x


def join_heads(x):
    return x.transpose(1, 2).flatten(2)


def attend(attributes, q, k, v, mask, past_key, past_value, key_counts):
    packed = q.dim() == 3
    q = split_heads(q, attributes.get("q_num_heads"))
    k, v = (split_heads(x, attributes.get("kv_num_heads")) for x in (k, v))
    past, presents = 0, ()
    if past_key is not None:
        past = past_key.shape[2]
        presents = k, v = torch.cat([past_key, k], 2), torch.cat([past_value, v], 2)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))

    scores = q @ k.mT * attributes.get("scale", q.shape[-1] ** -0.5)
    if cap := attributes.get("softcap"):
        scores = cap * torch.tanh(scores / cap)
    seen = torch.ones_like(scores, dtype=torch.bool)
    if attributes.get("is_causal"):
        seen = seen.tril(past)
    if key_counts is not None:
        seen &= torch.arange(k.shape[2]) < key_counts.view(-1, 1, 1, 1)
    if mask is not None and mask.dtype == torch.bool:
        seen &= mask
    elif mask is not None:
        scores = scores + mask
    hidden = ~seen & seen.any(-1, keepdim=True)  # a row that sees nothing is zeroed instead
    y = (scores.masked_fill(hidden, -math.inf).softmax(-1) * seen) @ v
    return join_heads(y) if packed else y, *presents


def draw_mask(draw, batch, heads, queries, keys):
    shape = [*draw.broadcasting([batch, heads]), queries, keys]
    some_rows_blind = draw.flags(shape, 0.7) & draw.flags([queries, 1], 0.9)
    return draw.choice([None, None, some_rows_blind, draw.normal(shape)])


@draws("Attention")
def attention(draw):
    """It has no channels_last, so its two layouts, packed heads and split, are drawn here."""
    batch, key_heads = draw.randint(1, 2), draw.randint(1, 2)
    heads = key_heads * draw.randint(1, 3)
    queries = draw.choice([1, draw.width(144), draw.width(144), draw.width(144)])
    keys = queries if draw.chance() else draw.width(144)
    size = draw.choice([32, 64, 64, 128, draw.randint(2, 40)])
    value_size = size if draw.chance(0.8) else draw.width(48)
    q = draw.normal([batch, heads, queries, size])
    k, v = (draw.normal([batch, key_heads, keys, last]) for last in (size, value_size))

    attributes = draw.some(is_causal=1, scale=round(0.8 * size**-0.5, 3))
    if draw.chance(0.15):
        attributes["softcap"] = 2.0
    if draw.chance(0.4):
        q, k, v = map(join_heads, (q, k, v))
        attributes |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    past, cache = 0, [None, None, None]
    if draw.chance(0.25):
        past = draw.width(48)
        cache[:2] = (draw.normal([batch, key_heads, past, last]) for last in (size, value_size))
    elif "is_causal" not in attributes and draw.chance(0.3):
        cache[2] = draw.integers([batch], 1, keys)
    inputs = [q, k, v, draw_mask(draw, batch, heads, queries, past + keys), *cache]
    return Case(inputs, lambda *inputs: attend(attributes, *inputs), attributes)


@draws("RotaryEmbedding")
def rotary_embedding(draw):
    batch, heads, length = draw.randint(1, 3), draw.randint(1, 4), draw.randint(1, 40)
    pairs = draw.width(32)
    turned = draw.choice([pairs, draw.randint(1, pairs)])
    attributes = draw.some(interleaved=1)
    if turned < pairs:
        attributes["rotary_embedding_dim"] = 2 * turned
    x = draw.normal([batch, heads, length, 2 * pairs])
    if packed := draw.chance():
        x, attributes["num_heads"] = join_heads(x), heads
    positions = draw.maybe(draw.integers([batch, length], 0, 49))
    angles = draw.normal([batch, length, turned] if positions is None else [50, turned], 3)

    def reference(x, cos, sin, positions):
        x = split_heads(x, heads)
        cos, sin = ((t if positions is None else t[positions]).unsqueeze(1) for t in (cos, sin))
        shape, axis = ((turned, 2), -1) if "interleaved" in attributes else ((2, turned), -2)
        a, b = x[..., : 2 * turned].unflatten(-1, shape).unbind(axis)
        rotated = torch.stack([cos * a - sin * b, sin * a + cos * b], axis).flatten(-2)
        y = torch.cat([rotated, x[..., 2 * turned :]], -1)
        return join_heads(y) if packed else y

    return Case([x, angles.cos(), angles.sin(), positions], reference, attributes)
