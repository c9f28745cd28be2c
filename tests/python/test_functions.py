"""conv and conv_transpose: results, conventions and errors."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import SEEDS, assert_close, channels_last, random_case, reference
from torch.nn import functional

import convoy

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 4, 7, 8), np.float32)
W = RNG.standard_normal((6, 4, 3, 2), np.float32)
B = RNG.standard_normal(6, np.float32)


def expected_of(x, w, bias=None, **keywords):
    tensors = (a if a is None else torch.tensor(a.astype("f8")) for a in (x, w, bias))
    return functional.conv2d(*tensors, **keywords)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_problems_match_pytorch(seed, transposed, device):
    x, w, bias, keywords = case = random_case(seed, transposed, device)
    y = (convoy.conv_transpose if transposed else convoy.conv)(x, w, bias, **keywords)
    assert y.device == x.device
    assert_close(y, reference(*case))
    assert_close(convoy.Conv(w, bias, **keywords, transposed=transposed)(x), reference(*case))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2**-11), (torch.bfloat16, 2**-8)])
def test_half_types_are_rounded_once(dtype, tolerance, device):
    x, w, bias = (torch.tensor(a).to(device, dtype) for a in (X, W, B))
    y = convoy.conv(x, w, bias)
    assert y.dtype == dtype
    assert_close(y, functional.conv2d(x.double(), w.double(), bias.double()), tolerance)


@pytest.mark.parametrize(
    ("padding", "stride", "pads"),
    [
        (1, 1, (1, 1, 1, 1)),
        ((2, 1), 1, (1, 1, 2, 2)),
        (np.array([2, 1]), 1, (1, 1, 2, 2)),
        ([(0, 3), 1], 1, (1, 1, 0, 3)),
        ("valid", 1, (0, 0, 0, 0)),
        ("same", 1, (0, 1, 1, 1)),
        ("same", 2, (0, 0, 1, 1)),
        ("same", 4, (0, 0, 0, 0)),
    ],
)
def test_padding_in_each_form(padding, stride, pads):
    padded = functional.pad(torch.tensor(X), pads).numpy()
    assert_close(convoy.conv(X, W, None, stride, padding), expected_of(padded, W, stride=stride))


def test_a_lone_pair_pads_the_only_axis():
    y = convoy.conv(np.ones((1, 1, 2), "f4"), np.ones((1, 1, 1), "f4"), padding=(1, 2))
    assert y.tolist() == [[[0, 1, 1, 0, 0]]]


@pytest.mark.parametrize("stride", [1, 2, 5])
def test_same_padding_scales_a_transposed_result_by_the_stride(stride):
    y = convoy.conv_transpose(X, W.swapaxes(0, 1), stride=stride, padding="same")
    assert y.shape == (2, 6, 7 * stride, 8 * stride)


@pytest.mark.parametrize(
    "activation",
    [
        *("relu", "relu6", "leaky_relu", "hardtanh", "elu", "gelu", "gelu_tanh", "silu", "mish"),
        *("hardswish", "hardsigmoid", "sigmoid", "softplus", "tanh"),
        *(("leaky_relu", 0.2), ("hardtanh", -2, 3), ("elu", 0.5), ("softplus", 2)),
    ],
)
def test_activations_are_pytorchs(activation):
    name, *values = activation if isinstance(activation, tuple) else (activation,)
    y = expected_of(X, W, B)
    if name == "gelu_tanh":
        expected = functional.gelu(y, approximate="tanh")
    else:
        expected = getattr(functional, name)(y, *values)
    assert_close(convoy.conv(X, W, B, activation=activation), expected)


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def field(array):
    records = np.zeros(array.shape, [("value", "f4"), ("flag", "u1")])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
        np.flip,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, -1)[..., ::2],
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: a.astype(">f4"),
        unaligned,
        field,
    ],
    ids=["read-only", "reversed", "fortran", "sliced", "broadcast", "swapped", "odd", "field"],
)
def test_any_arrangement_in_memory_gives_the_right_result(arrange):
    x, w, bias = map(arrange, (X, W, B))
    assert_close(convoy.conv(x, w, bias), expected_of(x, w, bias))
    assert_close(convoy.Conv(w, bias)(x), expected_of(x, w, bias))


def test_views_of_tensors_give_the_right_result(device):
    x = torch.randn(2, 9, 9, 10, device=device)[:, 1::2, 1:, 1:]
    w = torch.randn(6, 4, 3, 3, dtype=torch.cfloat, device=device).conj().imag  # lazily negated
    bias = torch.randn(13, device=device)[1::2]
    assert_close(convoy.conv(x, w, bias), functional.conv2d(x, w, bias))
    assert_close(convoy.Conv(w, bias)(x), functional.conv2d(x, w, bias))


def test_the_result_has_the_library_and_layout_of_x():
    y = convoy.conv(X, torch.tensor(W))
    assert type(y) is np.ndarray
    assert y.flags.c_contiguous
    y = convoy.conv(channels_last(torch.tensor(X)), W)
    assert y.is_contiguous(memory_format=torch.channels_last)


def test_an_empty_batch_gives_an_empty_result():
    assert convoy.conv(X[:0], W, B).shape == (0, 6, 5, 7)
    assert convoy.Conv(W, B)(torch.tensor(X[:0])).shape == (0, 6, 5, 7)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": X[:, :3]}, ValueError, r"src.dims\[1\] is 3, expected 4"),
        ({"x": X[:, :, :2]}, ValueError, "expected enough for one output"),
        ({"x": X[0]}, ValueError, "x has 3 dimension"),
        ({"w": W[0, 0]}, ValueError, "w has 2 dimension"),
        ({"bias": B[:5]}, ValueError, r"bias.dims\[0\] is 5, expected 6"),
        ({"bias": B[None]}, ValueError, "bias.ndims is 2"),
        ({"x": X.astype("f8")}, TypeError, "x.dtype is float64"),
        ({"x": X.astype("M8[s]")}, TypeError, "x.dtype is datetime64"),
        ({"w": torch.tensor(W).long()}, TypeError, "w.dtype is torch.int64"),
        ({"w": W.astype("i1")}, TypeError, "weights.dtype is s8"),
        ({"x": X.astype("f2")}, TypeError, "weights.dtype is f32, expected f16"),
        ({"x": X.tolist()}, TypeError, "x is of type list"),
        ({"x": torch.tensor(X).to_sparse()}, TypeError, "x.layout"),
        ({"w": torch.tensor(W).to("meta")}, ValueError, "w is on meta"),
        ({"stride": 0}, ValueError, "stride holds 0"),
        ({"stride": 1.0}, TypeError, "stride holds 1.0"),
        ({"stride": (1, 1, 1)}, ValueError, "expected 2 value"),
        ({"stride": 2**70}, ValueError, r"strides\[0\]"),
        ({"dilation": 0}, ValueError, "dilation holds 0"),
        ({"padding": -1}, ValueError, "padding holds -1"),
        ({"padding": 2**40}, ValueError, "overflows"),
        ({"padding": "full"}, ValueError, "expected one of same, valid"),
        ({"groups": 4}, ValueError, "groups is 4"),
        ({"activation": "rely"}, ValueError, "expected one of relu"),
        ({"activation": ("relu", 1)}, ValueError, "up to 0 numbers"),
        ({"algorithm": "fft"}, ValueError, "expected one of auto"),
        ({"algorithm": "winograd", "stride": 7}, ValueError, "no implementation takes"),
    ],
)
def test_wrong_arguments_are_refused_by_name(changes, error, message):
    with pytest.raises(error, match=message):
        convoy.conv(**{"x": X, "w": W} | changes)


def test_implementations_are_listed_with_their_reasons():
    found = convoy.implementations(X, W, algorithm="direct")
    accepted = [each.name for each in found if each.reason is None]
    assert found[0].reason is None
    assert accepted[-1] == "ref"
    assert ("cpu:winograd", "the algorithm is direct") in found


def test_pytorch_is_not_imported():
    code = (
        "import sys, numpy, convoy; x = numpy.ones((1, 1, 1), 'f4'); convoy.conv(x, x);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ)
