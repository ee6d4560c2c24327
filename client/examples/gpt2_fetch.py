"""Gathers what the GPT-2 example reads: the model as ONNX, with its past, and its vocabulary.

Needs torch, transformers and onnx.
"""

import argparse
import io
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

MODEL = "openai-community/gpt2"


def cache_names(prefix: str, config: Any) -> list[str]:
    """As optimum names them."""
    layers = range(config.num_hidden_layers)
    return [f"{prefix}.{layer}.{kind}" for layer in layers for kind in ("key", "value")]


def past_shape(config: Any, batch: int, length: int) -> tuple[int, int, int, int]:
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    return batch, heads, length, config.hidden_size // config.num_attention_heads


class WithPast(torch.nn.Module):  # type: ignore[misc]
    """An exporter takes only tensors, so this packs them into a cache and unpacks them again."""

    def __init__(self, net: Any, names: list[str]) -> None:
        super().__init__()
        self.net, self.names = net, names

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        pasts = tensors[len(self.names) :]
        cache = transformers.DynamicCache()
        for layer in range(len(pasts) // 2):
            cache.update(pasts[2 * layer], pasts[2 * layer + 1], layer)
        inputs = dict(zip(self.names, tensors, strict=False))
        result = self.net(**inputs, past_key_values=cache, use_cache=True)
        return result.logits, *(each for layer in result.past_key_values for each in layer[:2])


def export(net: Any, masked: bool = False, **options: Any) -> bytes:
    """With `masked`, the file also takes attention_mask and position_ids."""
    inputs = {"input_ids": torch.zeros(2, 3, dtype=torch.long)}
    if masked:
        inputs["attention_mask"] = torch.ones(2, 8, dtype=torch.long)
        inputs["position_ids"] = torch.arange(5, 8).repeat(2, 1)
    module = WithPast(net, list(inputs)).eval()
    axes = {name: {0: "batch", 1: "all" if "mask" in name else "new"} for name in inputs}
    for name in cache_names("past_key_values", net.config):
        inputs[name] = torch.zeros(past_shape(net.config, 2, 5), dtype=net.dtype)
        axes[name] = {0: "batch", 2: "past"}
    tensors = tuple(tensor.to(net.device) for tensor in inputs.values())
    options["input_names"] = list(inputs)
    options["output_names"] = ["logits", *cache_names("present", net.config)]
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        if options.pop("dynamo", False):
            free = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
            program = torch.onnx.export(
                module, tensors, dynamo=True, dynamic_shapes=(free,), verbose=False, **options
            )
            return bytes(program.model_proto.SerializeToString())
        torch.onnx.export(module, tensors, file, dynamo=False, dynamic_axes=axes, **options)
    return file.getvalue()


def write_vocabulary(tokenizer: Any, path: Path) -> None:
    """A line of hexadecimal bytes for each token. GPT-2 spells a byte as a printable letter."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable}
    byte_of |= {chr(256 + place): byte for place, byte in enumerate(others)}
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    path.write_text("".join(f"{bytes(map(byte_of.__getitem__, t)).hex()}\n" for t in tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path.home() / ".cache/tensorpost/gpt2"
    parser.add_argument("folder", type=Path, nargs="?", default=default)
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    net = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    (folder / "model.onnx").write_bytes(export(net))
    write_vocabulary(transformers.AutoTokenizer.from_pretrained(MODEL), folder / "vocabulary.txt")
    print(folder)


if __name__ == "__main__":
    main()
