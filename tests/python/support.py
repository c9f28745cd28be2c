import os
import random
from typing import NamedTuple

import pytest
import torch
from torch.nn import functional

FULL = os.environ.get("CONVOY_TEST_FULL") == "1"
SEEDS = range(400 if FULL else 40)
downloads = pytest.mark.skipif(not FULL, reason="downloads weights; set CONVOY_TEST_FULL=1")


def assert_close(found, expected, tolerance=1e-5):
    """The error is at most `tolerance` of the expected result's norm."""
    found, expected = (torch.as_tensor(t).detach().cpu().double() for t in (found, expected))
    assert found.shape == expected.shape
    assert (found - expected).norm() <= tolerance * expected.norm()


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


class Case(NamedTuple):
    x: torch.Tensor
    w: torch.Tensor
    bias: torch.Tensor | None
    keywords: dict


def random_case(seed, transposed, device="cpu"):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    axes = pick.randint(1, 3)

    def per_axis(low, high):
        return [pick.randint(low, high) for _ in range(axes)]

    groups = pick.choice([1, 1, 2, 8])
    inputs, outputs = (pick.choice([1, 1, 3, 8, 17]) for _ in range(2))
    kernel, stride, dilation = per_axis(1, 3), per_axis(1, 3), per_axis(1, 2)
    keywords = {
        "stride": stride,
        "padding": list(zip(per_axis(0, 2), per_axis(0, 2), strict=True)),
        "dilation": dilation,
        "groups": groups,
    }
    if transposed:
        keywords["output_padding"] = [pick.randrange(each) for each in stride]
    x = torch.randn(pick.randint(1, 3), groups * inputs, *per_axis(5, 9)).to(device)
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    w = torch.randn(*channels, *kernel).to(device)
    bias = torch.randn(groups * outputs).to(device) if pick.random() < 0.7 else None
    x, w = (channels_last(each) if pick.random() < 0.5 else each for each in (x, w))
    return Case(x, w, bias, keywords)


def reference(x, w, bias, keywords):
    """PyTorch's result, in float64 on the CPU. Only a transposed case has output_padding."""
    x, w = x.cpu().double(), w.cpu().double()
    axes = x.dim() - 2
    rest = {name: keywords[name] for name in ("stride", "dilation", "groups")}
    pairs = keywords["padding"]
    if "output_padding" in keywords:
        extras = keywords["output_padding"]
        pairs = [(-begin, extra - end) for (begin, end), extra in zip(pairs, extras, strict=True)]
    pads = [each for pair in reversed(pairs) for each in pair]
    if "output_padding" in keywords:
        y = functional.pad(getattr(functional, f"conv_transpose{axes}d")(x, w, **rest), pads)
    else:
        y = getattr(functional, f"conv{axes}d")(functional.pad(x, pads), w, **rest)
    return y if bias is None else y + bias.cpu().double().view(-1, *[1] * axes)
