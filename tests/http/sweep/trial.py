"""One case as a request, and the judgement of its reply."""

import json
import math
import re
from http.client import HTTPException
from pathlib import Path

import torch
from binary import Raw, raw_outputs, run_raw

from sweep.case import DRAWERS, Draw

TOLERANCES = json.loads(Path(__file__).with_name("tolerances.json").read_text())
TORCH_TYPES = {
    "FP64": torch.float64,
    "FP32": torch.float32,
    "FP16": torch.float16,
    "BF16": torch.bfloat16,
    "INT64": torch.int64,
    "INT32": torch.int32,
    "INT8": torch.int8,
    "UINT8": torch.uint8,
    "BOOL": torch.bool,
}
DATATYPES = {dtype: name for name, dtype in TORCH_TYPES.items()}


class Wrong(Exception):
    """The server's reply is not what it should be."""


class Broken(Exception):
    """The server can no longer answer, perhaps by another case's fault."""


def to_raw(tensor):
    data = tensor.detach().flatten().clone(memory_format=torch.contiguous_format)
    return Raw(
        DATATYPES[tensor.dtype], list(tensor.shape), data.view(torch.uint8).numpy().tobytes()
    )


def from_raw(raw):
    return torch.frombuffer(bytearray(raw.data), dtype=TORCH_TYPES[raw.datatype]).view(raw.shape)


def coarseness(precision):
    return TOLERANCES.get(precision, TOLERANCES["fp32"])["norm"]


def compare(name, got, expected, precision):
    """Returns the larger share of its two tolerances that the result uses."""
    if got.shape != expected.shape or got.is_floating_point() != expected.is_floating_point():
        raise Wrong(f"{name} is {got.dtype} {list(got.shape)}, not {list(expected.shape)}")
    if not expected.is_floating_point():
        if wrong := int((got != expected).sum()):
            raise Wrong(f"{name} differs in {wrong} of {got.numel()} places")
        return 0
    scale = float(expected.norm()) + 1
    difference = got.double() - expected
    errors = (difference.abs() / (expected.abs() + scale / math.sqrt(got.numel()))).flatten()
    at = int(errors.argmax())
    norm, element = float(difference.norm()) / scale, float(errors[at])
    allowed = TOLERANCES[precision]
    if not (norm <= allowed["norm"] and element <= allowed["element"]):
        raise Wrong(
            f"{name} is off by {norm:.2g} in norm and {element:.2g} at most, too much for "
            f"{precision}: [{at}] is {got.flatten()[at]:.5g}, not {expected.flatten()[at]:.5g}"
        )
    return max(norm / allowed["norm"], element / allowed["element"])


