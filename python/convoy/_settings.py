"""The keywords of a convolution, in PyTorch's and ONNX's conventions."""

import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from . import _core
from ._tensor import Shape

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Activation = str | tuple[str, float] | tuple[str, float, float] | None
Algorithm = Literal["auto", "direct", "winograd"]
FpMath = Literal["strict", "tf32", "bf16", "f16", "any"]
T = TypeVar("T")


class Step(NamedTuple):
    """A post-op."""

    kind: int
    alpha: float = 0.0
    beta: float = 0.0


# Each with its defaults, and how many of alpha and beta the caller may give.
_ACTIVATIONS = {
    "relu": (Step(_core.RELU), 0),
    "relu6": (Step(_core.CLIP, 0, 6), 0),
    "leaky_relu": (Step(_core.RELU, 0.01), 1),
    "hardtanh": (Step(_core.CLIP, -1, 1), 2),
    "elu": (Step(_core.ELU, 1), 1),
    "gelu": (Step(_core.GELU_ERF), 0),
    "gelu_tanh": (Step(_core.GELU_TANH), 0),
    "silu": (Step(_core.SWISH, 1), 0),
    "mish": (Step(_core.MISH), 0),
    "hardswish": (Step(_core.HARDSWISH, 1 / 6, 0.5), 0),
    "hardsigmoid": (Step(_core.HARDSIGMOID, 1 / 6, 0.5), 0),
    "sigmoid": (Step(_core.LOGISTIC), 0),
    "softplus": (Step(_core.SOFT_RELU, 1), 1),
    "tanh": (Step(_core.TANH), 0),
}
_ALGORITHMS = {"auto": _core.AUTO, "direct": _core.DIRECT, "winograd": _core.WINOGRAD}
FPMATHS = {
    "strict": _core.FPMATH_STRICT,
    "tf32": _core.FPMATH_TF32,
    "bf16": _core.FPMATH_BF16,
    "f16": _core.FPMATH_F16,
    "any": _core.FPMATH_ANY,
}


def choose(choices: Mapping[str, T], value: object, name: str) -> T:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}, expected one of {', '.join(choices)}")
    return choices[value]


def steps_of(activation: Activation) -> tuple[Step, ...]:
    if activation is None:
        return ()
    name, *given = activation if isinstance(activation, tuple) and activation else (activation,)
    step, most = choose(_ACTIVATIONS, name, "activation")
    if len(given) > most or not all(isinstance(value, numbers.Real) for value in given):
        raise ValueError(f"activation is {activation!r}, expected {name} and up to {most} numbers")
    values: list[Any] = [*given, *step[1 + len(given) :]]
    return (Step(step.kind, *map(float, values)),)


def _integer(value: Any, least: int, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} holds {value!r}, expected an integer") from None
    if number < least:
        raise ValueError(f"{name} holds {number}, expected {least} or more")
    return number


def _listed(value: Any) -> list[Any]:
    is_many = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    return list(value) if is_many else [value]


def _spread(value: Any, count: int, name: str) -> list[Any]:
    values = _listed(value)
    if len(values) not in (1, count):
        raise ValueError(f"{name} is {value!r}, expected {count} value(s), or one for all")
    return values if len(values) == count else values * count


def _integers(value: Any, count: int, least: int, name: str) -> Shape:
    return tuple(_integer(each, least, name) for each in _spread(value, count, name))


def _pairs(padding: Padding, axes: int) -> tuple[Shape, ...] | None:
    if isinstance(padding, str):
        return choose({"same": None, "valid": ((0, 0),) * axes}, padding, "padding")
    is_lone_pair = axes == 1 and len(_listed(padding)) == 2
    each_axis = [padding] if is_lone_pair else _spread(padding, axes, "padding")
    return tuple(_integers(pair, 2, 0, "padding") for pair in each_axis)


class Settings(NamedTuple):
    transposed: bool
    stride: Shape
    padding: tuple[Shape, ...] | None  # a (begin, end) pair for each axis; None is "same"
    output_padding: Shape
    dilation: Shape
    groups: int
    steps: tuple[Step, ...]
    algorithm: int
    fpmath: int


def parse_settings(
    weights: Shape,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    activation: Activation,
    algorithm: Algorithm,
    fpmath: FpMath = "strict",
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Settings:
    axes = len(weights) - 2
    if not 1 <= axes <= 3:
        raise ValueError(f"w has {len(weights)} dimension(s), expected 3, 4 or 5")
    groups = _integer(groups, 1, "groups")
    if weights[0] % groups:
        raise ValueError(f"groups is {groups}, expected a divisor of w.shape[0], {weights[0]}")
    extra = _integers(output_padding, axes, 0, "output_padding")
    if any(extra) and not transposed:
        raise ValueError(f"output_padding is {output_padding!r}, expected 0 unless transposed")
    return Settings(
        bool(transposed),
        _integers(stride, axes, 1, "stride"),
        _pairs(padding, axes),
        extra,
        _integers(dilation, axes, 1, "dilation"),
        groups,
        steps_of(activation),
        choose(_ALGORITHMS, algorithm, "algorithm"),
        choose(FPMATHS, fpmath, "fpmath"),
    )
