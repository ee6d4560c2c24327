"""Every op, algorithm, precision and layout on random shapes, against PyTorch in FP64.

SWEEP_ROUNDS (1) repeats it with other shapes, SWEEP_SEED (0) changes them, and SWEEP_OPS="Conv GRU"
narrows it. SWEEP_SERVERS is how many servers share the work of compiling kernels.
"""

import importlib
import itertools
import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from service import DEVICES, Server

torch = pytest.importorskip("torch")

from sweep.case import DRAWERS, Setting  # noqa: E402 (they need PyTorch)
from sweep.trial import Broken, Trial, Wrong  # noqa: E402

FAMILIES = ["elementwise", "reductions", "shapes", "norms", "pools"]
FAMILIES += ["products", "convolutions", "attention", "recurrent"]
for module in FAMILIES:
    importlib.import_module(f"sweep.{module}")

ON_GPU = DEVICES.startswith("cuda")
ROUNDS = int(os.environ.get("SWEEP_ROUNDS", 1))
SEED = os.environ.get("SWEEP_SEED", "0")
ONLY = os.environ.get("SWEEP_OPS", "").split()
SERVERS = int(os.environ.get("SWEEP_SERVERS", 4 if ON_GPU else 1))
THREADS_EACH = 5 if ON_GPU else 2
MOST_RESTARTS = 4
NATIVE = [("FP32", "native"), ("FP16", "native"), ("BF16", "native")]
NARROWED = ["tf32", "fp16", "bf16", "fp8", "int8"]
LEAST_RUNS = 3  # of each algorithm, for each op that lists it

