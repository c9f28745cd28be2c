"""cuDNN's fused int8 convolution, which PyTorch does not expose, through its C API.

It is symmetric with one scale a tensor: less work than zero points and per-channel scales.
"""

import ctypes
import math
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

import torch

FLOAT, INT8, INT32, INT8X32 = 0, 3, 4, 8
NCHW, NHWC, NCHW_VECT_C = 0, 1, 2
CROSS_CORRELATION = TENSOR_OP_MATH = RELU = NO_REORDER = IMPLICIT_PRECOMP_GEMM = 1
LAYOUTS = {"int8": (INT8, NHWC), "int8x32": (INT8X32, NCHW_VECT_C)}
cudnn = ctypes.CDLL("libcudnn.so.9")
handle = c_void_p()


class Unsupported(Exception):
    pass


def call(name: str, *args: object) -> None:
    if status := getattr(cudnn, "cudnn" + name)(*args):
        raise Unsupported(f"{name}: {status}")


def ints(values: list[int]) -> "ctypes.Array[c_int]":
    return (c_int * len(values))(*values)


def descriptor(kind: str, setter: str, *args: object) -> c_void_p:
    desc = c_void_p()
    call(f"Create{kind}Descriptor", byref(desc))
    call(setter, desc, *args)
    return desc


def int8_route(
    layout: str,
    src: list[int],
    wei: list[int],
    dst: list[int],
    stride: list[int],
    pad: list[int],
    dilation: list[int],
) -> Callable[[], None]:
    """A callable that runs the layer. Raises Unsupported where cuDNN has no such kernel."""
    if not handle:
        call("Create", byref(handle))
    dtype, fmt = LAYOUTS[layout]
    n = len(src)
    x_desc, y_desc = (
        descriptor("Tensor", "SetTensorNdDescriptorEx", fmt, dtype, n, ints(d)) for d in (src, dst)
    )
    b_desc = descriptor(
        "Tensor", "SetTensorNdDescriptorEx", NCHW, FLOAT, n, ints([1, dst[1]] + [1] * (n - 2))
    )
    w_desc = descriptor("Filter", "SetFilterNdDescriptor", dtype, fmt, n, ints(wei))
    relu = descriptor("Activation", "SetActivationDescriptor", RELU, 0, ctypes.c_double(0))
    conv = descriptor(
        "Convolution",
        "SetConvolutionNdDescriptor",
        n - 2,
        ints(pad),
        ints(stride),
        ints(dilation),
        CROSS_CORRELATION,
        INT32,
    )
    call("SetConvolutionGroupCount", conv, src[1] // wei[1])
    call("SetConvolutionMathType", conv, TENSOR_OP_MATH)
    if dtype == INT8X32:
        call("SetConvolutionReorderType", conv, NO_REORDER)
    size = c_size_t()
    call(
        "GetConvolutionForwardWorkspaceSize",
        handle,
        x_desc,
        w_desc,
        conv,
        y_desc,
        IMPLICIT_PRECOMP_GEMM,
        byref(size),
    )
    sizes = [math.prod(src), math.prod(wei), math.prod(dst), size.value + 1]
    buffers = [torch.randint(-100, 100, (s,), device="cuda", dtype=torch.int8) for s in sizes]
    buffers.append(torch.zeros(dst[1], device="cuda"))

    def route() -> None:
        x, w, y, workspace, bias = (c_void_p(t.data_ptr()) for t in buffers)
        call("SetStream", handle, c_void_p(torch.cuda.current_stream().cuda_stream))
        call(
            "ConvolutionBiasActivationForward",
            handle,
            byref(c_float(1e-4)),
            x_desc,
            x,
            w_desc,
            w,
            conv,
            IMPLICIT_PRECOMP_GEMM,
            workspace,
            size,
            byref(c_float(0)),
            y_desc,
            y,
            b_desc,
            bias,
            relu,
            y_desc,
            y,
        )

    route()
    return route
