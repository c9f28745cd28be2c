"""Tensors in and out by the DLPack protocol."""

from typing import Any

import numpy as np

from . import _core
from ._tensor import (
    CPU,
    DATA_TYPES,
    Array,
    Device,
    Layout,
    Tensor,
    alignment_of,
    dense,
    unknown_type,
)

# DLPack's device types. Pinned memory (3) is the CPU's, and managed memory (13) the GPU's.
_RUNTIMES = {1: 0, 3: 0, 2: _core.RUNTIME_CUDA, 13: _core.RUNTIME_CUDA, 10: _core.RUNTIME_HIP}
_DEVICE_TYPES = {0: 1, _core.RUNTIME_CUDA: 2, _core.RUNTIME_HIP: 10}
_DTYPES = {dtype.dlpack: dtype.code for dtype in DATA_TYPES.values()}


def device_of(array: Array, name: str) -> Device:
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(
            f"{name} is of type {type(array).__name__}, expected a NumPy array or a DLPack tensor"
        )
    kind, number = array.__dlpack_device__()
    if kind not in _RUNTIMES:
        raise ValueError(f"{name} is on DLPack's device type {kind}, expected CPU, CUDA or ROCm")
    return Device(_RUNTIMES[kind], number) if _RUNTIMES[kind] else CPU


def borrow(array: Array, name: str, stream: int | None) -> Tensor:
    """The array's memory, ready for work on `stream`."""
    device = device_of(array, name)
    if device == CPU:
        stream = None
    elif device.runtime == _core.RUNTIME_CUDA:
        stream = stream or 1  # the protocol's name for the default stream
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # how the protocol has a producer say that it knows no versions
        capsule = array.__dlpack__(stream=stream)
    address, dtype, shape, strides = _core.read_dlpack(capsule)
    if dtype not in _DTYPES:
        raise unknown_type(name, getattr(array, "dtype", f"{dtype} in DLPack's terms"))
    if strides is None:
        strides = dense(_DTYPES[dtype], shape).strides
    if device == CPU and min(strides, default=0) < 0:
        return borrow(np.from_dlpack(array).copy(), name, None)
    alignment = alignment_of(address) if device.runtime else 0
    return Tensor(Layout(_DTYPES[dtype], shape, strides, alignment), address, device, capsule)


class Result:
    """A finished result in Convoy's memory, for any library's from_dlpack."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.shape = tensor.layout.shape

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DEVICE_TYPES[self._tensor.device.runtime], self._tensor.device.number

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        device = self.__dlpack_device__()
        if copy or dl_device not in (None, device):
            raise BufferError("a result can only be shared where it is, not copied")
        (dtype, shape, strides, _), address, _, owner = self._tensor
        versioned = max_version is not None and max_version[0] >= 1
        return _core.make_dlpack(
            owner, address, device, DATA_TYPES[dtype].dlpack, shape, strides, versioned
        )
