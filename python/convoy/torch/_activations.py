"""PyTorch's activations as Convoy's, and back."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.nn import functional

from .._settings import Activation

# Convoy's names are those of torch.nn.functional. Each has its parameters there, in order.
_PARAMETERS = {
    "relu": ("inplace",),
    "relu6": ("inplace",),
    "leaky_relu": ("negative_slope", "inplace"),
    "hardtanh": ("min_val", "max_val", "inplace"),
    "elu": ("alpha", "inplace"),
    "gelu": ("approximate",),
    "silu": ("inplace",),
    "mish": ("inplace",),
    "hardswish": ("inplace",),
    "hardsigmoid": ("inplace",),
    "sigmoid": (),
    "tanh": (),
}
_DEFAULTS = {"negative_slope": 0.01, "min_val": -1.0, "max_val": 1.0, "alpha": 1.0}
_METHODS = {name + end: name for name in ("relu", "sigmoid", "tanh") for end in ("", "_")}
_TARGETS: dict[Any, str] = {
    **{getattr(functional, name): name for name in _PARAMETERS},
    **{getattr(torch, method): name for method, name in _METHODS.items()},
    **_METHODS,
}


def activation_of(node: Node) -> Activation:
    """What `node` does to its first argument, if that is all it reads and Convoy has the like."""
    name = _TARGETS.get(node.target) if node.op in ("call_function", "call_method") else None
    if name is None or node.all_input_nodes != list(node.args[:1]):
        return None
    parameters = _PARAMETERS[name]
    given = dict(zip(parameters, node.args[1:], strict=False)) | dict(node.kwargs)
    if len(node.args) > 1 + len(parameters) or not set(given) <= set(parameters):
        return None
    if name == "gelu":
        return {"none": "gelu", "tanh": "gelu_tanh"}.get(str(given.get("approximate", "none")))
    values = [given.get(each, _DEFAULTS[each]) for each in parameters if each in _DEFAULTS]
    activation: Any = (name, *values) if values else name
    return activation  # type: ignore[no-any-return]


def name_of(activation: Activation) -> str:
    return activation[0] if isinstance(activation, tuple) else str(activation)


def apply(activation: Activation, x: torch.Tensor) -> torch.Tensor:
    name, *values = activation if isinstance(activation, tuple) else (activation,)
    if name == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    function: Callable[..., torch.Tensor] = getattr(functional, str(name))
    return function(x, *values)
