"""Convolutions on NumPy arrays and DLPack tensors, on the CPU and on GPUs."""

from ._core import VERSION
from ._functions import Implementation, conv, conv_transpose, implementations
from ._layer import Conv
from ._quantized import conv_integer, qlinear_conv

__version__ = VERSION
__all__ = [
    "Conv",
    "Implementation",
    "conv",
    "conv_integer",
    "conv_transpose",
    "implementations",
    "qlinear_conv",
]
