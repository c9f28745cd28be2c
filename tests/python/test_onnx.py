"""ONNX's own test cases, and its reference for the quantized operators."""

import importlib
import random

import numpy as np
import onnx
import onnx.backend.test.case.node as node_cases
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from support import SEEDS, random_case, reference

import convoy

OPERATORS = {
    "Conv": convoy.conv,
    "ConvTranspose": convoy.conv_transpose,
    "ConvInteger": convoy.conv_integer,
    "QLinearConv": convoy.qlinear_conv,
}
KEYWORDS = {"strides": "stride", "dilations": "dilation", "group": "groups"}


def backend_cases():
    """Importing an operator's module makes its cases; making all of ONNX's takes far longer."""
    for name in OPERATORS:
        importlib.import_module(f"{node_cases.__name__}.{name.lower()}")
    cases = list(node_cases._NodeTestCases)
    assert {case.model.graph.node[0].op_type for case in cases} == set(OPERATORS)
    return cases


def keywords_of(node, x, w):
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    keywords = {ours: given[theirs] for theirs, ours in KEYWORDS.items() if theirs in given}
    axes = x.ndim - 2
    sizes, strides = np.array(x.shape[2:]), np.array(given.get("strides", 1))
    extents = (np.array(w.shape[2:]) - 1) * given.get("dilations", 1) + 1
    if "pads" in given:
        keywords["padding"] = list(zip(given["pads"][:axes], given["pads"][axes:], strict=True))
    if given.get("auto_pad") == b"SAME_UPPER":
        keywords["padding"] = "same"
    if given.get("auto_pad") == b"SAME_LOWER":
        totals = np.maximum(extents - 1 - (sizes - 1) % strides, 0)
        keywords["padding"] = [(total - total // 2, total // 2) for total in totals]
    if "output_shape" in given:
        keywords["output_padding"] = given["output_shape"] - ((sizes - 1) * strides + extents)
    elif "output_padding" in given:
        keywords["output_padding"] = given["output_padding"]
    return keywords


@pytest.mark.parametrize("case", backend_cases(), ids=lambda case: case.name)
def test_backend_case(case):
    node = case.model.graph.node[0]
    for inputs, (expected,) in case.data_sets:
        w = inputs[3 if node.op_type == "QLinearConv" else 1]
        y = OPERATORS[node.op_type](*inputs, **keywords_of(node, inputs[0], w))
        np.testing.assert_allclose(y, expected, case.rtol, case.atol, strict=True)


def quantized_case(seed):
    """x, w, their zero points and the keywords."""
    rng = np.random.default_rng(seed)
    x, w, _, keywords = random_case(seed, transposed=False)

    def draw(dtype, shape):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    x_type, w_type = rng.choice(["i1", "u1"], 2)
    w_zero_point = draw(w_type, w.shape[:1] if seed % 2 else ())
    if seed % 5 == 0:
        w_zero_point[...] = 0
    return draw(x_type, x.shape), draw(w_type, w.shape), draw(x_type, ()), w_zero_point, keywords


def on(device, arrays):
    return arrays if device == "cpu" else [torch.tensor(each, device=device) for each in arrays]


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_integer_is_exact(seed, device):
    x, w, x_zero_point, w_zero_point, keywords = quantized_case(seed)
    y = convoy.conv_integer(*on(device, [x, w, x_zero_point, w_zero_point]), **keywords)
    centred_w = w.astype(int) - w_zero_point.reshape(-1, *[1] * (w.ndim - 1))
    centred = map(torch.tensor, (x.astype(int) - x_zero_point, centred_w))
    torch.testing.assert_close(torch.as_tensor(y).cpu(), reference(*centred, None, keywords).int())


@pytest.mark.parametrize("seed", SEEDS)
def test_qlinear_conv_is_within_1_of_the_reference(seed, device):
    x, w, x_zero_point, w_zero_point, keywords = quantized_case(seed)
    rng = np.random.default_rng(seed)
    if x.ndim != 4:  # where the reference takes no value per channel
        w_zero_point = w_zero_point.reshape(-1)[0, ...]
    w_scale = np.asarray(rng.uniform(0.01, 0.02, w_zero_point.shape), "f4")
    y_scale = np.array(0.05 * w[0].size ** 0.5, "f4")
    y_zero_point = np.array(random.Random(seed).randrange(100), rng.choice(["i1", "u1"]))
    bias = rng.integers(-20000, 20000, len(w), "i4")
    x_scale = np.array(0.02, "f4")
    inputs = [x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, bias]
    feeds = {f"input{i}": each for i, each in enumerate(inputs)}
    attributes = {theirs: keywords[ours] for theirs, ours in KEYWORDS.items()}
    pads = [pair[side] for side in (0, 1) for pair in keywords["padding"]]
    node = onnx.helper.make_node("QLinearConv", list(feeds), ["y"], pads=pads, **attributes)
    (expected,) = ReferenceEvaluator(node).run(None, feeds)
    y = torch.as_tensor(convoy.qlinear_conv(*on(device, inputs), **keywords)).cpu().numpy()
    assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
    assert np.abs(y.astype(int) - expected).max() <= 1


def test_plain_numbers_serve_as_scales_and_zero_points(device):
    x, w = on(device, [np.array([[[0, 10, 200]]], "u1"), np.array([[[3]]], "i1")])
    y = convoy.qlinear_conv(x, 0.5, 4, w, 1.0, 1, 0.5, 20, activation="relu")
    assert y.tolist() == [[[20, 32, 255]]]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": np.ones((1, 2, 3), "f4")}, TypeError, "x.dtype is float32"),
        ({"bias": np.ones(3, "f4")}, TypeError, "bias.dtype is float32"),
        ({"x_zero_point": 256}, ValueError, "expected 0 to 255"),
        ({"x_zero_point": 0.5}, TypeError, "expected an integer"),
        ({"x_scale": np.ones(2, "f4")}, ValueError, "expected one value"),
        ({"x_scale": np.ones(1, "u1")}, TypeError, "src_scale.dtype is u8"),
        ({"w_scale": np.ones(2, "f4")}, ValueError, "expected one value or 3"),
        ({"y_scale": None}, TypeError, "y_scale is of type NoneType"),
        ({"y_zero_point": np.int32(0)}, TypeError, "y_zero_point.dtype is int32"),
    ],
)
def test_wrong_quantization_is_refused(changes, error, message):
    arguments = {"x": np.ones((1, 2, 3), "u1"), "w": np.ones((3, 2, 1), "i1")}
    for name in "xwy":
        arguments |= {f"{name}_scale": 1.0, f"{name}_zero_point": 0}
    with pytest.raises(error, match=message):
        convoy.qlinear_conv(**arguments | changes)
