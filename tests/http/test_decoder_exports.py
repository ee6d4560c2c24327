"""Decoders from transformers, exported with their pasts, against transformers itself.

With TEST_PRETRAINED=1, the published GPT-2 is downloaded and run too.
"""

import os
import sys

import numpy as np
import pytest
from generation import Decoder, arrays, assert_cached, assert_scores, by_item, count_steps
from model_runs import put_model
from service import DEVICES, ROOT
from test_client import run

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sys.path.append(str(ROOT / "client/examples"))
gpt2_fetch = pytest.importorskip("gpt2_fetch")

pytestmark = pytest.mark.filterwarnings("ignore")
ON_GPU = DEVICES.startswith("cuda")
TOLERANCES = {"native": 1e-4, "fp16": 1.5e-2, "bf16": 1e-1}
LAYERS, WORDS = 2, 123
SMALL = {"vocab_size": WORDS, "initializer_range": 0.15, "bos_token_id": 0, "eos_token_id": 0}
PROMPTS = ["The GPU is", "Once upon a time, there was a", "def fibonacci(n):\n    if n < 2:"]


def gpt2(attention, **sizes):
    sizes = sizes or SMALL | {"n_embd": 64, "n_layer": LAYERS, "n_head": 4, "n_positions": 48}
    config = transformers.GPT2Config(
        attn_implementation=attention, tie_word_embeddings=False, **sizes
    )
    return transformers.GPT2LMHeadModel(config)


def llama(attention):
    config = transformers.LlamaConfig(
        hidden_size=96,
        intermediate_size=136,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=2,
        attn_implementation=attention,
        **SMALL,
    )
    return transformers.LlamaForCausalLM(config)


def disturbed(net):
    """Biases and norms start as zeros and ones, which would hide mistakes."""
    for tensor in net.eval().requires_grad_(False).parameters():
        if tensor.ndim == 1:
            tensor += torch.rand_like(tensor) * 0.4 - 0.2
    return net


def store(server, net, masked=False, **options):
    if options.get("dynamo"):
        pytest.importorskip("onnxscript")
    put_model(server, "decoder", gpt2_fetch.export(net, masked, **options))
    _, heads, _, size = gpt2_fetch.past_shape(net.config, 1, 0)
    datatype = "FP16" if net.dtype == torch.half else "FP32"
    return Decoder("decoder", net.config.num_hidden_layers, heads, size, masked, datatype)


def check(server, decoder, net, batch, count, tolerance, **parameters):
    """Each step's scores must be those that the tokens before it give, with no cache."""
    prompt = torch.randint(net.config.vocab_size, (batch, 5))
    mask = (torch.arange(5) >= torch.arange(batch)[:, None] % 4 * decoder.masked).long()
    reply = server.post("/v1/run", decoder.request(prompt, count, mask, **parameters)).ok()
    assert_cached(reply, decoder.layers)
    tokens, scores = by_item(reply)
    text = torch.cat([prompt, torch.from_numpy(tokens[:, :-1])], 1)
    mask = torch.nn.functional.pad(mask, (0, count - 1), value=1)
    expected = net(text, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(0)).logits
    assert_scores(scores, expected[:, 4:].numpy(), tolerance)
    assert np.array_equal(tokens, scores.argmax(-1))
    return reply


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("masked", [False, True], ids=["plain", "masked"])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("family", [gpt2, llama])
def test_an_export_gets_a_cache(server, family, dynamo, attention, masked):
    net = disturbed(family(attention))
    decoder = store(server, net, masked, dynamo=dynamo)
    for batch, precision in [(1, "native"), (3, "native"), (10, "fp16")]:
        check(server, decoder, net, batch, 12, TOLERANCES[precision], precision=precision)


@pytest.mark.parametrize("family", [gpt2, llama])
def test_an_export_with_the_attention_op(server, family):
    net = disturbed(family("sdpa"))
    decoder = store(server, net, masked=True, dynamo=True, opset_version=23)
    check(server, decoder, net, 3, 12, TOLERANCES["native"])


@pytest.mark.parametrize("family", [gpt2, llama])
def test_an_export_in_half_precision(server, family):
    net = disturbed(family("eager")).half()
    decoder = store(server, net, opset_version=14)
    check(server, decoder, net.float(), 2, 12, TOLERANCES["fp16"])


@pytest.mark.parametrize("masked", [False, True], ids=["plain", "masked"])
def test_the_last_position_fills_the_cache(server, masked):
    net = disturbed(gpt2("sdpa"))
    decoder = store(server, net, masked)
    check(server, decoder, net, 2, 44, TOLERANCES["native"])
    response = server.post("/v1/run", decoder.request([[1, 2, 3, 4, 5]], 45))
    response.error(400, "step 44", "cache is full", "48 tokens", "the model")


@pytest.mark.skipif(not ON_GPU, reason="takes too long without a GPU")
def test_gpt2_small(server, tmp_path):
    net = disturbed(gpt2("sdpa", n_layer=12))
    decoder = store(server, net)
    prompt = torch.tensor([list(b"a text"), list(b"of six"), list(b"bytes.")])
    request = decoder.request(prompt, 50) | {"outputs": ["token"]}
    tokens = arrays(server.post("/v1/run", request).ok())["token"][:, :, 0].T
    expected = net.generate(prompt, max_new_tokens=50, min_new_tokens=50, do_sample=False)
    assert tokens.tolist() == expected[:, 6:].tolist()
    words = [chr(token) if token < 128 else f" {token}" for token in range(net.config.vocab_size)]
    (tmp_path / "words").write_text("".join(f"{word.encode().hex()}\n" for word in words))
    printed = run(server.url, "example_gpt2", "decoder", tmp_path / "words", "a text", "50", "0")
    assert printed.split() == "".join(words[token] for token in expected[0]).split()
    for batch, count, precision in [(1, 20, "fp16"), (16, 3, "fp16"), (2, 4, "bf16")]:
        reply = check(
            server, decoder, net, batch, count, TOLERANCES[precision], precision=precision
        )
        assert count_steps(reply, "thin") == 4 * 12 + 1


@pytest.mark.skipif(not os.environ.get("TEST_PRETRAINED"), reason="set TEST_PRETRAINED=1")
def test_pretrained_gpt2(server, tmp_path):
    net = transformers.AutoModelForCausalLM.from_pretrained(gpt2_fetch.MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2_fetch.MODEL)
    gpt2_fetch.write_vocabulary(tokenizer, tmp_path / "vocabulary.txt")
    decoder = store(server, net)
    for text in PROMPTS:
        prompt = tokenizer(text, return_tensors="pt").input_ids
        expected = net.generate(prompt, max_new_tokens=50, do_sample=False)[0]
        reply = server.post("/v1/run", decoder.request(prompt, 50) | {"outputs": ["token"]}).ok()
        assert_cached(reply, 12)
        assert arrays(reply)["token"].ravel().tolist() == expected[-50:].tolist()
        printed = run(
            server.url, "example_gpt2", "decoder", tmp_path / "vocabulary.txt", text, "50", "0"
        )
        assert printed == tokenizer.decode(expected) + "\n"
