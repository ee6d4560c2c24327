"""LSTM, GRU and RNN. PyTorch's modules lack some of ONNX's forms, so cells are spelled out."""

import torch

from sweep.case import Case, draws

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def lstm_cell(attributes, from_x, r, r_bias, h, c, peepholes):
    gates = (from_x + h @ r.T + r_bias).chunk(4, -1)
    order = (0, 3, 1, 2) if "gate_order" in attributes else range(4)
    enter, out, forget, fresh = (gates[place] for place in order)
    peep_enter, peep_out, peep_forget = (0, 0, 0) if peepholes is None else peepholes.chunk(3)
    c = (forget + peep_forget * c).sigmoid() * c + (enter + peep_enter * c).sigmoid() * fresh.tanh()
    return (out + peep_out * c).sigmoid() * c.tanh(), c


def gru_cell(attributes, from_x, r, r_bias, h, c, _):
    xs, hs = from_x.chunk(3, -1), (h @ r.T + r_bias).chunk(3, -1)
    order = (1, 0) if "gate_order" in attributes else (0, 1)
    update, reset = ((xs[place] + hs[place]).sigmoid() for place in order)
    if attributes["linear_before_reset"]:
        recalled = reset * hs[2]
    else:
        recalled = (reset * h) @ r.chunk(3)[2].T + r_bias.chunk(3)[2]
    return (1 - update) * (xs[2] + recalled).tanh() + update * h, c


def rnn_cell(_, from_x, r, r_bias, h, c, __):
    return (from_x + h @ r.T + r_bias).tanh(), c


CELLS = {"LSTM": lstm_cell, "GRU": gru_cell, "RNN": rnn_cell}


def run_direction(op, attributes, reverse, x, lengths, w, r, b, h, c, peepholes):
    zeros = x.new_zeros(x.shape[1], r.shape[1])
    h, c = (zeros if state is None else state for state in (h, c))
    w_bias, r_bias = (x.new_zeros(2 * len(w)) if b is None else b).chunk(2)
    ys = [zeros] * len(x)
    for step in reversed(range(len(x))) if reverse else range(len(x)):
        new_h, new_c = CELLS[op](attributes, x[step] @ w.T + w_bias, r, r_bias, h, c, peepholes)
        live = torch.tensor(True) if lengths is None else (step < lengths).unsqueeze(1)
        h, c, ys[step] = new_h.where(live, h), new_c.where(live, c), new_h * live
    return torch.stack(ys), h, c


def run_layer(op, attributes, x, w, r, b, lengths, h, c=None, peepholes=None):
    batch_first = attributes.get("layout")
    if batch_first:
        x, h, c = (None if t is None else t.transpose(0, 1) for t in (x, h, c))
    directions = []
    for index in range(len(w)):
        reverse = index == 1 or attributes["direction"] == "reverse"
        own = (None if t is None else t[index] for t in (w, r, b, h, c, peepholes))
        directions.append(run_direction(op, attributes, reverse, x, lengths, *own))
    y, h, c = map(torch.stack, zip(*directions, strict=True))
    if batch_first:
        results = y.permute(2, 1, 0, 3), h.transpose(0, 1), c.transpose(0, 1)
    else:
        results = y.transpose(0, 1), h, c
    return results if op == "LSTM" else results[:2]


@draws(*GATES)
def recurrent(draw):
    steps, batch = draw.randint(1, 12), draw.choice([8, draw.randint(1, 20)])
    width, hidden = draw.width(48), draw.choice([64, 128, draw.width(80), draw.width(80)])
    direction = draw.choice(["forward", "forward", "reverse", "bidirectional"])
    attributes = {"hidden_size": hidden, "direction": direction} | draw.some(layout=1)
    if draw.op != "RNN":
        attributes |= draw.some(gate_order="pytorch")
    if draw.op == "GRU":
        attributes["linear_before_reset"] = draw.randint(0, 1)
    ways, rows = 1 + (direction == "bidirectional"), GATES[draw.op] * hidden
    batch_first = "layout" in attributes
    state = [batch, ways, hidden] if batch_first else [ways, batch, hidden]
    inputs = [
        draw.normal([batch, steps, width] if batch_first else [steps, batch, width]),
        draw.normal([ways, rows, width], width**-0.5),
        draw.normal([ways, rows, hidden], 0.7 * hidden**-0.5),
        draw.maybe(draw.normal([ways, 2 * rows], 0.3), 0.7),
        draw.maybe(draw.integers([batch], 1, steps).int(), 0.3),
        draw.maybe(draw.normal(state, 0.5)),
    ]
    if draw.op == "LSTM":
        inputs.append(draw.maybe(draw.normal(state, 0.5)))
        inputs.append(draw.maybe(draw.normal([ways, 3 * hidden], 0.3), 0.2))
    return Case(inputs, lambda *inputs: run_layer(draw.op, attributes, *inputs), attributes)