class Trial:
    def __init__(self, setting):
        self.setting = setting
        self.draw = Draw(setting)
        self.case = DRAWERS[setting.op](self.draw)
        self.names = ["" if x is None else f"x{i}" for i, x in enumerate(self.case.inputs)]
        self.inputs, self.expected = {}, {}
        self.compute_expected()
        self.parameters = {"precision": setting.precision, "algorithm": setting.algorithm}
        if self.draw.chance(0.15):
            self.parameters |= self.draw.choice([{"autotune": "now"}, {"deterministic": True}])
        self.passed = []  # for each right answer: its report, its precision, its share of tolerance

    def __str__(self):
        shapes = ", ".join("-" if x is None else str(list(x.shape)) for x in self.case.inputs)
        tail = " ".join(node["op"] for node in self.nodes())
        return (
            f"{tail} {self.setting.datatype}{' backward' * self.setting.backward} ({shapes}) "
            f"{json.dumps(self.case.attributes | self.parameters, separators=(',', ':'))}"
        ).replace('"', "")

    def add_input(self, name, tensor):
        """Returns the values that the server gets, in FP64 if they are floating."""
        floating = tensor.dtype == torch.float64
        sent = tensor.to(TORCH_TYPES[self.setting.datatype]) if floating else tensor
        self.inputs[name] = to_raw(sent)
        return sent.to(tensor.dtype)

    def compute_expected(self):
        operands, varying = [], {}
        for position, (name, tensor) in enumerate(zip(self.names, self.case.inputs, strict=True)):
            operands.append(self.add_input(name, tensor) if name else None)
            has_gradient = (
                name and tensor.is_floating_point() and position not in self.case.constant
            )
            if self.setting.backward and has_gradient:
                varying[name] = operands[-1].requires_grad_()
        results = self.case.reference(*operands)
        results = results if isinstance(results, tuple) else (results,)
        self.output_names = [f"y{i}" for i in range(len(results))]
        loss = 0
        for name, y in zip(self.output_names, results, strict=True):
            self.expected[name] = y.detach()
            if y.requires_grad:
                seed = self.add_input(f"{name}.grad", self.draw.normal(y.shape))
                if self.case.datatype:
                    self.inputs[f"{name}.grad"] = to_raw(seed.to(TORCH_TYPES[self.case.datatype]))
                loss = loss + (y * seed).sum()
        if torch.is_tensor(loss):
            gradients = torch.autograd.grad(loss, list(varying.values()), materialize_grads=True)
            self.expected |= {f"{x}.grad": dx for x, dx in zip(varying, gradients, strict=True)}

    def nodes(self):
        case = self.case
        own = self.names[: len(self.names) - case.residual]
        nodes = [{"op": self.setting.op, "inputs": own, "attributes": case.attributes}]
        for op, *others in [("Add", self.names[-1])] * case.residual + [(case.activation,)]:
            if op:
                between = nodes[-1]["outputs"] = [f"before {op}"]
                nodes.append({"op": op, "inputs": between + others})
        nodes[-1]["outputs"] = self.output_names
        return nodes

    def send(self, server):
        try:
            response = run_raw(
                server, self.inputs, self.nodes(), list(self.expected), self.parameters
            )
        except (OSError, HTTPException) as error:
            raise Broken(f"{error!r}; the log ends: {server.log()[-300:]!r}") from error
        if response.status == 503:
            raise Broken(response.json()["error"])
        return response

    def judge(self, response):
        """Holds the results to the coarsest precision that the report admits to."""
        if response.status != 200:
            raise Wrong(f"{response.status} {response.json()['error']}")
        report, own = response.json()["report"], self.setting.datatype.lower()
        ran = report["precision"]["compute"]
        if self.inputs["x0"].datatype in ("INT8", "UINT8"):
            own = "int8"
        narrow = {"tf32", "fp16", "bf16", "fp8", "int8"} & set(ran) - {own, self.setting.precision}
        if self.setting.precision == "fp16":
            narrow.discard("tf32")  # it holds every FP16 number exactly, so it is wider
        if any(coarseness(each) >= coarseness(self.setting.precision) for each in narrow):
            raise Wrong(f"it computed in {ran}")
        forced, steps = self.parameters["algorithm"], report["algorithms"]
        if forced != "auto" and all(step["algorithm"] != forced for step in steps):
            raise Wrong(f"no step ran {forced}: {[step['algorithm'] for step in steps]}")

        outputs, precision = raw_outputs(response), max([own, *ran], key=coarseness)
        datatype = self.case.datatype or self.setting.datatype
        if self.expected["y0"].is_floating_point() and outputs["y0"].datatype != datatype:
            raise Wrong(f"y0 is {outputs['y0'].datatype}, not {datatype}")
        try:
            share = max(
                compare(name, from_raw(outputs[name]), expected, precision)
                for name, expected in self.expected.items()
            )
        except Wrong as wrong:
            kinds = sorted({f"{step['algorithm']}/{step['provider']}" for step in steps})
            raise Wrong(f"{wrong}; by {' '.join(kinds)}") from None
        self.passed.append((report, precision, share))
        return ran

    def follow_refusal(self, server, response):
        """A refused algorithm must name those that fit, and they must."""
        named = re.search(r"those that do: ([a-z_, ]+)", response.json()["error"])
        if not named or self.parameters["algorithm"] == "auto":
            return response
        self.parameters["algorithm"] = self.draw.choice(named[1].split(", "))
        return self.send(server)

    def run(self, server):
        """After a fallback, `strict` must either refuse or deliver the precision."""
        response = self.send(server)
        if response.status == 400:
            response = self.follow_refusal(server, response)
        if self.setting.precision in ["native", *self.judge(response)]:
            return
        self.parameters["strict"] = True
        response = self.send(server)
        if response.status == 400 and response.json()["code"] == "unsupported":
            return
        if self.setting.precision not in (ran := self.judge(response)):
            raise Wrong(f"strict let it fall back to {ran}")
