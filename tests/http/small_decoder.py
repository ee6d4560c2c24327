"""A decoder of one layer in several spellings, and ONNX's own evaluator to judge it by."""

import numpy as np
import pytest
from generation import Decoder
from model_runs import put_model

onnx = pytest.importorskip("onnx")
reference = pytest.importorskip("onnx.reference")

WORDS, HEADS = 37, 4

MODEL = """
<ir_version: 10, opset_import: ["": 23]>
decoder (int64[B, S] input_ids, int64[B, T] attention_mask, int64[B, S] position_ids,
         float[B, {shared}, P, {size}] past_key, float[B, {shared}, P, {size}] past_value)
    => (float[B, S, W] logits, float[B, {shared}, T, {size}] present_key,
        float[B, {shared}, T, {size}] present_value)
<int64 zero = {{0}}, int64 one = {{1}}, int64[1] at0 = {{0}}, int64[1] at1 = {{1}},
 int64[1] at2 = {{2}}, int64[1] last = {{-1}}, int64[2] at12 = {{1, 2}}, int64[2] at23 = {{2, 3}},
 int64[3] parts = {{{width}, {narrow}, {narrow}}}, int64[4] parted = {{0, 0, -1, {size}}},
 int64[3] joined = {{0, 0, -1}}, int64[5] group = {{1, 1, {group}, 1, 1}},
 int64[4] grouped = {{0, {heads}, -1, {size}}}, float scale = {{{scale}}}, float none = {{0}},
 float hidden = {{-1e35}}>
{{
    new = Shape<start = 1>(input_ids)
    old = Shape<start = 2, end = 3>(past_key)
    all = Add(old, new)
    first = Squeeze(old)
    end = Squeeze(all)
    queries = Range(first, end, one)
    keys = Range(zero, end, one)
    rows = Unsqueeze(queries, at1)
    {positions}
    words = Gather(word_table, input_ids)
    places = Gather(place_table, positions)
    x = Add(words, places)
    normed = LayerNormalization(x, gain, shift)
    qkv = MatMul(normed, w_qkv)
    q, k, v = Split<axis = 2>(qkv, parts)
    {mask}
    {attention}
    out = MatMul(mixed, w_out)
    y = Add(x, out)
    last_normed = RMSNormalization(y, gain)
    logits = MatMul(last_normed, w_head)
}}
"""

POSITIONS = {
    "given": "positions = Identity(position_ids)",
    "length": "positions = Identity(queries)",
    "summed": """
        counts = CumSum(attention_mask, one)
        earlier = Sub(counts, attention_mask)
        positions = Slice(earlier, old, all, at1)""",
    "total": """
        total = ReduceSum(attention_mask, at1)
        back = Sub(queries, end)
        positions = Add(total, back)""",
}

PADDED = """
    real = Cast<to = 9>(attention_mask)
    real4 = Unsqueeze(real, at12)
    seen = And(causal, real4)
    bias = Where(seen, none, hidden)"""
CAUSAL = "causal = LessOrEqual(keys, rows)"

MASKS = {
    "compared": CAUSAL + PADDED,
    "sliced": """
        starts = Concat<axis = 0>(old, at0)
        ends = Concat<axis = 0>(all, all)
        causal = Slice(triangle, starts, ends, at23)"""
    + PADDED,
    "flattened": CAUSAL
    + """
        batch = Shape<end = 1>(input_ids)
        count = Squeeze(batch)
        items = Range(zero, count, one)
        item_rows = Unsqueeze(items, at1)
        item_starts = Mul(item_rows, all)
        indices = Add(item_starts, keys)
        flat = Reshape(attention_mask, last)
        gathered = Gather(flat, indices)"""
    + PADDED.replace("attention_mask", "gathered"),
    "scattered": CAUSAL
    + """
        by_key = Transpose(attention_mask)
        shape = Shape(by_key)
        blank = ConstantOfShape<value = int64[1] {0}>(shape)
        from_end = Sub(keys, end)
        tuples = Unsqueeze(from_end, at1)
        picked = GatherND(by_key, tuples)
        filled = ScatterND(blank, tuples, picked)
        by_item = Transpose(filled)"""
    + PADDED.replace("attention_mask", "by_item"),
    "windowed": """
        before = LessOrEqual(keys, rows)
        distance = Sub(rows, keys)
        near = LessOrEqual(distance, at2)
        causal = And(before, near)"""
    + PADDED,
    "turned": CAUSAL
    + """
        far = Constant<value = int64[1] {-1000000}>()
        backwards = Slice(attention_mask, last, far, at1, last)
        forwards = Slice(backwards, last, far, at1, last)"""
    + PADDED.replace("attention_mask", "forwards"),
}

