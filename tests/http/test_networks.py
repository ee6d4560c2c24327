"""Whole networks, as both of PyTorch's exporters write them, against PyTorch.

With TEST_PRETRAINED=1, the published models are downloaded and run too.
"""

import io
import os

import pytest
from model_runs import assert_near, put_model, run_model
from service import DEVICES

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("onnxscript")

pytestmark = pytest.mark.filterwarnings("ignore")
pretrained = pytest.mark.skipif(
    not os.environ.get("TEST_PRETRAINED"), reason="set TEST_PRETRAINED=1 to download models"
)
exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
TOLERANCES = {"native": 1e-4, "fp16": 5e-3, "bf16": 4e-2}
LAYERS, WORDS = 2, 120
OUTSIDE_LAYERS = 16  # steps for the embeddings, the mask and the head


class Vision(torch.nn.Module):
    axes = {0: "batch"}  # noqa: RUF012

    def __init__(self, net):
        super().__init__()
        self.net = net.eval()

    def forward(self, image):
        return self.net(image).logits

    @staticmethod
    def draw(batch, size):
        return {"image": torch.randn(batch, 3, size, size)}


class Text(Vision):
    axes = {0: "batch", 1: "length"}  # noqa: RUF012

    def forward(self, input_ids, attention_mask):
        return self.net(input_ids=input_ids, attention_mask=attention_mask)[0]

    @staticmethod
    def draw(batch, size):
        """Each row is padded more than the one before."""
        lengths = size - torch.arange(batch) * size // (batch + 1)
        mask = (torch.arange(size) < lengths[:, None]).long()
        return {"input_ids": torch.randint(WORDS, (batch, size)), "attention_mask": mask}


def disturbed(net):
    """Biases and norms start as zeros and ones, which would hide mistakes."""
    for name, tensor in net.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor += torch.rand_like(tensor) * 0.4 - (0 if "running_var" in name else 0.2)
    return net


def export(module, inputs, dynamo, **options):
    names, arguments = list(inputs), tuple(inputs.values())
    module.eval()
    if dynamo:
        free = {name: dict.fromkeys(module.axes, torch.export.Dim.DYNAMIC) for name in names}
        program = torch.onnx.export(
            module, arguments, input_names=names, dynamo=True, dynamic_shapes=free, verbose=False
        )
        return program.model_proto.SerializeToString()
    file, free = io.BytesIO(), dict.fromkeys(names, module.axes)
    torch.onnx.export(
        module, arguments, file, input_names=names, dynamo=False, dynamic_axes=free, **options
    )
    return file.getvalue()


def check(server, module, batch, size, precision="native", **parameters):
    inputs = module.draw(batch, size)
    with torch.no_grad():
        expected = module(**inputs).numpy()
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    run = run_model(server, "network", arrays, precision=precision, strict=True, **parameters)
    assert_near(run.outputs[0], expected, TOLERANCES[precision])
    assert "host" not in run.algorithms
    return run


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def device_server(server, start_server):
    """One whose device has a GPU's manners, and so its layout."""
    return start_server(devices="cpu-sim") if DEVICES == "cpu" else server


@exporters
def test_resnet(device_server, dynamo):
    config = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[32, 64], depths=[2, 1], num_labels=10
    )
    module = Vision(disturbed(transformers.ResNetForImageClassification(config)))
    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in module.modules())
    file = export(module, module.draw(2, 32), dynamo, do_constant_folding=False)
    put_model(device_server, "network", file)
    for batch, precision in [(1, "native"), (3, "native"), (1, "fp16"), (3, "bf16")]:
        run = check(device_server, module, batch, 32, precision)
        # Two pools and the classifier; in 16 bits, also a way in and a way out.
        assert len(run.steps) <= convolutions + (3 if precision == "native" else 5), run.steps
    assert len(check(device_server, module, 2, 32, fusion=False).steps) > 2 * convolutions


def conv_block(inputs, outputs, size=1, stride=1):
    convolution = torch.nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    torch.nn.init.kaiming_normal_(convolution.weight)
    return torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(outputs), torch.nn.SiLU())


