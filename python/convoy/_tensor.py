"""Tensors as the library sees them, whichever array library they belong to."""

import functools
import math
from typing import Any, NamedTuple

from . import _core

Array = Any
Shape = tuple[int, ...]


class DataType(NamedTuple):
    code: int  # a cvy_dtype_t
    name: str  # NumPy's and PyTorch's
    size: int
    dlpack: tuple[int, int, int]


DATA_TYPES = {
    dtype.code: dtype
    for dtype in (
        DataType(_core.F32, "float32", 4, (2, 32, 1)),
        DataType(_core.F16, "float16", 2, (2, 16, 1)),
        DataType(_core.BF16, "bfloat16", 2, (4, 16, 1)),
        DataType(_core.S32, "int32", 4, (0, 32, 1)),
        DataType(_core.S8, "int8", 1, (0, 8, 1)),
        DataType(_core.U8, "uint8", 1, (1, 8, 1)),
    )
}
INT8 = (_core.S8, _core.U8)


def unknown_type(name: str, found: object) -> TypeError:
    expected = ", ".join(dtype.name for dtype in DATA_TYPES.values())
    return TypeError(f"{name}.dtype is {found}, expected one of {expected}")


class Device(NamedTuple):
    runtime: int  # a cvy_runtime_t, or 0 for the CPU
    number: int

    def __str__(self) -> str:
        if not self.runtime:
            return "cpu"
        return f"{'cuda' if self.runtime == _core.RUNTIME_CUDA else 'hip'}:{self.number}"


CPU = Device(0, 0)


@functools.cache
def engine_of(device: Device, threads: int) -> "_core.Engine":
    return _core.engine(device.runtime, device.number, threads)


class Layout(NamedTuple):
    dtype: int
    shape: Shape
    strides: Shape  # in elements
    alignment: int = 0  # 0 is the engine's default

    @property
    def size(self) -> int:
        """In bytes, if it is dense."""
        return math.prod(self.shape) * DATA_TYPES[self.dtype].size

    @property
    def is_channels_last(self) -> bool:
        steps = [s for n, s in zip(self.shape[2:], self.strides[2:], strict=True) if n > 1]
        return bool(steps) and self.shape[1] > 1 and 0 < self.strides[1] < min(steps)


def dense(dtype: int, shape: Shape, channels_last: bool = False) -> Layout:
    outermost_first = list(range(len(shape)))
    if channels_last:
        outermost_first.append(outermost_first.pop(1))
    strides = [0] * len(shape)
    step = 1
    for dimension in reversed(outermost_first):
        strides[dimension] = step
        step *= max(shape[dimension], 1)
    return Layout(dtype, shape, tuple(strides))


def alignment_of(address: int) -> int:
    """What a layout may promise for an address on a GPU, where the default is 16 bytes."""
    return address & -address if address & 15 else 0


class Tensor(NamedTuple):
    layout: Layout
    address: int
    device: Device
    owner: object  # keeps the memory alive


# Plain tuples with a Layout's and a Tensor's fields. They compare and hash as those do.
LayoutFields = tuple[int, Shape, Shape, int]
TensorFields = tuple[LayoutFields, int, Device, object]


def allocate(layout: Layout, device: Device) -> Tensor:
    """A dense tensor in the library's own memory."""
    owner, address = _core.buffer(engine_of(device, 0), layout.size)
    return Tensor(layout, address, device, owner)


def expect_device(name: str, found: Device, expected: Device) -> None:
    if found != expected:
        raise ValueError(f"{name} is on {found}, expected {expected}")
