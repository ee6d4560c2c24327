"""Asks a stored decoder for tokens, as a user would."""

from dataclasses import dataclass

import numpy as np


def integers(array):
    array = np.asarray(array)
    return {"datatype": "INT64", "shape": list(array.shape), "data": array.ravel().tolist()}


def node(op, inputs, output, **attributes):
    return {"op": op, "inputs": inputs, "outputs": [output], "attributes": attributes}


@dataclass
class Decoder:
    name: str
    layers: int
    heads: int
    head_size: int
    masked: bool = False
    datatype: str = "FP32"

    def caches(self, prefix):
        return [f"{prefix}.{i}.{kind}" for i in range(self.layers) for kind in ("key", "value")]

    def request(self, prompt, count, mask=None, sampling=None, **parameters):
        """The outputs are each step's `token`, and its `scores`, which are the last logits."""
        prompt = np.asarray(prompt)
        pasts, presents = self.caches("past_key_values"), self.caches("present")
        shape = [len(prompt), self.heads, 0, self.head_size]
        inputs = {"input_ids": integers(prompt)}
        inputs |= {past: {"datatype": self.datatype, "shape": shape, "data": []} for past in pasts}
        feed = {"input_ids": "token"} | dict(zip(pasts, presents, strict=True))
        nodes = [
            node("Slice", ["logits"], "scores", starts=[-1], ends=[2**31], axes=[1]),
            node("Sample", ["scores"], "token", **(sampling or {"temperature": 0})),
        ]
        if self.masked:
            mask = np.ones_like(prompt) if mask is None else np.asarray(mask)
            inputs["attention_mask"] = integers(mask)
            inputs["position_ids"] = integers(np.maximum(mask.cumsum(1) - 1, 0))
            feed |= {"attention_mask": "next_mask", "position_ids": "next_position"}
            nodes += [
                node("Concat", ["attention_mask", "ones"], "next_mask", axis=1),
                node("Slice", ["position_ids"], "position", starts=[-1], ends=[2**31], axes=[1]),
                node("Add", ["position", "ones"], "next_position"),
            ]
        call = {
            "model": self.name,
            "inputs": {name: name for name in inputs},
            "outputs": {name: name for name in ["logits", *presents]},
        }
        return {
            "inputs": inputs | ({"ones": integers([[1]] * len(prompt))} if self.masked else {}),
            "nodes": [call, *nodes],
            "outputs": ["token", "scores"],
            "repeat": {"count": count, "feed": feed},
            "parameters": {"autotune": "off"} | parameters,
        }


def arrays(reply):
    return {
        each["name"]: np.array(each["data"]).reshape(each["shape"])
        for each in reply["outputs"]
        if "data" in each
    }


def by_item(reply):
    """The tokens as [batch, steps], and the scores as [batch, steps, words]."""
    outputs = arrays(reply)
    return outputs["token"][:, :, 0].T, outputs["scores"][:, :, 0].swapaxes(0, 1)


def count_steps(reply, algorithm):
    kinds = reply["report"]["algorithms"]
    return sum(kind["count"] for kind in kinds if kind["algorithm"] == algorithm)


def assert_cached(reply, layers):
    assert not reply["report"].get("warnings")
    assert count_steps(reply, "kv_cache") == layers, reply["report"]["algorithms"]


def assert_scores(actual, expected, tolerance):
    """Row by row, so that one bad step cannot hide among the others."""
    errors = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert actual.shape == expected.shape and errors.max() <= tolerance, errors
