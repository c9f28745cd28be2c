"""A module's forward as a torch.fx graph, or nothing where a graph might behave differently."""

import copy
import dis
import inspect
import operator
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from ._fused import is_convolution

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
# torch.nn's modules stay whole, but for these, which are no more than a function that can be fused.
_OPENED = (
    *(nn.Sequential, nn.Identity, nn.Dropout, nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.Hardtanh),
    *(nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish, nn.Hardsigmoid, nn.Sigmoid, nn.Tanh),
)
_IN_PLACE = ("iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "iand", "ior", "ixor")
_MODES = ("is_grad_enabled", "is_inference_mode_enabled", "is_autocast_enabled", "random")
_GLOBALS = ("type", "print")


class Untraceable(Exception):
    pass


def in_place(name: str, left: Any, right: Any) -> Any:
    return getattr(operator, name)(left, right)


class _Proxy(fx.Proxy):
    """torch.fx would record `a += b` as `a + b`, and have isinstance(x, Tensor) be false."""

    def __getattr__(self, name: str) -> Any:
        return _Attribute(self, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """isinstance asks for this before it says no."""
        caller = sys._getframe(1)
        is_ours = caller.f_globals.get("__name__", "").startswith(("torch.", "convoy."))
        if "isinstance" in caller.f_code.co_names and not is_ours:
            raise fx.proxy.TraceError("it tests the type of a tensor")
        return type(self)


class _Attribute(fx.proxy.Attribute, _Proxy):
    pass


def _record_in_place(name: str) -> Callable[[_Proxy, Any], fx.Proxy]:
    return lambda a, b: a.tracer.create_proxy("call_function", in_place, (name, a, b), {})


for _name in _IN_PLACE:
    setattr(_Proxy, f"__{_name}__", _record_in_place(_name))


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def inputs_of(module: nn.Module) -> list[str]:
    """The parameters of its forward that have no default."""
    parameters = list(inspect.signature(type(module).forward).parameters.values())[1:]
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [p.name for p in parameters if p.kind in positional and p.default is p.empty]


def _state_of(module: nn.Module) -> list[object]:
    return [
        (name, id(value), len(value) if isinstance(value, list | dict | set) else 0)
        for part in module.modules()
        for name, value in vars(part).items()
    ]


def _reads_what_varies(function: Any) -> bool:
    """Whether it names something that leaves no trace, and might be different in a real call."""
    return any(
        each.argval in _MODES or (each.opname == "LOAD_GLOBAL" and each.argval in _GLOBALS)
        for each in dis.get_instructions(inspect.unwrap(function))
        if each.opcode in dis.hasname
    )


def copy_of(model: nn.Module, share_tensors: bool) -> nn.Module:
    memo: dict[int, Any] = {}
    for module in model.modules():
        for value in (*vars(module).values(), *module._parameters.values(), *module.buffers(False)):
            if isinstance(value, torch.Tensor) and share_tensors:
                memo[id(value)] = value
            elif isinstance(value, torch.Tensor) and not value.is_leaf:  # as weight_norm leaves
                memo[id(value)] = value.detach().clone()
    return copy.deepcopy(model, memo)


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self, opaque: set[type], is_ours: Callable[[object], bool]) -> None:
        super().__init__()
        self._opaque, self._is_ours = opaque, is_ours
        self.culprit: nn.Module | None = None

    def proxy(self, node: fx.Node) -> fx.Proxy:
        if any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
            raise fx.proxy.TraceError("it turns autocast on")
        return _Proxy(node, self)

    def create_arg(self, a: Any) -> Any:
        if isinstance(a, torch.Tensor):  # it might be random, or stay behind when the model moves
            raise fx.proxy.TraceError("it uses a tensor that is no parameter or buffer")
        return super().create_arg(a)

    def create_args_for_root(self, root_fn: Any, is_module: bool, concrete_args: Any = None) -> Any:
        inputs = [self.create_proxy("placeholder", name, (), {}) for name in inputs_of(self.root)]
        return (lambda root, *xs: self._watch(root, root_fn, root, *xs)), [self.root, *inputs]

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        if is_convolution(m) or has_hooks(m) or type(m) in self._opaque:
            return True
        if "forward" in vars(m) and not self._is_ours(m.forward):
            return True
        return type(m) not in _OPENED and super().is_leaf_module(m, module_qualified_name)

    def _watch(self, module: nn.Module, function: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if _reads_what_varies(function):
                raise fx.proxy.TraceError("it depends on more than its inputs")
            before = _state_of(module)
            result = function(*args, **kwargs)
            if _state_of(module) != before:
                raise fx.proxy.TraceError("it changes its own attributes")
        except Exception:
            if self.culprit is None:
                self.culprit = module
            raise
        return result

    def call_module(self, m: Any, forward: Any, args: Any, kwargs: Any) -> Any:
        is_norm = type(m) in _NORMS and not has_hooks(m) and "forward" not in vars(m)
        if is_norm and len(args) == 1 and m.running_mean is not None:
            statistics = (m.running_mean, m.running_var, m.weight, m.bias)
            return functional.batch_norm(args[0], *statistics, eps=m.eps)
        if self.is_leaf_module(m, ""):
            return super().call_module(m, forward, args, kwargs)
        return self._watch(m, type(m).forward, m, *args, **kwargs)


def trace(module: nn.Module, is_ours: Callable[[object], bool]) -> fx.Graph:
    """Submodules that cannot be traced are called as they are. Raises if the module itself cannot.

    The graph is for a call in eval mode with a tensor for each of inputs_of(module).
    """
    if not inputs_of(module):
        raise Untraceable("its forward has no required argument")
    opaque: set[type] = set()
    while True:
        scratch = copy_of(module, share_tensors=True).eval()  # a forward may leave proxies in it
        tracer = _Tracer(opaque, is_ours)
        try:
            with warnings.catch_warnings(action="ignore"):
                return tracer.trace(scratch)
        except Exception as error:  # the model's own code, which can fail on a proxy in any way
            if tracer.culprit in (None, scratch) or type(tracer.culprit) in opaque:
                raise Untraceable(str(error)) from error
            opaque.add(type(tracer.culprit))
