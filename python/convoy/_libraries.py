"""What Convoy needs of an array library: its tensors, its allocator and its current stream.

No library but NumPy is imported here: whoever passes one of its arrays has done so.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core, _dlpack
from ._tensor import (
    CPU,
    DATA_TYPES,
    Array,
    Device,
    Layout,
    Tensor,
    TensorFields,
    alignment_of,
    allocate,
    engine_of,
    expect_device,
    unknown_type,
)

_CODES = {dtype.name: dtype.code for dtype in DATA_TYPES.values()}


class Library:
    """Any DLPack producer. Its streams are unknown, so work goes on the default one."""

    def tensor(self, array: Array, name: str) -> Tensor:
        return _dlpack.borrow(array, name, 0)

    def inspect(self, array: Array, name: str) -> TensorFields:
        """The same, for where the time to build named tuples counts."""
        return self.tensor(array, name)

    def empty(self, layout: Layout, device: Device) -> tuple[Array, int]:
        """A new dense array, and its address."""
        tensor = allocate(layout, device)
        return _dlpack.Result(tensor), tensor.address

    def stream(self, device: Device) -> int | None:
        return 0 if device.runtime else None

    def threads(self, device: Device) -> int:
        return 0

    def wait(self, device: Device) -> None:
        _core.wait(engine_of(device, 0), self.stream(device))

    def deliver(self, result: Array, like: Array, device: Device) -> Array:
        """Turns what `empty` gave, once its work is queued, into what the caller gets."""
        self.wait(device)
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(result)
        return result

    def beside(self, array: Array, name: str, device: Device) -> Tensor:
        """A further argument, of any library, for work on this one's stream."""
        library = library_of(type(array))
        if library is self or device == CPU or _dlpack.device_of(array, name) != device:
            tensor = library.tensor(array, name)
        else:
            tensor = _dlpack.borrow(array, name, self.stream(device))
        expect_device(name, tensor.device, device)
        return tensor


class _Native(Library):
    """A library that allocates its own results."""

    def deliver(self, result: Array, like: Array, device: Device) -> Array:
        return result


@functools.lru_cache(maxsize=1024)
def _layout_from_bytes(
    dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...], name: str
) -> Layout | None:
    """None if the library cannot read such an array where it lies."""
    if dtype.name not in _CODES:
        raise unknown_type(name, dtype)
    steps = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
    if not dtype.isnative or any(step < 0 or step % dtype.itemsize for step in steps):
        return None
    return Layout(_CODES[dtype.name], shape, tuple(step // dtype.itemsize for step in steps))


@functools.lru_cache(maxsize=1024)
def _in_bytes(layout: Layout) -> tuple[np.dtype[Any], tuple[int, ...]]:
    dtype = np.dtype(DATA_TYPES[layout.dtype].name)
    return dtype, tuple(stride * dtype.itemsize for stride in layout.strides)


class _NumPy(_Native):
    def tensor(self, array: Array, name: str) -> Tensor:
        dtype = array.dtype
        layout = _layout_from_bytes(dtype, array.shape, array.strides, name)
        address = _core.address(array)
        if layout is None or address % dtype.itemsize:
            return self.tensor(array.astype(dtype.newbyteorder("=")), name)
        return Tensor(layout, address, CPU, array)

    def empty(self, layout: Layout, device: Device) -> tuple[Array, int]:
        dtype, strides = _in_bytes(layout)
        array: Array = np.ndarray(layout.shape, dtype, None, 0, strides)
        return array, _core.address(array)


class _CuPy(_Native):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._runtime = _core.RUNTIME_HIP if cupy.cuda.runtime.is_hip else _core.RUNTIME_CUDA

    def tensor(self, array: Array, name: str) -> Tensor:
        layout = _layout_from_bytes(array.dtype, array.shape, array.strides, name)
        if layout is None:
            with array.device:
                return self.tensor(array.copy(), name)
        address = array.data.ptr
        layout = layout._replace(alignment=alignment_of(address))
        return Tensor(layout, address, Device(self._runtime, array.device.id), array)

    def empty(self, layout: Layout, device: Device) -> tuple[Array, int]:
        dtype, strides = _in_bytes(layout)
        with self._cupy.cuda.Device(device.number):
            memory = self._cupy.cuda.alloc(layout.size)
            return self._cupy.ndarray(layout.shape, dtype, memory, strides), memory.ptr

    def stream(self, device: Device) -> int | None:
        return int(self._cupy.cuda.get_current_stream(device.number).ptr)


class _PyTorch(_Native):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._runtime = _core.RUNTIME_HIP if torch.version.hip else _core.RUNTIME_CUDA
        self._dtypes = {code: getattr(torch, name) for name, code in _CODES.items()}
        self._codes = {dtype: code for code, dtype in self._dtypes.items()}
        self._devices = {CPU: torch.device("cpu")}
        self._empty_on_gpu = torch._C._dynamo.guards._empty_strided_cuda
        self._gpus = functools.cache(self._gpu)

    def _gpu(self, number: int) -> Device:
        device = Device(self._runtime, number)
        self._devices[device] = self._torch.device("cuda", number)
        return device

    def inspect(self, array: Array, name: str) -> TensorFields:
        code = self._codes.get(array.dtype)
        if code is None:
            raise unknown_type(name, array.dtype)
        if array.layout is not self._torch.strided:
            raise TypeError(f"{name}.layout is {array.layout}, expected torch.strided")
        if array.is_neg():  # its memory holds the opposite sign
            array = array.resolve_neg()
        address = array.data_ptr()
        if array.is_cuda:
            device, alignment = self._gpus(array.get_device()), alignment_of(address)
        elif array.is_cpu:
            device, alignment = CPU, 0
        else:
            raise ValueError(f"{name} is on {array.device}, expected cpu or cuda")
        return (code, array.shape, array.stride(), alignment), address, device, array

    def tensor(self, array: Array, name: str) -> Tensor:
        layout, address, device, owner = self.inspect(array, name)
        return Tensor(Layout(*layout), address, device, owner)

    def empty(self, layout: Layout, device: Device) -> tuple[Array, int]:
        dtype, shape, strides, _ = layout
        torch = self._torch
        if device.runtime and device.number == torch._C._cuda_getDevice():
            # What torch.compile's code calls. It skips the dispatcher, and takes no device.
            array = self._empty_on_gpu(tuple(shape), strides, self._dtypes[dtype])
        else:
            array = torch.empty_strided(
                shape, strides, dtype=self._dtypes[dtype], device=self._devices[device]
            )
        return array, array.data_ptr()

    def stream(self, device: Device) -> int | None:
        if not device.runtime:
            return None
        # What Triton's launcher calls. torch.cuda.current_stream builds an object around it.
        stream: int = self._torch._C._cuda_getCurrentRawStream(device.number)
        return stream

    def threads(self, device: Device) -> int:
        return 0 if device.runtime else int(self._torch.get_num_threads())


@functools.cache
def _instance(adapter: type[Library], *module: Any) -> Library:
    return adapter(*module)


def _find_library(array_type: type) -> Library:
    if issubclass(array_type, np.ndarray):
        return _instance(_NumPy)
    for name, base, adapter in (("torch", "Tensor", _PyTorch), ("cupy", "ndarray", _CuPy)):
        module = sys.modules.get(name)
        if module and issubclass(array_type, getattr(module, base)):
            return _instance(adapter, module)
    return _instance(Library)


library_of: Callable[[type], Library] = functools.lru_cache(maxsize=64)(_find_library)
