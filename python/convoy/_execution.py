"""Compiled primitives, and running them on an array library's stream."""

import functools
from typing import NamedTuple

from . import _core
from ._libraries import Library, library_of
from ._problem import Problem
from ._tensor import Array, Device, Layout, Tensor, dense, engine_of

# Enough for the three directions of a large network's layers.
_CACHED_PRIMITIVES = 1024


class Primitive(NamedTuple):
    handle: "_core.Primitive"
    name: str
    scratchpad_bytes: int

    def run(
        self,
        library: Library,
        device: Device,
        addresses: tuple[int, ...],
        operands: tuple[int, ...] = (),
    ) -> None:
        stream = library.stream(device)
        if not self.scratchpad_bytes:
            _core.execute(self.handle, stream, addresses, operands, 0)
            return
        owner, scratchpad = library.empty(dense(_core.U8, (self.scratchpad_bytes,)), device)
        _core.execute(self.handle, stream, addresses, operands, scratchpad)
        del owner


@functools.lru_cache(maxsize=_CACHED_PRIMITIVES)
def convolution(problem: Problem, device: Device, threads: int) -> Primitive:
    return Primitive(*_core.convolution(engine_of(device, threads), problem))


@functools.lru_cache(maxsize=_CACHED_PRIMITIVES)
def _reorder(src: Layout, dst: Layout, device: Device, threads: int) -> Primitive:
    return Primitive(*_core.reorder(engine_of(device, threads), src, dst, bool(device.runtime)))


def copy(library: Library, source: Tensor, layout: Layout, address: int) -> None:
    reorder = _reorder(source.layout, layout, source.device, library.threads(source.device))
    reorder.run(library, source.device, (source.address, 0, 0, address))


def vector(library: Library, tensor: Tensor) -> Tensor:
    """The library reads a bias, scales and zero points only where they are dense."""
    dtype, shape, strides, _ = tensor.layout
    if len(shape) != 1 or shape[0] <= 1 or strides[0] == 1:
        return tensor
    layout = dense(dtype, shape)
    owner, address = library.empty(layout, tensor.device)
    copy(library, tensor, layout, address)
    return Tensor(layout, address, tensor.device, owner)


class Call:
    """The tensors of one convolution. x says on which device and stream it runs."""

    def __init__(self, x: Array, w: Array, bias: Array | None) -> None:
        self._like = x
        self.library = library = library_of(type(x))
        self.x = library.tensor(x, "x")
        self.device = device = self.x.device
        self.w = library.beside(w, "w", device)
        self.bias = None if bias is None else vector(library, library.beside(bias, "bias", device))
        self.layouts = (self.x.layout, self.w.layout, self.bias.layout if self.bias else None)

    def compile(self, problem: Problem) -> Primitive:
        return convolution(problem, self.device, self.library.threads(self.device))

    def forward(self, problem: Problem, quants: tuple[int, ...] = ()) -> Array:
        primitive = self.compile(problem)
        result, address = self.library.empty(problem.dst, self.device)
        bias = self.bias.address if self.bias else 0
        addresses = (self.x.address, self.w.address, bias, address, *quants)
        primitive.run(self.library, self.device, addresses)
        return self.library.deliver(result, self._like, self.device)