PIECES = "".join(
    f"""
    {name}_parted = Reshape({name}, parted)
    {name}_heads = Transpose<perm = [0, 2, 1, 3]>({name}_parted)"""
    for name in "qkv"
) + "".join(
    f"""
    present_{kind} = Concat<axis = 2>(past_{kind}, {kind[0]}_heads)
    {kind}_single = Unsqueeze(present_{kind}, at2)
    {kind}_repeated = Expand({kind}_single, group)
    {kind}_all = Reshape({kind}_repeated, grouped)"""
    for kind in ("key", "value")
)
PIECES += """
    turned = Transpose<perm = [0, 1, 3, 2]>(key_all)
    products = MatMul(q_heads, turned)
    scaled = Mul(products, scale)
    scores = Add(scaled, bias)
    weights = Softmax(scores)
    heads = MatMul(weights, value_all)
    tokens = Transpose<perm = [0, 2, 1, 3]>(heads)
    mixed = Reshape(tokens, joined)"""

ATTENTIONS = {
    "pieces": PIECES,
    "capped": PIECES.replace("Mul(products, scale)", "Tanh(products)"),
    "op": """mixed, present_key, present_value = Attention<q_num_heads = {heads},
        kv_num_heads = {shared}>(q, k, v, bias, past_key, past_value)""",
}


class SmallDecoder(Decoder):
    def __init__(self, client, size=8, shared=2, places=40, triangle=40, **spelling):
        super().__init__("small_decoder", 1, shared, size, masked=True)
        width, narrow = HEADS * size, shared * size
        sizes = {"size": size, "shared": shared, "heads": HEADS, "width": width, "narrow": narrow}
        text = MODEL.format(
            positions=POSITIONS[spelling.get("positions", "given")],
            mask=MASKS[spelling.get("mask", "compared")],
            attention=ATTENTIONS[spelling.get("attention", "pieces")].format(**sizes),
            group=HEADS // shared,
            scale=size**-0.5,
            **sizes,
        )
        random = np.random.default_rng(0)
        weights = {
            "word_table": random.normal(size=(WORDS, width)),
            "place_table": random.normal(size=(places, width)),
            "gain": random.uniform(0.5, 1.5, width),
            "shift": random.uniform(-0.5, 0.5, width),
            "w_qkv": random.normal(0, width**-0.5, (width, width + 2 * narrow)),
            "w_out": random.normal(0, 4 * width**-0.5, (width, width)),
            "w_head": random.normal(0, width**-0.5, (width, WORDS)),
        }
        weights = {name: weight.astype(np.float32) for name, weight in weights.items()}
        weights["triangle"] = np.tri(triangle, dtype=bool)[None, None]
        model = onnx.parser.parse_model(text)
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(weight, name) for name, weight in weights.items()
        )
        put_model(client, self.name, model.SerializeToString())
        self.evaluator = reference.ReferenceEvaluator(model)

    def caches(self, prefix):
        return [f"{prefix.split('_')[0]}_{kind}" for kind in ("key", "value")]

    def evaluate(self, text, mask):
        """The logits and the presents of a whole text at once. The mask may be its beginning's."""
        mask = np.pad(mask, ((0, 0), (0, text.shape[1] - mask.shape[1])), constant_values=1)
        empty = np.zeros((len(text), self.heads, 0, self.head_size), np.float32)
        inputs = {"input_ids": text, "attention_mask": mask, "past_key": empty, "past_value": empty}
        return self.evaluator.run(None, inputs | {"position_ids": (mask.cumsum(1) - 1).clip(0)})
