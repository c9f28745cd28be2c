"""Copies a model, and replaces the forward of its convolutions and of the modules around them.

Classes, attributes and state_dict stay as they were, so whatever is not traced goes on working.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import fx, nn

from .._settings import Algorithm, FpMath, parse_settings
from ._fused import Fused, Options, is_convolution, objection_to
from ._rewrite import Rewriter
from ._trace import Untraceable, copy_of, inputs_of, trace

Model = TypeVar("Model", bound=nn.Module)


class _Program(NamedTuple):
    function: Callable[..., Any]
    layers: list[Fused]
    called: list[nn.Module]  # the submodules that it calls as they are
    # Each module as it was traced: its children, and whether hooks would be called.
    modules: list[tuple[nn.Module, dict[str, Any], bool]]

    def still_holds(self) -> bool:
        for module, children, runs_hooks in self.modules:
            if module.training or module._modules != children:
                return False
            if not runs_hooks and (module._forward_hooks or module._forward_pre_hooks):
                return False
        return True


class _Forward:
    """A module's forward as a rewritten graph, for the calls that the graph was traced for."""

    def __init__(self, module: nn.Module, options: Options) -> None:
        self._module, self._options = module, options
        self._inputs = inputs_of(module)
        self._program: _Program | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_program": None}

    def program(self) -> _Program:
        if self._program is None:
            module = self._module
            graph = trace(module, _is_ours)
            rewriter = Rewriter(module, graph, self._options)
            layers = rewriter.rewrite()
            called = [rewriter.module_of(node) for node in graph.nodes if node.op == "call_module"]
            # Its code names submodules by their paths, so it can run on the module itself.
            function = type(fx.GraphModule(module, graph)).forward
            whole = {module, *(part for each in called for part in each.modules())}
            whole -= {layer.conv for layer in layers}
            modules = [(each, dict(each._modules), each in whole) for each in module.modules()]
            self._program = _Program(function, layers, called, modules)
            for layer in layers:
                layer.prepare()
        return self._program

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        names = self._inputs[len(args) :]
        if len(args) <= len(self._inputs) and kwargs.keys() == set(names):
            inputs = (*args, *(kwargs[name] for name in names))
            if all(isinstance(each, torch.Tensor) for each in inputs):
                program = self.program()
                if program.still_holds():
                    return program.function(self._module, program.layers, *inputs)
        return type(self._module).forward(self._module, *args, **kwargs)


def _is_ours(forward: object) -> bool:
    return isinstance(forward, Fused | _Forward)


def _fuse_within(module: nn.Module, options: Options) -> None:
    """Traces the largest parts that can be traced."""
    if _is_ours(module.forward) or not any(_is_ours(m.forward) for m in module.modules()):
        return
    parts = list(module.children())
    if "forward" not in vars(module):
        forward = _Forward(module, options)
        try:
            parts = forward.program().called
        except Untraceable:
            pass
        else:
            vars(module)["forward"] = forward
    for part in parts:
        _fuse_within(part, options)


def accelerate(model: Model, *, algorithm: Algorithm = "auto", fpmath: FpMath = "strict") -> Model:
    """A copy of `model` for inference, whose convolutions run on Convoy.

    Batch norm is folded, and activations and residual adds are fused, wherever the code can be
    traced. What Convoy cannot take stays on PyTorch: see `report`.
    """
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise TypeError(f"model is of type {type(model).__name__}, expected an eager nn.Module")
    options = Options(algorithm, fpmath)
    parse_settings((1, 1, 1), 1, 0, 1, 1, None, *options)  # refuses a wrong option here and now
    with (
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        fast: Any = copy_of(model, share_tensors=False).eval()
        for parameter in fast.parameters():
            parameter.requires_grad = False
        for module in fast.modules():
            if _is_ours(module.forward):  # from an earlier call
                del module.forward
            if is_convolution(module) and not objection_to(module):
                module.forward = Fused(module, options)
                module.forward.prepare()
        _fuse_within(fast, options)
    return fast  # type: ignore[no-any-return]


class Entry(NamedTuple):
    """What became of a convolution module."""

    name: str
    fused: tuple[str, ...]  # what runs as part of it
    reason: str | None  # why it is on PyTorch; None if it is on Convoy

    def __str__(self) -> str:
        if self.reason:
            return f"{self.name}: PyTorch, as {self.reason}"
        return " + ".join((f"{self.name}: Convoy", *self.fused))


def report(model: nn.Module) -> list[Entry]:
    """An entry for each convolution of an accelerated model, as of its latest call."""
    fused: dict[nn.Module, list[Fused]] = {}
    for module in model.modules():
        if isinstance(module.forward, _Forward):
            for layer in module.forward.program().layers:
                fused.setdefault(layer.conv, []).append(layer)
    entries = []
    for name, module in model.named_modules():
        if isinstance(module.forward, Fused):
            layers = fused.get(module, [module.forward])
            entries += [Entry(name, layer.fused, layer.refusal) for layer in layers]
        elif is_convolution(module):
            entries.append(Entry(name, (), objection_to(module) or "it was not accelerated"))
    return entries
