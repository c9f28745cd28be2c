"""Replaces a graph's convolutions, and what follows each, with calls of Fused."""

import operator
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from .. import _core
from .._settings import Activation
from ._activations import activation_of
from ._fused import ADD, ADD_TO_RESIDUAL, ADD_TO_RESULT, Fused, Norm, Options, Slot
from ._trace import has_hooks, in_place

_NORM_PARAMETERS = ("running_mean", "running_var", "weight", "bias", "training", "momentum", "eps")
_POOLS = (functional.adaptive_avg_pool2d, functional.adaptive_max_pool2d)
_POOL_MODULES = (nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)
_STRIDE_READERS = ("view", "view_as", "as_strided", "stride", "is_contiguous")


def _calls(node: fx.Node, *targets: Any) -> bool:
    return node.op in ("call_function", "call_method") and node.target in targets


def view(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """A view that counts on channels-last may meet a result that is not."""
    try:
        return tensor.view(*args, **kwargs)
    except RuntimeError:
        return tensor.contiguous().view(*args, **kwargs)


class Rewriter:
    def __init__(self, root: nn.Module, graph: fx.Graph, options: Options) -> None:
        self._root, self._graph, self._options = root, graph, options
        self._first_input = next(iter(graph.nodes))
        with graph.inserting_before(self._first_input):
            self._layers_node = graph.placeholder("convoy_layers")
        self._calls: dict[fx.Node, Fused] = {}

    def module_of(self, node: fx.Node) -> Any:
        return self._root.get_submodule(str(node.target)) if node.op == "call_module" else None

    def _slot_of(self, node: Any) -> Slot | None:
        if not isinstance(node, fx.Node) or node.op != "get_attr":
            return None
        path, _, key = str(node.target).rpartition(".")
        owner = self._root.get_submodule(path)
        tables: tuple[dict[str, Any], ...] = (owner._parameters, owner._buffers)
        return next((Slot(table, key) for table in tables if key in table), None)

    def _norm_of(self, node: fx.Node) -> Norm | None:
        if not _calls(node, functional.batch_norm):
            return None
        given: dict[str, Any] = dict(zip(_NORM_PARAMETERS, node.args[1:], strict=False))
        given |= node.kwargs
        tensors = [given.get(name) for name in _NORM_PARAMETERS[:4]]
        slots = tuple(map(self._slot_of, tensors))
        eps = given.get("eps", 1e-5)
        is_known = all(slot or t is None for slot, t in zip(slots, tensors, strict=True))
        if given.get("training") or not (is_known and all(slots[:2]) and isinstance(eps, float)):
            return None
        return Norm(slots, eps)

    def _residual_of(self, node: fx.Node, value: fx.Node) -> tuple[str, fx.Node] | None:
        """How `node` adds to `value`, and what."""
        is_operator = _calls(node, in_place) and node.args[0] == "iadd"
        terms = node.args[1:] if is_operator else node.args
        is_in_place = is_operator or _calls(node, "add_")
        if not (is_in_place or _calls(node, operator.add, torch.add, "add")):
            return None
        if node.kwargs or len(terms) != 2 or terms[0] is terms[1]:
            return None
        other = terms[1] if terms[0] is value else terms[0]
        if not isinstance(other, fx.Node):
            return None
        if not is_in_place or terms[0] is value:
            return ADD_TO_RESULT if is_in_place else ADD, other
        # The fused sum is a new tensor, so nothing may be left that would have seen `other` change.
        return (ADD_TO_RESIDUAL, other) if other in self._calls and len(other.users) == 1 else None

    @staticmethod
    def _successor(node: fx.Node) -> fx.Node | None:
        """Its only user, if nothing runs between the two that could change a tensor."""
        if len(node.users) != 1:
            return None
        user, between = next(iter(node.users)), node.next
        while between is not user:
            if between.op != "get_attr" and not _calls(
                between, getattr, operator.eq, torch._assert
            ):
                return None
            between = between.next
        return user

    def _fuse(self, start: fx.Node) -> None:
        for user in list(start.users):  # timm's norms check the rank, which is the input's too
            if _calls(user, getattr) and user.args[1] == "ndim":
                user.replace_input_with(start, start.all_input_nodes[0])
        chain = [start]
        norm = None
        tail: list[Activation] = []
        operands = []
        while (node := self._successor(chain[-1])) and len(tail) < _core.MAX_POST_OPS:
            if not norm and not tail and (norm := self._norm_of(node)):
                pass
            elif activation := activation_of(node):
                tail.append(activation)
            elif residual := self._residual_of(node, chain[-1]):
                tail.append(residual[0])
                operands.append(residual[1])
            elif not (_calls(node, functional.dropout) and node.kwargs.get("training") is False):
                break
            chain.append(node)
        with self._graph.inserting_before(chain[-1]):
            layer = self._graph.call_function(
                operator.getitem, (self._layers_node, len(self._calls))
            )
            call = self._graph.call_method("run", (layer, None, start.args[0], *operands))
        self._calls[call] = Fused(self.module_of(start), self._options, norm, tail)
        chain[-1].replace_all_uses_with(call)
        for node in reversed(chain):
            self._graph.erase_node(node)

    def _hides_layout(self, node: fx.Node) -> bool:
        """Whether its result is laid out the same, however its input is."""
        module = self.module_of(node)
        if isinstance(module, _POOL_MODULES):
            return module.output_size in (1, (1, 1))
        if _calls(node, *_POOLS):
            return node.args[1:2] in ((1,), ((1, 1),))
        return (
            node in self._calls
            or isinstance(module, nn.Linear | nn.LayerNorm)
            or _calls(node, "contiguous", "size", functional.linear, functional.layer_norm)
            or (_calls(node, getattr) and node.args[1] in ("shape", "ndim", "dtype", "device"))
        )

    def _reads_layout(self, node: fx.Node) -> bool:
        """Whether it reads strides, or runs code that might."""
        if (module := self.module_of(node)) is not None:
            return has_hooks(module) or not type(module).__module__.startswith("torch.nn.modules")
        if node.op == "call_function" and node.target is not in_place:
            package = str(getattr(node.target, "__module__", "")).partition(".")[0]
            is_known = package in ("torch", "_operator", "builtins", "math")
            return not is_known or node.target is torch.as_strided
        return node.op == "output" or _calls(node, *_STRIDE_READERS)

    def _keep_visible_layouts(self) -> None:
        """A result is channels-last only where nothing can tell."""
        visible: set[fx.Node] = set()
        for node in reversed(self._graph.nodes):
            if self._reads_layout(node) or (node in visible and not self._hides_layout(node)):
                visible.update(node.all_input_nodes)
        for call in self._calls.keys() & visible:
            call.update_arg(1, self._first_input)

    def _overwrite_spent_residuals(self) -> None:
        """A sum may go where its residual was, if only earlier convolutions have seen that."""
        done = set()
        for node in self._graph.nodes:
            if node not in self._calls:
                continue
            done.add(node)
            x, *residuals = node.args[2:]
            if len(residuals) == 1 and residuals[0] in done and residuals[0] is not x:
                self._calls[node].may_overwrite_residual = residuals[0].users.keys() <= done

    def rewrite(self) -> list[Fused]:
        """Returns what the graph then takes as its first argument."""
        for node in list(self._graph.nodes):
            conv = None if node._erased else self.module_of(node)
            is_plain_call = len(node.args) == 1 and not node.kwargs
            is_ours = conv is not None and isinstance(conv.forward, Fused)
            if is_ours and is_plain_call and not has_hooks(conv):
                self._fuse(node)
        self._keep_visible_layouts()
        self._overwrite_spent_residuals()
        for node in list(self._graph.nodes):
            if node.op == "get_attr" and not node.users:
                self._graph.erase_node(node)
            elif _calls(node, "view"):
                node.op, node.target = "call_function", view
        return list(self._calls.values())
