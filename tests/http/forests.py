"""Fits and predicts, and reads and writes the `forest` format as docs/forests.md describes it."""

from dataclasses import dataclass

import numpy as np
from learning import arrays_of, post_op, run_op

LEAF = 0xFFFFFFFF
MISSING_LEFT = 1 << 31
FP64, INT64 = 11, 7
COUNTS = [(name, "<u4") for name in ["features", "classes", "trees", "depth", "nodes", "votes"]]
HEADER = np.dtype(
    [
        *[("magic", "S8"), ("version", "<u4"), ("dtype", "<u4"), ("checksum", "<u8")],
        *COUNTS,
        *[("label_bytes", "<u8"), ("unused", "<u8")],
    ]
)
NODE = np.dtype(
    {
        "names": ["number", "first", "count", "feature", "link"],
        "formats": ["<f8", "<u4", "<u4", "<u4", "<u4"],
        "offsets": [0, 0, 4, 8, 12],
    }
)
VOTE = np.dtype([("label", "<u4"), ("weight", "<u4")])
START = np.dtype([("node", "<u4"), ("vote", "<u4")])


def fit_tree(server, x, y, task="classification", **attributes):
    return run_op(server, "DecisionTreeFit", x, y, task=task, **{"random_state": 0} | attributes)


def fit_forest(server, x, y, task="classification", **attributes):
    return run_op(server, "RandomForestFit", x, y, task=task, **{"random_state": 0} | attributes)


def predict(server, x, forest, output="y"):
    return arrays_of(post_op(server, "ForestPredict", [x, forest], outputs=[output]))[output]


@dataclass
class Parts:
    """Views of a copy of a forest's bytes."""

    data: np.ndarray
    header: np.ndarray
    nodes: np.ndarray
    votes: np.ndarray
    starts: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, forest):
        data = forest.copy()
        header = data[: HEADER.itemsize].view(HEADER)[0]
        at, sections = HEADER.itemsize, []
        counts = [header["nodes"], header["votes"], header["trees"] + 1]
        for dtype, count in zip([NODE, VOTE, START], counts, strict=True):
            sections.append(data[at : (at := at + int(count) * dtype.itemsize)].view(dtype))
        return cls(data, header, *sections, data[at:])

    def splits(self):
        return self.nodes[self.nodes["feature"] != LEAF]


def seal(data):
    """Sets the checksum."""
    words = data.view("<u8")
    words[2] = 0
    bits = words + np.arange(1, len(words) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    words[2] = (bits ^ (bits >> np.uint64(31))).sum(dtype=np.uint64)
    return data


def converted(model):
    """A forest with the trees of a scikit-learn ensemble."""
    labels = np.array(getattr(model, "classes_", []), np.int64)
    nodes, votes, starts = [], [], [(0, 0)]
    for tree in (estimator.tree_ for estimator in model.estimators_):
        own = np.zeros(tree.node_count, NODE)
        is_leaf = tree.children_left < 0
        sides = tree.missing_go_to_left.astype(np.int64) * MISSING_LEFT
        own["number"] = np.where(is_leaf, tree.value[:, 0, 0], tree.threshold)
        own["feature"] = np.where(is_leaf, LEAF, tree.feature + sides)
        own["link"] = np.where(is_leaf, 0, tree.children_right - np.arange(len(own)))
        for leaf in np.flatnonzero(is_leaf & (len(labels) > 0)):
            weights = np.rint(tree.value[leaf, 0] * tree.weighted_n_node_samples[leaf])
            own["first"][leaf], own["link"][leaf] = len(votes) - starts[-1][1], weights.sum()
            own["count"][leaf] = np.count_nonzero(weights)
            votes += [(label, weights[label]) for label in np.flatnonzero(weights)]
        nodes.append(own)
        starts.append((starts[-1][0] + len(own), len(votes)))
    depth = max(estimator.get_depth() for estimator in model.estimators_)
    counts = (model.n_features_in_, len(labels), len(nodes), depth, *starts[-1])
    header = (b"TPFOREST", 1, INT64 if len(labels) else FP64, 0, *counts, labels.nbytes, 0)
    sections = [np.array(header, HEADER), *nodes, np.array(votes, VOTE), np.array(starts, START)]
    data = b"".join(section.tobytes() for section in [*sections, labels])
    return seal(np.frombuffer(data, np.uint8).copy())
