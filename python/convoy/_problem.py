"""From settings and layouts to the C API's descriptor, whose conventions differ."""

from typing import NamedTuple

from . import _core
from ._settings import Settings, Step
from ._tensor import INT8, Device, Layout, Shape, dense


class Quant(NamedTuple):
    """A cvy_quant_t."""

    dtype: int
    mask: int
    host_scalar: bool


class Problem(NamedTuple):
    """A cvy_conv_desc_t with its cvy_attr_t, in the order that descriptors.c reads."""

    prop: int
    kind: int
    algorithm: int
    fpmath: int
    user_scratchpad: bool
    src: Layout
    weights: Layout | bytes
    bias: Layout | None
    dst: Layout
    strides: Shape
    dilations: Shape
    pad_begin: Shape
    pad_end: Shape
    post_ops: tuple[tuple[Step, Layout | None], ...]
    quants: tuple[Quant | None, ...] = (None,) * 6  # in cvy_arg_t's order


def grouped(settings: Settings, w: Layout) -> Layout:
    """The weights as G, O, I, spatial. Those of a transposed convolution come with I first."""
    part = w.shape[0] // settings.groups
    dimensions = [(part, w.strides[0]), (w.shape[1], w.strides[1])]
    if settings.transposed:
        dimensions.reverse()
    dimensions.insert(0, (settings.groups, part * w.strides[0]))
    shape, strides = zip(*dimensions, strict=True)
    return w._replace(shape=(*shape, *w.shape[2:]), strides=(*strides, *w.strides[2:]))


def _axis(settings: Settings, axis: int, size: int, kernel: int) -> tuple[int, int, int]:
    """pad_begin, pad_end and the size of dst."""
    stride, extra = settings.stride[axis], settings.output_padding[axis]
    extent = (kernel - 1) * settings.dilation[axis] + 1
    if settings.padding is not None:
        begin, end = settings.padding[axis]
    else:  # ONNX's SAME_UPPER
        if settings.transposed:
            total = extent + extra - stride
        else:
            total = max(extent - 1 - (size - 1) % stride, 0)
        begin = max(total // 2, 0)
        end = total - begin
    if settings.transposed:
        result = (size - 1) * stride + extent - begin - end + extra
    else:
        result = (size + begin + end - extent) // stride + 1
    return begin, end - extra, max(result, 0)


def result_shape(settings: Settings, x: Shape, w: Shape) -> Shape:
    sizes = (_axis(settings, a, x[2 + a], w[2 + a])[2] for a in range(len(w) - 2))
    return (x[0], w[1] * settings.groups if settings.transposed else w[0], *sizes)


def describe(
    settings: Settings,
    device: Device,
    x: Layout,
    w: Layout,
    bias: Layout | None,
    operands: tuple[Layout, ...] = (),
    channels_last: bool | None = None,
) -> Problem:
    """The forward problem. Unless `channels_last` says, dst has x's order of dimensions."""
    if len(x.shape) != len(w.shape):
        raise ValueError(f"x has {len(x.shape)} dimension(s), expected w's {len(w.shape)}")
    axes = [_axis(settings, a, x.shape[2 + a], w.shape[2 + a]) for a in range(len(w.shape) - 2)]
    begin, end, _ = zip(*axes, strict=True)
    dst = dense(
        _core.S32 if x.dtype in INT8 else x.dtype,
        result_shape(settings, x.shape, w.shape),
        x.is_channels_last if channels_last is None else channels_last,
    )
    operand = iter(operands)
    return Problem(
        prop=_core.FORWARD,
        kind=_core.DECONVOLUTION if settings.transposed else _core.CONVOLUTION,
        algorithm=settings.algorithm,
        fpmath=settings.fpmath,
        # From the caller's allocator, which knows about streams and graphs.
        user_scratchpad=bool(device.runtime),
        src=x,
        weights=grouped(settings, w),
        bias=bias,
        dst=dst,
        strides=settings.stride,
        dilations=tuple(dilation - 1 for dilation in settings.dilation),
        pad_begin=begin,
        pad_end=end,
        post_ops=tuple((s, next(operand) if s.kind == _core.ADD else None) for s in settings.steps),
    )
