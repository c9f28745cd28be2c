"""Convoy in PyTorch: faster inference for a whole model, and convolutions with gradients."""

from ._accelerate import Entry, accelerate, report
from ._autograd import conv, conv_transpose

__all__ = ["Entry", "accelerate", "conv", "conv_transpose", "report"]
