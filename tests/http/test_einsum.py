"""Einsum as a contraction engine, against NumPy."""

from concurrent.futures import ThreadPoolExecutor
from math import prod

import numpy as np
import pytest
from binary import Raw, raw_outputs, run_raw
from service import DEVICES, wait_for

ON_GPU = DEVICES.startswith("cuda")
TYPES = {
    "FP16": np.float16,
    "FP32": np.float32,
    "FP64": np.float64,
    "COMPLEX64": np.complex64,
    "COMPLEX128": np.complex128,
    "INT8": np.int8,
    "UINT64": np.uint64,
}
TOLERANCES = {"FP16": 1e-2, "FP32": 2e-5, "COMPLEX64": 2e-5, "FP64": 1e-12, "COMPLEX128": 1e-12}


def symbol(index):
    """As opt_einsum spells them."""
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return letters[index] if index < len(letters) else chr(index + 140)


def random(rng, shape, datatype):
    if "INT" in datatype:
        return rng.integers(0, 100, shape).astype(TYPES[datatype])
    imaginary = 1j * rng.normal(size=shape) if "COMPLEX" in datatype else 0
    return np.asarray(rng.normal(size=shape) + imaginary).astype(TYPES[datatype])


def operands_of(rng, equation, sizes, datatype="FP64"):
    terms = equation.split("->")[0].split(",")
    return [random(rng, [sizes[letter] for letter in term], datatype) for term in terms]


def post(client, equation, operands, seed=None, outputs=("y",), **parameters):
    arrays = {f"x{i}": operand for i, operand in enumerate(operands)}
    node = {"op": "Einsum", "inputs": list(arrays), "outputs": ["y"]}
    node["attributes"] = {"equation": equation}
    arrays |= {} if seed is None else {"y.grad": seed}
    names = {np.dtype(dtype): name for name, dtype in TYPES.items()}
    inputs = {
        name: array
        if isinstance(array, str)
        else Raw(names[array.dtype], array.shape, array.tobytes())
        for name, array in arrays.items()
    }
    return run_raw(client, inputs, [node], list(outputs), parameters)


def arrays_of(response):
    raws = raw_outputs(response).values()
    return [np.frombuffer(raw.data, TYPES[raw.datatype]).reshape(raw.shape) for raw in raws]


def contraction_of(response):
    steps = response.ok()["report"]["algorithms"]
    return next(step["contraction"] for step in steps if "contraction" in step)


def expected(equation, operands):
    """Takes in one operand at a time, so that NumPy never meets too many letters."""
    text, output = equation.split("->")
    terms, total, held = text.split(","), np.ones((), operands[0].dtype), ""
    for i, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        letters = list(dict.fromkeys(held + term))
        later = output + "".join(terms[i + 1 :])
        kept = "".join(x for x in letters if x in later) if i + 1 < len(terms) else output
        a, b, c = ([letters.index(x) for x in word] for word in (held, term, kept))
        wide = (
            operand.astype(np.result_type(operand, float))
            if operand.dtype.kind in "fc"
            else operand
        )
        total, held = np.einsum(total, a, wide, b, c, optimize=wide.size > 999), kept
    return total


def assert_close(got, want, datatype="FP64"):
    assert got.dtype == TYPES[datatype] and got.shape == want.shape
    if "INT" in datatype:
        np.testing.assert_array_equal(got, want)
    else:
        assert np.abs(got - want).max() <= TOLERANCES[datatype] * max(np.abs(want).max(), 1)


def random_equation(rng, count):
    """With diagonals, indices that join many operands or one, scalars, and sizes of 1."""
    sizes = {symbol(i): int(rng.integers(1, 5)) for i in rng.choice(90, 7, replace=False)}
    terms = ["".join(rng.choice(list(sizes), rng.integers(5))) for _ in range(count)]
    used = sorted(set("".join(terms)))
    output = "".join(rng.permutation(used)[: rng.integers(4)]) if used else ""
    return f"{','.join(terms)}->{output}", sizes


