#!/usr/bin/env python3
"""Classifies a picture with ResNet-50, on PyTorch and on Convoy, and prints both times.

Needs `pip install timm`, which downloads the weights from Hugging Face.
"""

import argparse
import statistics
import timeit

import timm
import timm.data
import torch
from PIL import Image

import convoy.torch


def classify(name: str, model: torch.nn.Module, x: torch.Tensor) -> None:
    def run() -> torch.Tensor:
        return model(x)[0].float().softmax(0).cpu()

    probability, index = run().max(0)
    label = timm.data.ImageNetInfo().index_to_description(int(index))
    milliseconds = 1e3 * statistics.median(timeit.repeat(run, number=1, repeat=21))
    print(f"{name:8}{milliseconds:8.2f} ms  {probability:6.1%} {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    try:
        picture = Image.open(options.picture).convert("RGB")
    except OSError as error:
        parser.error(str(error))

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval().to(options.device)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    x = prepare(picture)[None].to(options.device)
    fast = convoy.torch.accelerate(model)
    with torch.inference_mode():
        classify("PyTorch", model, x)
        classify("Convoy", fast, x)


if __name__ == "__main__":
    main()
