"""Convolutions that read their weights as they are."""

from typing import NamedTuple

from . import _core
from ._execution import Call
from ._problem import describe
from ._settings import Activation, Algorithm, FpMath, Padding, PerAxis, parse_settings
from ._tensor import Array, engine_of


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    *,
    algorithm: Algorithm = "auto",
    fpmath: FpMath = "strict",
) -> Array:
    """Convolves x, of shape (N, C, *spatial), with w, of shape (M, C / groups, *kernel).

    `padding` is a number, one for each axis, a (begin, end) pair for each axis, "same" or "valid".
    `activation` is a name such as "relu", or a tuple such as ("leaky_relu", 0.1). The result has
    x's library, device and type, and is channels-last if x is.
    """
    call = Call(x, w, bias)
    settings = parse_settings(
        call.w.layout.shape, stride, padding, dilation, groups, activation, algorithm, fpmath
    )
    return call.forward(describe(settings, call.device, *call.layouts))


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    *,
    output_padding: PerAxis = 0,
    algorithm: Algorithm = "auto",
    fpmath: FpMath = "strict",
) -> Array:
    """The transposed convolution, with w of shape (C, M / groups, *kernel). See `conv`."""
    call = Call(x, w, bias)
    common = (stride, padding, dilation, groups, activation, algorithm, fpmath)
    settings = parse_settings(call.w.layout.shape, *common, True, output_padding)
    return call.forward(describe(settings, call.device, *call.layouts))


class Implementation(NamedTuple):
    name: str
    reason: str | None  # why it declines; None if it accepts


def implementations(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    algorithm: Algorithm = "auto",
    fpmath: FpMath = "strict",
) -> list[Implementation]:
    """Those that accept these arguments of `conv`, best first, and then those that decline."""
    call = Call(x, w, bias)
    common = (stride, padding, dilation, groups, activation, algorithm, fpmath)
    settings = parse_settings(call.w.layout.shape, *common, transposed, output_padding)
    problem = describe(settings, call.device, *call.layouts)
    engine = engine_of(call.device, call.library.threads(call.device))
    return [Implementation(*each) for each in _core.implementations(engine, problem)]
