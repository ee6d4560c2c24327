"""Each fuzzer's dictionary: the words of its seeds, its format's rarer ones, and edge numbers."""

import re
import struct

import onnx

EDGES = [0, -1, 2**15, 2**16, 2**31 - 1, 2**31, -(2**31), 2**32, 2**44, 2**63 - 1, -(2**63)]
NUMERALS = [*map(str, EDGES), "1e308", "1e-400", "-0.0", "NaN", "Infinity"]

WORDS = {
    "request": """ "shape":[0], "parameters":{} "attributes":{} "outputs":[] "repeat":{"count":2}
        "precision":"int8" "precision":"fp8" "precision":"bf16" "strict":true "fusion":false
        "deterministic":true "report":"profile" "autotune":"now" "workspace_limit":0 "devices":[0]
        "algorithm":"fft" "algorithm":"winograd" "until": "last":true "store":"y" "persist":true
        "ttl_s":1 "train": "y.grad":1, "repeat.index" "@x" "@w" "@b" null true \\u0000 \\ud800 [[]]
        """,
    "npy": "'descr': 'fortran_order': 'shape': True False () (0,) '|O' '<V2' [( 1L",
    "safetensors": '"dtype": "shape": "data_offsets": "U64" "F16" "F8_E5M2" [] {} null',
    "csv": """ label= datatype= columns= drop= delimiter= decimal= encoding= header= footer= skip=
        ragged=pad missing= classes= unlabelled= true false comma semicolon tab pipe space point
        windows-1252 BOOL FP16 UINT64 sep=; "" NA #N/A Total 1,234.5 1.234,5 (1) 5% $1 \ufeff
        \u2212 \u00a0 \u20ac 2024-01-02 """,
    "qasm": """ OPENQASM include "stdgates.inc" "qelib1.inc" qreg creg qubit bit gate opaque input
        const let def for in while if else measure reset barrier gphase ctrl@ negctrl(2)@ inv@
        pow(0.5)@ float[64] angle[8] int uint bool [0:2] [-1] {0,1} -> == ** << ++ $0 /* */ // pi
        \u03c0 """,
}


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def onnx_words() -> set[bytes]:
    """Names with their lengths, as protobuf writes them."""
    schemas = onnx.defs.get_all_schemas()
    names = {name for schema in schemas for name in [schema.name, *schema.attributes]}
    return {varint(len(name)) + name.encode() for name in names} | set(map(varint, EDGES))


def dictionary(name: str, seeds: list[bytes]) -> set[bytes]:
    if name == "onnx":
        return onnx_words()
    if name not in WORDS:
        return {struct.pack("<q", number) for number in EDGES}
    words = {word.encode() for word in [*WORDS[name].split(), *NUMERALS]}
    pattern = rb'"[A-Za-z][\w.]{1,30}"' if name == "request" else rb"[A-Za-z]\w{1,12}"
    return words | {word for seed in seeds for word in re.findall(pattern, seed)}


def write_entry(word: bytes) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n'
