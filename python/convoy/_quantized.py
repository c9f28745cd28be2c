"""ONNX's ConvInteger and QLinearConv."""

import math
import numbers

import numpy as np

from . import _core, _dlpack
from ._execution import Call, vector
from ._libraries import library_of
from ._problem import Problem, Quant, describe
from ._settings import Activation, Algorithm, Padding, PerAxis, parse_settings
from ._tensor import CPU, DATA_TYPES, INT8, Array, Layout, Tensor

_PER_OUTPUT_CHANNEL = 3  # the mask of G and O
_INPUTS = ("x_scale", "w_scale", "y_scale", "x_zero_point", "w_zero_point", "y_zero_point")


def _expect_int8(layout: Layout, name: str) -> None:
    if layout.dtype not in INT8:
        raise TypeError(f"{name}.dtype is {DATA_TYPES[layout.dtype].name}, expected int8 or uint8")


def _from_number(value: Array, name: str, quantized: Layout) -> Array:
    """A plain number is a float32 scale, or a zero point of its tensor's type."""
    if name.endswith("scale"):
        return np.array(value, np.float32)
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is {value!r}, expected an integer")
    limits = np.iinfo(DATA_TYPES[quantized.dtype].name)
    if not limits.min <= int(value) <= limits.max:
        raise ValueError(f"{name} is {value}, expected {limits.min} to {limits.max}")
    return np.array(value, limits.dtype)


def _parameter(call: Call, value: Array, name: str) -> tuple[Quant, Tensor]:
    is_weights = name.startswith("w_")
    if isinstance(value, np.generic) and value.dtype.name not in ("float64", "int64"):
        value = np.asarray(value)
    elif isinstance(value, numbers.Real):
        value = _from_number(value, name, (call.w if is_weights else call.x).layout)
    on_host = isinstance(value, np.ndarray) or _dlpack.device_of(value, name) == CPU
    if on_host:
        tensor = library_of(type(value)).tensor(value, name)
    if not on_host or math.prod(tensor.layout.shape) != 1:
        tensor = call.library.beside(value, name, call.device)
    dtype, shape, _, _ = tensor.layout
    if math.prod(shape) == 1:
        return Quant(dtype, 0, on_host), tensor
    channels = call.w.layout.shape[0]
    if not is_weights or shape != (channels,):
        expected = f"one value or {channels}" if is_weights else "one value"
        raise ValueError(f"{name} has shape {tuple(shape)}, expected {expected}")
    return Quant(dtype, _PER_OUTPUT_CHANNEL, False), vector(call.library, tensor)


def _is_zero(value: Array) -> bool:
    """Whether that is known without asking a device."""
    return isinstance(value, int | np.generic | np.ndarray) and not np.any(value)


def _run(call: Call, problem: Problem, values: dict[str, Array]) -> Array:
    parameters = {name: _parameter(call, value, name) for name, value in values.items()}
    if "y_zero_point" in parameters:
        layout = parameters["y_zero_point"][1].layout
        _expect_int8(layout, "y_zero_point")
        problem = problem._replace(dst=problem.dst._replace(dtype=layout.dtype))
    for name in ("x_zero_point", "w_zero_point"):
        if _is_zero(values.get(name)):  # one that is announced has a cost, whatever its value
            del parameters[name]
    given = [parameters.get(name) for name in _INPUTS]
    problem = problem._replace(quants=tuple(each[0] if each else None for each in given))
    return call.forward(problem, tuple(each[1].address if each else 0 for each in given))


def _quantized_call(x: Array, w: Array, bias: Array | None) -> Call:
    call = Call(x, w, bias)
    _expect_int8(call.x.layout, "x")
    _expect_int8(call.w.layout, "w")
    if call.bias and call.bias.layout.dtype != _core.S32:
        raise TypeError(f"bias.dtype is {DATA_TYPES[call.bias.layout.dtype].name}, expected int32")
    return call


def conv_integer(
    x: Array,
    w: Array,
    x_zero_point: Array | None = None,
    w_zero_point: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    algorithm: Algorithm = "auto",
) -> Array:
    """The int32 convolution of x - x_zero_point with w - w_zero_point. See `conv`."""
    call = _quantized_call(x, w, None)
    common = (stride, padding, dilation, groups, activation, algorithm)
    problem = describe(parse_settings(call.w.layout.shape, *common), call.device, *call.layouts)
    values = {"x_zero_point": x_zero_point, "w_zero_point": w_zero_point}
    return _run(call, problem, {name: each for name, each in values.items() if each is not None})


def qlinear_conv(
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    w: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    algorithm: Algorithm = "auto",
) -> Array:
    """A quantized convolution, whose result has y_zero_point's type. See `conv`.

    `bias` is int32, in units of x_scale * w_scale. `activation` acts on the real values.
    """
    call = _quantized_call(x, w, bias)
    common = (stride, padding, dilation, groups, activation, algorithm)
    problem = describe(parse_settings(call.w.layout.shape, *common), call.device, *call.layouts)
    values = (x_scale, w_scale, y_scale, x_zero_point, w_zero_point, y_zero_point)
    return _run(call, problem, dict(zip(_INPUTS, values, strict=True)))
