"""Convolutions that PyTorch can differentiate."""

from typing import Any

import torch

from .. import _core
from .._execution import Call
from .._problem import describe, grouped
from .._settings import Activation, Algorithm, FpMath, Padding, PerAxis, Settings, parse_settings
from .._tensor import dense
from ._activations import apply


def _gradients(
    settings: Settings, call: Call, dy: torch.Tensor, wanted: tuple[bool, ...]
) -> tuple[torch.Tensor | None, ...]:
    library, device = call.library, call.device
    problem = describe(settings, device, *call.layouts)
    if dy.stride() != problem.dst.strides:  # often a broadcast, which no tuned kernel expects
        dy = library.empty(problem.dst, device)[0].copy_(dy)
    gradient = library.tensor(dy, "the gradient")
    problem = problem._replace(dst=gradient.layout)
    dx = dw = dbias = None
    if wanted[0]:
        x = call.x.layout
        src = dense(x.dtype, x.shape, x.is_channels_last)
        primitive = call.compile(problem._replace(prop=_core.BACKWARD_DATA, src=src, bias=None))
        dx, address = library.empty(src, device)
        primitive.run(library, device, (address, call.w.address, 0, gradient.address))
    if wanted[1] or wanted[2]:
        w = call.w.layout
        weights = dense(w.dtype, w.shape, w.is_channels_last)
        bias = dense(*call.bias.layout[:2]) if call.bias and wanted[2] else None
        primitive = call.compile(
            problem._replace(
                prop=_core.BACKWARD_WEIGHTS, weights=grouped(settings, weights), bias=bias
            )
        )
        dw, address = library.empty(weights, device)
        dbias, bias_address = library.empty(bias, device) if bias else (None, 0)
        primitive.run(library, device, (call.x.address, address, bias_address, gradient.address))
    return dx, dw, dbias


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None, settings: Settings
    ) -> Any:
        ctx.save_for_backward(x, w, bias)
        ctx.settings = settings
        call = Call(x, w, bias)
        return call.forward(describe(settings, call.device, *call.layouts))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> Any:
        call = Call(*ctx.saved_tensors)
        return *_gradients(ctx.settings, call, dy, ctx.needs_input_grad), None


def _convolve(
    x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None, *arguments: Any
) -> torch.Tensor:
    """`arguments` are those of parse_settings, from stride on."""
    given = {"x": x, "w": w} if bias is None else {"x": x, "w": w, "bias": bias}
    for name, tensor in given.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} is of type {type(tensor).__name__}, expected torch.Tensor")
    settings = parse_settings(w.shape, *arguments)
    activation = None
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given.values()):
        # Its derivative needs the value before it, so the activation is left to PyTorch.
        settings, activation = settings._replace(steps=()), arguments[4]
    y: torch.Tensor = _Convolution.apply(x, w, bias, settings)
    return y if activation is None else apply(activation, y)


def conv(
    x: torch.Tensor,
    w: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    *,
    algorithm: Algorithm = "auto",
    fpmath: FpMath = "strict",
) -> torch.Tensor:
    """`convoy.conv`, with first derivatives for x, w and bias."""
    return _convolve(x, w, bias, stride, padding, dilation, groups, activation, algorithm, fpmath)


def conv_transpose(
    x: torch.Tensor,
    w: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: Activation = None,
    *,
    output_padding: PerAxis = 0,
    algorithm: Algorithm = "auto",
    fpmath: FpMath = "strict",
) -> torch.Tensor:
    """`convoy.conv_transpose`, with first derivatives for x, w and bias."""
    common = (stride, padding, dilation, groups, activation, algorithm, fpmath)
    return _convolve(x, w, bias, *common, True, output_padding)
