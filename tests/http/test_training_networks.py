"""Exported networks are fine-tuned, and follow PyTorch's losses."""

import io

import numpy as np
import pytest
from model_runs import put_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.filterwarnings("ignore")
STEPS, RATE, EPSILON, WORDS, CLASSES = 20, 1e-3, 1e-9, 50, 5
TOLERANCES = {"native": 2e-3, "bf16": 4e-2}  # of the first loss


class Scores(torch.nn.Module):
    """Gives the classes on axis 1, as the loss takes them."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        masks = {} if x.is_floating_point() else {"attention_mask": (x >= 0).long()}
        logits = self.net(x, **masks).logits
        return logits.transpose(1, 2) if logits.ndim == 3 else logits


def images(config, kind):
    return Scores(kind(config)), torch.randn(8, 3, 32, 32), torch.randint(CLASSES, (8,))


def resnet():
    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}
    config = transformers.ResNetConfig(num_labels=CLASSES, layer_type="basic", **sizes)
    return images(config, transformers.ResNetForImageClassification)


def convnext():
    sizes = {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}
    config = transformers.ConvNextConfig(num_labels=CLASSES, layer_scale_init_value=0.5, **sizes)
    return images(config, transformers.ConvNextForImageClassification)


SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def vit():
    sizes = SIZES | {"intermediate_size": 64, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(num_labels=CLASSES, **sizes)
    return images(config, transformers.ViTForImageClassification)


def bert():
    quiet = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "pad_token_id": None}
    config = transformers.BertConfig(
        vocab_size=WORDS, intermediate_size=64, num_labels=CLASSES, **SIZES, **quiet
    )
    net = transformers.BertForSequenceClassification(config)
    return Scores(net), torch.randint(WORDS, (4, 12)), torch.randint(CLASSES, (4,))


def language(net):
    text = torch.randint(WORDS, (4, 13))
    return Scores(net), text[:, :-1].contiguous(), text[:, 1:].contiguous()


def gpt2():
    quiet = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False}
    config = transformers.GPT2Config(vocab_size=WORDS, n_positions=16, **SIZES, **quiet)
    return language(transformers.GPT2LMHeadModel(config))


def llama():
    sizes = SIZES | {"intermediate_size": 64, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(vocab_size=WORDS, use_cache=False, **sizes)
    return language(transformers.LlamaForCausalLM(config))


def export(net, x, dynamo):
    names = {"input_names": ["x"], "output_names": ["y"]}
    if dynamo:
        pytest.importorskip("onnxscript")
        program = torch.onnx.export(net, (x,), dynamo=True, verbose=False, optimize=False, **names)
        return program.model_proto.SerializeToString()
    file, mode = io.BytesIO(), torch.onnx.TrainingMode.TRAINING
    torch.onnx.export(
        net, (x,), file, dynamo=False, training=mode, do_constant_folding=False, **names
    )
    return file.getvalue()


def peer_losses(net, x, labels):
    optimiser, losses = torch.optim.Adam(net.parameters(), RATE, eps=EPSILON), []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    ("make", "dynamo"),
    [(make, False) for make in (resnet, convnext, vit, bert, gpt2, llama)]
    + [(make, True) for make in (resnet, bert, llama)],
)
def test_twenty_steps_of_adam(server, make, dynamo):
    torch.manual_seed(0)
    net, x, labels = make()
    name = f"tuning/{make.__name__}-{dynamo}"
    net.train(not dynamo)  # that exporter writes batch norms for inference in either mode
    put_model(server, name, export(net, x, dynamo))
    server.put_array(f"{name}/x", x.numpy())
    expected = peer_losses(net, x, labels)
    assert expected[-1] < 0.95 * expected[0]
    train = {"op": "Adam", "rate": RATE, "attributes": {"epsilon": EPSILON}, "freeze": []}
    if make is llama and dynamo:
        train["freeze"] = ["*inv_freq"]
    for precision, tolerance in TOLERANCES.items():
        call = {"model": name, "inputs": {"x": "x"}, "outputs": {"y": "scores"}}
        body = {
            "inputs": {"x": f"@{name}/x", "labels": labels.tolist(), "loss.grad": 1},
            "nodes": [
                call | {"weights": f"@{name}/{precision}", "train": train},
                {"op": "cross_entropy", "inputs": ["scores", "labels"], "outputs": ["loss"]},
            ],
            "outputs": ["loss"],
            "repeat": {"count": STEPS},
            "parameters": {"precision": precision, "autotune": "off"},
        }
        reply = server.post("/v1/run", body).ok()
        np.testing.assert_allclose(
            reply["outputs"][0]["data"], expected, 0, tolerance * expected[0]
        )
        assert "host" not in [entry["algorithm"] for entry in reply["report"]["algorithms"]]
