"""ResNet-50 and BERT-base with random weights, each with a batch of inputs."""

from typing import Any

import torch


def resnet50() -> Any:
    """Its weights are the same in every process."""
    import torchvision  # only some rows need it

    torch.manual_seed(0)
    return torchvision.models.resnet50().eval().requires_grad_(False)


def resnet(full_size: bool) -> tuple[Any, torch.Tensor]:
    batch, side = (64, 224) if full_size else (2, 32)
    return resnet50(), torch.randn(batch, 3, side, side)


def bert(full_size: bool) -> tuple[Any, torch.Tensor]:
    import transformers  # only some rows need it

    layers, batch, length = (12, 64, 128) if full_size else (1, 2, 8)
    config = transformers.BertConfig(num_hidden_layers=layers)
    net = torch.nn.Sequential(transformers.BertModel(config, add_pooling_layer=False))
    net.register_forward_hook(lambda _module, _inputs, output: output.last_hidden_state)
    return net.eval().requires_grad_(False), torch.randint(config.vocab_size, (batch, length))


def in_half(net: Any) -> Any:
    return net.half().to(memory_format=torch.channels_last)


def input_in_half(x: torch.Tensor) -> torch.Tensor:
    return x.half().contiguous(memory_format=torch.channels_last) if x.is_floating_point() else x