class Detector(torch.nn.Module):
    """A small YOLO. Gives every box and score, and the boxes kept in the first image."""

    axes = Vision.axes
    STRIDE, BINS, CLASSES, MOST_OVERLAP = 4, 4, 3, 0.3

    def __init__(self, nms):
        super().__init__()
        self.nms = nms
        self.stem = torch.nn.Sequential(conv_block(3, 8, 3, 2), conv_block(8, 16, 3, 2))
        self.bottleneck, self.merge = conv_block(8, 8, 3), conv_block(24, 16)
        self.down, self.pyramid = conv_block(16, 8, 3, 2), conv_block(32, 16)
        self.head = torch.nn.Conv2d(32, 4 * self.BINS + self.CLASSES, 1)

    def features(self, image):
        kept, worked = self.stem(image).chunk(2, 1)
        fine = self.merge(torch.cat([kept, worked, worked + self.bottleneck(worked)], 1))
        pools = [self.down(fine)]
        for _ in range(3):
            pools.append(torch.nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = torch.nn.functional.interpolate(self.pyramid(torch.cat(pools, 1)), scale_factor=2)
        return torch.cat([coarse, fine], 1)

    def decode(self, grid):
        """Each side's distance from the cell's centre is the mean of a distribution over bins."""
        rows, columns = (torch.arange(size) + 0.5 for size in grid.shape[2:])
        y, x = torch.meshgrid(rows, columns, indexing="ij")
        centres = torch.stack([x, y], -1).reshape(-1, 2)
        bins, classes = grid.flatten(2).transpose(1, 2).split([4 * self.BINS, self.CLASSES], 2)
        weights = bins.reshape(grid.shape[0], -1, 4, self.BINS).softmax(3)
        before, after = (weights * torch.arange(self.BINS)).sum(3).chunk(2, 2)
        boxes = torch.cat([centres - before, centres + after], 2) * self.STRIDE
        return boxes, classes.sigmoid().amax(2)

    def forward(self, image):
        boxes, scores = self.decode(self.head(self.features(image)))
        likely = scores[0] > scores[0].mean()
        candidates = boxes[0][likely]
        return boxes, scores, candidates[self.nms(candidates, scores[0][likely], self.MOST_OVERLAP)]


@exporters
def test_detector(device_server, dynamo):
    module = disturbed(Detector(pytest.importorskip("torchvision").ops.nms))
    put_model(device_server, "network", export(module, Vision.draw(2, 32), dynamo))
    for batch, precision in [(1, "native"), (3, "native"), (2, "fp16")]:
        image = Vision.draw(batch, 32)["image"]
        with torch.no_grad():
            boxes, scores, kept = (tensor.numpy() for tensor in module(image))
        assert 1 < len(kept) < (scores[0] > scores[0].mean()).sum() < scores.shape[1]
        arrays = {"image": image.numpy()}
        run = run_model(device_server, "network", arrays, precision=precision, strict=True)
        # Rounding may change which boxes are kept.
        expected = [boxes, scores, kept] if precision == "native" else [boxes, scores]
        for actual, wanted in zip(run.outputs, expected, strict=False):
            assert_near(actual, wanted, TOLERANCES[precision])
        on_host = [step["ops"] for step in run.report["steps"] if step["algorithm"] == "host"]
        assert {op for ops in on_host for op in ops} == {"NonZero", "NonMaxSuppression"}, run.steps


def check_transformer(server, module, steps_per_layer):
    for batch, length in [(1, 5), (3, 16)]:
        check(server, module, batch, length)
    check(server, module, 2, 8, fusion=False)
    for batch, length, precision in [(1, 7, "bf16"), (4, 16, "fp16")]:
        run = check(server, module, batch, length, precision)
        assert run.algorithms.count("flash") == LAYERS, run.steps
        assert run.count("Transpose") == run.count("Transpose", "Softmax"), run.steps
        assert len(run.steps) <= LAYERS * steps_per_layer + OUTSIDE_LAYERS, run.steps
    return run


@exporters
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_bert(server, dynamo, attention):
    config = transformers.BertConfig(
        vocab_size=WORDS,
        hidden_size=64,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        intermediate_size=128,
        initializer_range=0.15,
        attn_implementation=attention,
    )
    module = Text(disturbed(transformers.BertModel(config, add_pooling_layer=False)))
    # Before opset 17, a layer norm is written in pieces.
    put_model(server, "network", export(module, module.draw(2, 6), dynamo, opset_version=14))
    # Q, K and V; their parting; attention; three more products; two norms.
    run = check_transformer(server, module, steps_per_layer=8)
    assert sum(step.count("MatMul") == 3 for step in run.steps) == 2 * LAYERS, run.steps
    assert run.count("MatMul", "Gelu" if dynamo else "Erf") == LAYERS, run.steps


@exporters
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_gpt2(server, dynamo, attention):
    config = transformers.GPT2Config(
        vocab_size=WORDS,
        n_embd=64,
        n_layer=LAYERS,
        n_head=4,
        initializer_range=0.15,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
        attn_implementation=attention,
    )
    module = Text(disturbed(transformers.GPT2LMHeadModel(config)))
    put_model(server, "network", export(module, module.draw(2, 6), dynamo, opset_version=17))
    run = check_transformer(server, module, steps_per_layer=8)
    assert run.count("Gemm", "Tanh") == LAYERS, run.steps


@pretrained
def test_pretrained_resnet(server):
    net = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    module = Vision(net)
    put_model(server, "network", export(module, module.draw(2, 224), dynamo=False))
    for batch in (1, 3):
        check(server, module, batch, 224)


@pretrained
@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "openai-community/gpt2"])
def test_pretrained_text(server, name):
    kind = transformers.AutoModelForCausalLM if "gpt2" in name else transformers.AutoModel
    module = Text(kind.from_pretrained(name, use_cache=False))
    put_model(server, "network", export(module, module.draw(2, 6), dynamo=False))
    for batch, length in [(1, 9), (3, 32)]:
        check(server, module, batch, length)


class Typed(Text):
    def forward(self, **inputs):
        return self.net(**inputs)[0]

    @staticmethod
    def draw(batch, size):
        return Text.draw(batch, size) | {"token_type_ids": torch.randint(2, (batch, size))}


@pretrained
def test_published_minilm(server):
    hub = pytest.importorskip("huggingface_hub")
    with open(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "rb") as file:
        put_model(server, "network", file.read())
    module = Typed(transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"))
    for batch, length in [(1, 9), (3, 32)]:
        check(server, module, batch, length)
    assert check(server, module, 2, 16, "fp16").algorithms.count("flash") == 6
