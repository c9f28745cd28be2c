"""Layers, which pack their weights once."""

import functools
import threading
from typing import NamedTuple

from . import _core
from ._execution import Primitive, copy
from ._libraries import Library, library_of
from ._problem import Problem, describe, grouped
from ._settings import Activation, Algorithm, FpMath, Padding, PerAxis, Settings, parse_settings
from ._tensor import (
    Array,
    Device,
    Layout,
    LayoutFields,
    Tensor,
    allocate,
    dense,
    engine_of,
    expect_device,
)

CACHED_PLANS = 256  # for each layer


class _Packed(NamedTuple):
    form: bytes
    owner: object
    address: int


class Plan(NamedTuple):
    primitive: Primitive
    result: Layout
    weights: int
    bias: int


class Planner:
    """Makes a layer's primitive for each input. No work may be pending on `w` and `bias`."""

    def __init__(self, settings: Settings, w: Tensor, bias: Tensor | None) -> None:
        self._settings, self._w, self._bias = settings, w, bias
        self._lock = threading.Lock()
        self._by_form: dict[bytes, _Packed] = {}
        self._by_input: dict[tuple[object, ...], _Packed] = {}

    def _pack(self, engine: "_core.Engine", problem: Problem) -> _Packed:
        form, size = _core.weights_form(engine, problem)
        if form not in self._by_form:
            owner, address = _core.buffer(engine, size)
            plain = grouped(self._settings, self._w.layout)
            reorder, _, _ = _core.reorder(engine, plain, form, False)
            # Not on the caller's stream: other streams may be next, and a graph would only record.
            _core.execute(reorder, None, (self._w.address, 0, 0, address), (), 0)
            self._by_form[form] = _Packed(form, owner, address)
        return self._by_form[form]

    def plan(
        self,
        fields: LayoutFields,
        device: Device,
        threads: int,
        operands: tuple[Layout, ...] = (),
        channels_last: bool | None = None,
    ) -> Plan:
        x = Layout(*fields)
        expect_device("x", device, self._w.device)
        engine = engine_of(device, threads)
        bias = self._bias.layout if self._bias else None
        problem = describe(self._settings, device, x, self._w.layout, bias, operands, channels_last)
        # A form serves every size, but only the types and layouts that it was chosen for.
        kind = (x.dtype, x.alignment, *(t.is_channels_last for t in (x, problem.dst, *operands)))
        with self._lock:
            if kind not in self._by_input:
                self._by_input[kind] = self._pack(engine, problem)
            packed = self._by_input[kind]
        primitive = Primitive(*_core.convolution(engine, problem._replace(weights=packed.form)))
        return Plan(primitive, problem.dst, packed.address, self._bias.address if self._bias else 0)


class Layer:
    def __init__(self, settings: Settings, w: Tensor, bias: Tensor | None) -> None:
        self._plan = functools.lru_cache(CACHED_PLANS)(Planner(settings, w, bias).plan)

    def __call__(self, x: Array) -> Array:
        """The convolution of x, in x's library and type, and channels-last if x is."""
        library = library_of(type(x))
        layout, address, device, _owner = library.inspect(x, "x")
        primitive, dst, weights, bias = self._plan(layout, device, library.threads(device))
        result, result_address = library.empty(dst, device)
        primitive.run(library, device, (address, weights, bias, result_address))
        return library.deliver(result, x, device)


def _snapshot(library: Library, tensor: Tensor) -> Tensor:
    own = allocate(dense(tensor.layout.dtype, tensor.layout.shape), tensor.device)
    copy(library, tensor, own.layout, own.address)
    library.wait(tensor.device)
    return own


class Conv(Layer):
    """A convolution with fixed weights, for inputs of any size. The arguments are `conv`'s.

    It copies w and bias, and packs w at the first call. Any number of threads may call it at once.
    """

    def __init__(
        self,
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
    ) -> None:
        library = library_of(type(w))
        weights = library.tensor(w, "w")
        common = (stride, padding, dilation, groups, activation, algorithm, fpmath)
        settings = parse_settings(weights.layout.shape, *common, transposed, output_padding)
        if bias is not None:
            bias = _snapshot(library, library.beside(bias, "bias", weights.device))
        super().__init__(settings, _snapshot(library, weights), bias)
