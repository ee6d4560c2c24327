"""Gathers what the ResNet-18 example reads: weights, class labels and two photographs.

Needs timm, safetensors and scikit-learn.
"""

import argparse
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_sample_image
from timm.data.imagenet_info import ImageNetInfo

MODEL = "timm/resnet18.a1_in1k"
SHORT_SIDE = 235  # the model's 224 pixels are the central 95% of this


def write_weights(path: Path, fp16: bool) -> None:
    source = hf_hub_download(MODEL, "model.safetensors")
    if not fp16:
        shutil.copyfile(source, path)
        return
    weights = load_file(source)
    save_file({k: w.half() if w.is_floating_point() else w for k, w in weights.items()}, path)


def write_photo(name: str, path: Path) -> None:
    photo = Image.fromarray(load_sample_image(name))
    scale = SHORT_SIDE / min(photo.size)
    size = (round(photo.width * scale), round(photo.height * scale))
    photo.resize(size, Image.Resampling.BICUBIC).save(path)


def write_labels(path: Path) -> None:
    classes = ImageNetInfo()
    labels = (classes.index_to_description(i) for i in range(classes.num_classes()))
    path.write_text("".join(f"{label}\n" for label in labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path.home() / ".cache/tensorpost/resnet18"
    parser.add_argument("folder", type=Path, nargs="?", default=default)
    parser.add_argument("--fp16", action="store_true", help="halve the weights' size")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(folder / "model.safetensors", arguments.fp16)
    write_labels(folder / "labels.txt")
    for name in ("china", "flower"):
        write_photo(f"{name}.jpg", folder / f"{name}.ppm")
    print(folder)


if __name__ == "__main__":
    main()