# Ops that are not deep-learning primitives. Case files and ONNX's node tests check them.
OUT_OF_SCOPE = {
    "Adagrad",
    "Adam",
    "AffineGrid",
    "BitCast",
    "BitShift",
    "BitwiseAnd",
    "BitwiseNot",
    "BitwiseOr",
    "BitwiseXor",
    "BlackmanWindow",
    "CastLike",
    "CausalConvWithState",
    "CenterCropPad",
    "Col2Im",
    "Compress",
    "Constant",
    "ConstantOfShape",
    "ConvInteger",
    "CumProd",
    "CumSum",
    "DFT",
    "DeformConv",
    "DepthToSpace",
    "DequantizeLinear",
    "Det",
    "Dropout",
    "DynamicQuantizeLinear",
    "Einsum",
    "EyeLike",
    "GatherElements",
    "GatherND",
    "GlobalLpPool",
    "GridSample",
    "HammingWindow",
    "HannWindow",
    "ImageDecoder",
    "IsInf",
    "LRN",
    "LpNormalization",
    "LpPool",
    "MaxUnpool",
    "Mean",
    "MeanVarianceNormalization",
    "MelWeightMatrix",
    "Mod",
    "Momentum",
    "NegativeLogLikelihoodLoss",
    "NonMaxSuppression",
    "NonZero",
    "OneHot",
    "Pad",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
    "Range",
    "Resize",
    "ReverseSequence",
    "RoiAlign",
    "STFT",
    "ScatterElements",
    "ScatterND",
    "Shape",
    "Size",
    "SoftmaxCrossEntropyLoss",
    "SpaceToDepth",
    "TensorScatter",
    "Tile",
    "TopK",
    "Trilu",
    "Unique",
}
# Their own tests hold these to a distribution, to scikit-learn or to Qiskit.
TESTED_APART = {
    *("Bernoulli", "Multinomial", "Sample"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("DecisionTreeFit", "RandomForestFit", "ForestPredict", "KMeansFit", "KMeansPredict"),
    *("LinearRegressionFit", "LinearRegressionPredict", "PCAFit", "PCATransform", "TSNE"),
    "Circuit",
}


def family_of(op):
    return DRAWERS[op].__module__.removeprefix("sweep.")


def narrows(op):
    return op["precision"] and "FP32" in op["types"]


def settings_of(op):
    """A backward run also returns the forward results, which is enough for the simplest ops."""
    has_layouts = any(attribute["name"] == "channels_last" for attribute in op["attributes"])
    types = NATIVE + [("FP32", precision) for precision in NARROWED if narrows(op)]
    layouts = [False, True] if has_layouts else [False]
    directions = [True] if family_of(op["name"]) in FAMILIES[:3] else [False, True]
    repeats = 2 if op["name"] == "Attention" else 1  # it has the most forms
    seeds = [f"{SEED}/{index}" for index in range(ROUNDS * repeats)]
    choices = itertools.product(types, ["auto", *op["algorithms"]], layouts, directions, seeds)
    return [Setting(op["name"], *pair, *rest) for pair, *rest in choices]


class Seat:
    """A server that is replaced when it breaks, so that one bad kernel does not end the sweep."""

    def __init__(self, directories):
        self.directories = directories
        self.lock = threading.Lock()
        self.restarts = 0
        self.lost = False
        self.server = self.start()

    def start(self):
        return Server(self.directories.mktemp("sweep"), devices=DEVICES)

    def stop(self):
        self.server.stop()

    def replace(self, broken):
        with self.lock:
            if self.server is not broken:
                return
            broken.kill()
            self.lost = self.restarts == MOST_RESTARTS
            if not self.lost:
                self.server, self.restarts = self.start(), self.restarts + 1

    def attempt(self, setting):
        """Returns the Trial, and what went wrong or None."""
        for _ in range(2):
            trial, server = Trial(setting), self.server
            try:
                trial.run(server)
                return trial, None
            except Wrong as wrong:
                return trial, str(wrong)
            except Broken as broken:
                why = f"the server broke: {broken}"
                self.replace(server)
        return trial, why


class Findings:
    def __init__(self):
        self.lock = threading.Lock()
        self.failures = defaultdict(list)  # by family
        self.cases = Counter()  # by family
        self.steps = Counter()  # by op, algorithm, provider and precision
        self.shares = defaultdict(float)  # the most of its tolerance used, by precision

    def add(self, trial, failure):
        op = trial.setting.op
        with self.lock:
            self.cases[family_of(op)] += 1
            if failure:
                self.failures[family_of(op)].append(f"{trial}: {failure}")
            for report, precision, share in trial.passed:
                self.shares[precision] = max(self.shares[precision], share)
                kinds = {
                    (s["algorithm"], s["provider"], s["precision"]) for s in report["algorithms"]
                }
                self.steps.update((op, *kind) for kind in kinds)

    def runs(self, op, word):
        """How many right answers of the op used that algorithm or precision."""
        return sum(count for key, count in self.steps.items() if key[0] == op and word in key[1:])

    def summary(self):
        table = defaultdict(Counter)
        for (op, algorithm, provider, precision), count in self.steps.items():
            table[family_of(op), f"{algorithm}/{provider}"][precision] += count
        lines = []
        for family, count in sorted(self.cases.items()):
            lines.append(f"{family}: {count} cases, {len(self.failures[family])} failed")
            lines += [
                f"  {kind}: " + ", ".join(f"{name} {n}" for name, n in sorted(counts.items()))
                for (owner, kind), counts in sorted(table.items())
                if owner == family
            ]
        used = ", ".join(f"{name} {share:.0%}" for name, share in sorted(self.shares.items()))
        return "\n".join([*lines, f"the most of a tolerance that a right answer used: {used}"])


def sweep(seats, ops):
    torch.set_num_threads(1)
    settings = [setting for op in ops for setting in settings_of(op)]
    random.Random(0).shuffle(settings)  # spreads the slow plans
    pending, findings = iter(settings), Findings()

    def work(seat):
        while not seat.lost and (setting := next(pending, None)):
            findings.add(*seat.attempt(setting))

    with ThreadPoolExecutor(SERVERS * THREADS_EACH) as pool:
        list(pool.map(work, seats * THREADS_EACH))
    if left := len(list(pending)):
        findings.failures["all"].append(f"{left} cases never ran: the servers broke too often")
    return findings


def too_rare(findings, op):
    """A line for each of the op's algorithms and precisions that has too few right answers."""
    wanted = dict.fromkeys(op["algorithms"], LEAST_RUNS)
    if narrows(op):
        quantizes = family_of(op["name"]) != "recurrent"
        wanted |= dict.fromkeys(NARROWED if quantizes else NARROWED[:3], 1)
    counts = {word: findings.runs(op["name"], word) for word in wanted}
    return [f"{op['name']} ran {word} {n} times" for word, n in counts.items() if n < wanted[word]]


@pytest.fixture
def seats(tmp_path_factory):
    tmp_path_factory.getbasetemp()  # made once, before threads race for it
    with ThreadPoolExecutor(SERVERS) as pool:
        started = list(pool.map(Seat, [tmp_path_factory] * SERVERS))
    with ExitStack() as stack:
        for seat in started:
            stack.callback(seat.stop)
        yield started


def test_every_op_agrees_with_pytorch(seats, capsys):
    """It is one test, so that parallel runners do not each repeat the sweep."""
    started = time.monotonic()
    listed = seats[0].server.get("/v1/ops").ok()["ops"]
    ops = [op for op in listed if op["name"] in DRAWERS and (not ONLY or op["name"] in ONLY)]
    assert ops
    findings = sweep(seats, ops)
    with capsys.disabled():
        print(f"\n{findings.summary()}\nin {time.monotonic() - started:.0f} s on {DEVICES}")

    unchecked = {op["name"] for op in listed} - DRAWERS.keys() - OUT_OF_SCOPE - TESTED_APART
    lines = [f"{name} has no reference" for name in sorted(unchecked)]
    lines += sorted(line for family in findings.failures.values() for line in family)
    lines += [line for op in ops for line in too_rare(findings, op)]
    if lines:
        pytest.fail("\n".join([f"{len(lines)} faults:", *lines]), pytrace=False)