def gradient(equation, operands, seed, which):
    """Einsum is linear in each operand, so a unit operand with indices of its own gives it."""
    text, output = equation.split("->")
    terms, shape = text.split(","), operands[which].shape
    unit = np.eye(prod(shape)).reshape(*shape, -1)
    terms[which] += symbol(999)
    probed = [*operands[:which], unit, *operands[which + 1 :], seed]
    return expected(f"{','.join(terms)},{output}->{symbol(999)}", probed).reshape(shape)


@pytest.mark.parametrize("datatype", TYPES)
def test_random_equations(server, datatype):
    rng = np.random.default_rng(1)
    for count in [1, 2, 3, 4, 5, 8] * (1 if datatype == "FP16" else 4):
        equation, sizes = random_equation(rng, count)
        operands = operands_of(rng, equation, sizes, datatype)
        (got,) = arrays_of(post(server, equation, operands))
        assert_close(got, expected(equation, operands), datatype)


@pytest.mark.parametrize("limit", [2**30, 2048])
def test_gradients_of_random_equations(server, limit):
    rng = np.random.default_rng(2)
    for count in [3, 4, 5] * 5:
        equation, sizes = random_equation(rng, count)
        operands = operands_of(rng, equation, sizes)
        seed = random(rng, expected(equation, operands).shape, "FP64")
        wanted = rng.permutation(count)[: rng.integers(1, count + 1)]
        names = [f"x{i}.grad" for i in wanted]
        got = arrays_of(post(server, equation, operands, seed, names, workspace_limit=limit))
        for which, array in zip(wanted, got, strict=True):
            assert_close(array, gradient(equation, operands, seed, which))


# Products with and without permutations, long sums, and thin steps.
LARGE = [
    ("ij,jk->ik", {"i": 170, "j": 190, "k": 150}),
    ("ji,kj->ki", {"i": 170, "j": 190, "k": 150}),
    ("aibj,jcka,kd->dbcia", {"a": 3, "i": 21, "b": 9, "j": 70, "c": 5, "k": 31, "d": 40}),
    ("ajbi,jicd,c->bda", {"a": 40, "j": 12, "b": 35, "i": 16, "c": 5, "d": 6}),
    ("i,i,i->", {"i": 100_003}),
    ("ijk,kjl,l->i", {"i": 3, "j": 211, "k": 97, "l": 2}),
    ("ij,j,i->i", {"i": 1031, "j": 130}),
    ("abcdefg,cfx,->gxabde", {"a": 7, "b": 6, "c": 2, "d": 9, "e": 5, "f": 3, "g": 8, "x": 4}),
    ("abcde->edbac", {"a": 64, "b": 3, "c": 7, "d": 5, "e": 37}),
]


@pytest.mark.parametrize("datatype", ["FP32", "COMPLEX64", "COMPLEX128"])
@pytest.mark.parametrize(("equation", "sizes"), LARGE)
def test_each_kind_of_step(server, equation, sizes, datatype):
    operands = operands_of(np.random.default_rng(3), equation, sizes, datatype)
    (got,) = arrays_of(post(server, equation, operands))
    assert_close(got, expected(equation, operands), datatype)


@pytest.mark.parametrize("datatype", ["COMPLEX64", "COMPLEX128"])
def test_large_permutations(server, datatype):
    """A GPU takes them in tiles, unless their sizes are primes."""
    rng = np.random.default_rng(13)
    shapes = [(600, 500), (4099, 67), (2,) * 12 + (3, 5, 7), (6, 9, 5, 7, 4, 8, 5), (3, 128, 700)]
    for shape in shapes * (4 if ON_GPU else 1):
        x, order = random(rng, shape, datatype), rng.permutation(len(shape))
        letters = [symbol(axis) for axis in range(len(shape))]
        equation = f"{''.join(letters)}->{''.join(letters[axis] for axis in order)}"
        np.testing.assert_array_equal(arrays_of(post(server, equation, [x]))[0], x.transpose(order))


def test_a_ring_of_300_matrices_in_any_order(server):
    rng = np.random.default_rng(4)
    matrices = [np.linalg.qr(random(rng, (3, 3), "COMPLEX128"))[0] for _ in range(300)]
    order = rng.permutation(300)
    equation = ",".join(symbol(i) + symbol((i + 1) % 300) for i in order)
    (got,) = arrays_of(post(server, equation, [matrices[i] for i in order]))
    product = np.eye(3)
    for matrix in matrices:
        product = product @ matrix
    assert_close(got, np.trace(product), "COMPLEX128")


def test_an_implicit_output_follows_the_order_of_unicode(server):
    x = np.arange(24.0).reshape(2, 3, 4)
    assert_close(arrays_of(post(server, "λÀz", [x]))[0], x.transpose(2, 1, 0))


@pytest.mark.parametrize("datatype", ["FP16", "FP64"])
def test_intermediates_of_more_than_sixteen_axes(server, datatype):
    """Each two of the four share five indices, so any first step leaves twenty."""
    pairs = [(i, j) for i in range(4) for j in range(i)]
    terms = [[symbol(k) for k in range(30) if i in pairs[k // 5]] for i in range(4)]
    rng = np.random.default_rng(5)
    operands = [(random(rng, [2] * 15, datatype) / 16) for _ in terms]
    (got,) = arrays_of(post(server, ",".join(map("".join, terms)), operands))
    cubes = [operand.reshape(32, 32, 32) for operand in operands]
    assert_close(got, expected("abd,ace,bcf,def->", cubes), datatype)


def test_the_order_of_a_chain_is_the_best_one(server):
    """Cormen et al.'s example of a matrix chain, which takes 15,125 products."""
    sizes = dict(zip("abcdefg", [30, 35, 15, 5, 10, 20, 25], strict=True))
    equation = "ab,bc,cd,de,ef,fg->ag"
    operands = operands_of(np.random.default_rng(6), equation, sizes, "FP32")
    for precision in ["native", "bf16"]:
        response = post(server, equation, operands, precision=precision)
        assert contraction_of(response) == {"cost": 2 * 15_125, "slices": 1}
        computed = response.ok()["report"]["precision"]["compute"]
        assert ("bf16" in computed) == (precision == "bf16")


def test_orders_cost_at_most_twice_opt_einsums_greedy(server):
    opt_einsum = pytest.importorskip("opt_einsum")
    from opt_einsum.testing import rand_equation

    for seed in range(10):
        equation, shapes = rand_equation(50, 3, n_out=seed % 3, d_max=4, seed=seed)
        operands = [random(np.random.default_rng(seed), shape, "FP64") for shape in shapes]
        path, greedy = opt_einsum.contract_path(equation, *operands, optimize="greedy")
        response = post(server, equation, operands)
        assert contraction_of(response)["cost"] <= 2 * greedy.opt_cost
        assert_close(
            arrays_of(response)[0], opt_einsum.contract(equation, *operands, optimize=path)
        )


TETRAHEDRON = "abdx,ace,bcf,defy->yx"
EDGES = {"a": 12, "b": 13, "c": 16, "d": 9, "e": 10, "f": 14, "x": 2, "y": 3}


@pytest.mark.parametrize("datatype", ["FP32", "COMPLEX128"])
@pytest.mark.parametrize("limit", [50_000, 8192])
def test_a_workspace_limit_slices(server, datatype, limit):
    operands = operands_of(np.random.default_rng(7), TETRAHEDRON, EDGES, datatype)
    whole = contraction_of(post(server, TETRAHEDRON, operands))
    for _ in range(3):  # the later runs are replayed, onto the last one's output
        response = post(server, TETRAHEDRON, operands, workspace_limit=limit, report="steps")
        assert_close(arrays_of(response)[0], expected(TETRAHEDRON, operands), datatype)
    sliced = contraction_of(response)
    assert whole["slices"] == 1 < sliced["slices"] and sliced["cost"] >= whole["cost"]
    assert max(step["workspace_bytes"] for step in response.ok()["report"]["steps"]) <= limit


def test_gradients_through_slices(server):
    rng = np.random.default_rng(8)
    operands, seed = operands_of(rng, TETRAHEDRON, EDGES), random(rng, (3, 2), "FP64")
    names = ["x0.grad", "x2.grad"]
    got = arrays_of(post(server, TETRAHEDRON, operands, seed, names, workspace_limit=50_000))
    a, b, c, d = operands
    assert_close(got[0], expected("ace,bcf,defy,yx->abdx", [b, c, d, seed]))
    assert_close(got[1], expected("abdx,ace,defy,yx->bcf", [a, b, d, seed]))


def test_an_intermediate_larger_than_the_memory_is_sliced(start_server):
    small = start_server("--memory-limit", "16MiB")
    sizes = dict.fromkeys("abcd", 36)
    equation = "ai,bi,ci,di,abc,bcd,acd,abd->i"
    operands = operands_of(np.random.default_rng(9), equation, sizes | {"i": 2}, "COMPLEX128")
    response = post(small, equation, operands)
    assert contraction_of(response)["slices"] > 1
    assert_close(arrays_of(response)[0], expected(equation, operands), "COMPLEX128")


@pytest.mark.parametrize("backward", [False, True])
def test_requests_that_share_operands_batch(server, backward):
    rng = np.random.default_rng(10)
    _, *shared = operands_of(rng, TETRAHEDRON, EDGES)
    names = [f"einsum/{i}" for i in range(3)]
    for name, array in zip(names, shared, strict=True):
        server.put_array(name, array)
    owns = [random(rng, (12, 13, 9, 2), "FP64") for _ in range(16)]
    seed = np.ones((3, 2)) if backward else None
    equation = "abdx,ace,defy->bcf" if backward else TETRAHEDRON
    wants = [expected(equation, [own, *(shared[::2] if backward else shared)]) for own in owns]

    def run(own):
        operands = [own, *(f"@{name}" for name in names)]
        return post(server, TETRAHEDRON, operands, seed, ["x2.grad" if backward else "y"])

    def ran_in_a_batch():
        with ThreadPoolExecutor(len(owns)) as pool:
            responses = list(pool.map(run, owns))
        for response, want in zip(responses, wants, strict=True):
            assert_close(arrays_of(response)[0], want)
        return any(response.ok()["report"]["batch_size"] > 1 for response in responses)

    wait_for(ran_in_a_batch, "a batch")


def test_empty_operands_give_zeros(server):
    operands = [np.zeros(shape, np.complex64) for shape in [(2, 0), (0, 3), (3,)]]
    assert_close(arrays_of(post(server, "ij,jk,k->i", operands))[0], np.zeros(2), "COMPLEX64")


def test_what_cannot_be_run_is_refused(server):
    pairs = [(i, j) for i in range(16) for j in range(i)]
    terms = ["".join(symbol(k) for k, pair in enumerate(pairs) if i in pair) for i in range(16)]
    post(server, ",".join(terms), [np.ones([2] * 15, np.int8)] * 16).error(507, "order")
    operands = operands_of(np.random.default_rng(11), TETRAHEDRON, EDGES, "COMPLEX64")
    post(server, TETRAHEDRON, operands, workspace_limit=1).error(507, "workspace_limit", "bytes")
    post(server, TETRAHEDRON, operands, precision="bf16", strict=True).error(400, "bf16", "strict")
    post(server, "λ,λ", [np.ones(2), np.ones(3)]).error(400, "λ", "2 and 3")


@pytest.mark.skipif(not ON_GPU, reason="takes 20 GB")
def test_an_intermediate_of_more_than_2_to_the_31_numbers(server):
    rng = np.random.default_rng(12)
    a, b, c = (rng.uniform(size=(1300, 1300)).astype(np.float32) for _ in range(3))
    nodes = [
        {"op": "Einsum", "inputs": ["a", "b", "c"], "outputs": ["cube"]},
        {"op": "Einsum", "inputs": ["cube", "a", "b"], "outputs": ["y"]},
    ]
    for node, equation in zip(nodes, ["ij,jk,ik->ijk", "ijk,ij,jk->i"], strict=True):
        node["attributes"] = {"equation": equation}
    inputs = {
        name: Raw("FP32", x.shape, x.tobytes()) for name, x in zip("abc", [a, b, c], strict=True)
    }
    (got,) = arrays_of(run_raw(server, inputs, nodes, ["y"], {}))
    assert_close(got, expected("ij,jk,ik->i", [a * a, b * b, c]), "FP32")
