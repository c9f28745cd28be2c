"""A convolution module, with what has been fused into it, running on Convoy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from .. import _core
from .._layer import CACHED_PLANS, Plan, Planner
from .._libraries import library_of
from .._settings import Activation, Algorithm, FpMath, Step, parse_settings, steps_of
from ._activations import apply, name_of

# What may stand among activations, for a result y and a residual r.
ADD, ADD_TO_RESULT, ADD_TO_RESIDUAL = _ADDS = ("y + r", "y += r", "r += y")
_LIBRARY = library_of(torch.Tensor)
_PLAIN = (torch.Tensor, nn.Parameter)
_FLOATING = (torch.float32, torch.float16, torch.bfloat16)
_CLASSES = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Options(NamedTuple):
    algorithm: Algorithm
    fpmath: FpMath


class Slot(NamedTuple):
    """Where a module keeps a tensor, which moving or loading the module may replace."""

    table: dict[str, Any]
    key: str


class Norm(NamedTuple):
    """Batch norm at inference."""

    slots: tuple[Slot | None, ...]  # mean, variance, weight, bias
    eps: float

    def tensors(self) -> list[Any]:
        return [slot.table[slot.key] if slot else None for slot in self.slots]


def is_convolution(module: nn.Module) -> bool:
    return isinstance(module, _CLASSES)


def objection_to(conv: Any) -> str | None:
    """Why this module can never run on Convoy."""
    standard = next(each for each in _CLASSES if isinstance(conv, each))
    for method in ("forward", "_conv_forward"):
        if method in vars(conv) or getattr(type(conv), method) is not getattr(standard, method):
            return f"{type(conv).__name__} has its own {method}"
    if isinstance(conv, nn.modules.lazy.LazyModuleMixin):
        return "its weights are not initialised"
    if conv.padding_mode != "zeros":
        return f"padding_mode is {conv.padding_mode!r}"
    return None


def is_channels_last(tensor: torch.Tensor) -> bool:
    order = _CHANNELS_LAST.get(tensor.dim())
    return bool(order and tensor.is_contiguous(memory_format=order) and not tensor.is_contiguous())


def _fold(
    conv: Any, norm: Norm, w: torch.Tensor, bias: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    in_f32: list[Any] = [t if t is None else t.float() for t in norm.tensors()]
    mean, variance, gamma, beta = in_f32
    scale = (variance + norm.eps).rsqrt() * (1 if gamma is None else gamma)
    if scale.shape != (conv.out_channels,) or scale.device != w.device:
        raise ValueError("the batch norm does not match the convolution")
    shift = ((0 if bias is None else bias) - mean) * scale + (0 if beta is None else beta)
    by_group = w.unflatten(0, (conv.groups, -1))
    channels = (1, -1) if conv.transposed else (-1, 1)
    folded = by_group * scale.view(conv.groups, *channels, *[1] * (w.dim() - 2))
    return folded.flatten(0, 1), shift


class _Prepared(NamedTuple):
    stamp: list[object]
    sources: list[torch.Tensor]  # held, so that no other tensor gets an address in the stamp
    plan: Callable[..., Plan]
    dtype: torch.dtype
    is_channels_last: bool


class Fused:
    """conv, then norm, then `tail`. What Convoy refuses at run time goes to PyTorch."""

    def __init__(
        self, conv: Any, options: Options, norm: Norm | None = None, tail: Sequence[Activation] = ()
    ) -> None:
        self.conv, self.options, self._norm, self._tail = conv, options, norm, tail
        self._slots = [slot for slot in (norm.slots if norm else ()) if slot]
        for part in conv.modules():  # a parametrization keeps its tensors in submodules
            for table in (part._parameters, part._buffers):
                self._slots += [Slot(table, key) for key in table if table[key] is not None]
        self._prepared: _Prepared | None = None
        self.may_overwrite_residual = False
        self.refusal: str | None = None  # of the latest call

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}

    @property
    def fused(self) -> tuple[str, ...]:
        tail = ("add" if each in _ADDS else name_of(each) for each in self._tail)
        return ("batch_norm",) * bool(self._norm) + tuple(tail)

    def _prepare(self, cast: torch.dtype | None) -> _Prepared:
        sources = [table[key] for table, key in self._slots]
        stamp: list[object] = [cast]
        for tensor in sources:
            if type(tensor) not in _PLAIN:
                raise TypeError(f"a weight is of type {type(tensor).__name__}")
            stamp += (tensor.data_ptr(), tensor.is_inference() or tensor._version)
        if self._prepared and self._prepared.stamp == stamp:
            return self._prepared
        with torch.no_grad():
            self._prepared = _Prepared(stamp, [t.detach() for t in sources], *self._planner(cast))
        return self._prepared

    def _planner(self, cast: torch.dtype | None) -> tuple[Callable[..., Plan], torch.dtype, bool]:
        conv = self.conv
        w, bias = conv.weight, conv.bias
        if w.dtype not in _FLOATING:
            raise TypeError(f"the weights are {w.dtype}")
        dtype, channels_last = cast or w.dtype, is_channels_last(w)
        if self._norm:
            w, bias = _fold(conv, self._norm, w, bias)
        weights = _LIBRARY.tensor(w.detach().to(dtype), "the weight")
        if bias is not None:
            bias = _LIBRARY.beside(bias.detach().contiguous(), "the bias", weights.device)
        geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        settings = parse_settings(
            w.shape, *geometry, None, *self.options, conv.transposed, conv.output_padding
        )
        steps = tuple(
            Step(_core.ADD) if each in _ADDS else steps_of(each)[0] for each in self._tail
        )
        _LIBRARY.wait(weights.device)
        planner = Planner(settings._replace(steps=steps), weights, bias)
        return functools.lru_cache(CACHED_PLANS)(planner.plan), dtype, channels_last

    def prepare(self) -> None:
        """Folds the weights now, which cannot be done while a CUDA graph is captured."""
        try:
            self._prepare(None)
        except (TypeError, ValueError) as error:
            self.refusal = str(error)

    def _on_convoy(
        self, like: torch.Tensor | None, x: torch.Tensor, operands: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        for tensor in (x, *operands):
            if type(tensor) not in _PLAIN:
                raise TypeError(f"an input is of type {type(tensor).__name__}")
        has_gradients = torch.is_grad_enabled()
        if has_gradients and (
            any(tensor.requires_grad for tensor in (x, *operands))
            or any(table[key].requires_grad for table, key in self._slots)
        ):
            raise ValueError("a gradient is required")
        if torch.jit.is_tracing():
            raise ValueError("torch.jit cannot record Convoy's calls")
        cast = None
        kind = "cuda" if x.is_cuda else "cpu"
        if torch.is_autocast_enabled(kind) and x.dtype in _FLOATING:
            cast = torch.get_autocast_dtype(kind)
            x = x.to(cast)
        _, _, plan, dtype, has_channels_last_weights = self._prepare(cast)
        for tensor in (x, *operands):
            if tensor.dtype != dtype:
                raise TypeError(f"an input is {tensor.dtype}, and the weights are {dtype}")
        layout, address, device, _owner = _LIBRARY.inspect(x, "the input")
        residuals = [
            _LIBRARY.beside(_with_rank(t, x.dim()), "a residual", device) for t in operands
        ]
        primitive, dst, weights, bias = plan(
            layout,
            device,
            _LIBRARY.threads(device),
            tuple([each.layout for each in residuals]),
            like is None or has_channels_last_weights or is_channels_last(like),
        )
        y: torch.Tensor
        # With gradients on, autograd may have saved the residual.
        if self.may_overwrite_residual and residuals[0].layout == dst and not has_gradients:
            y, y_address = operands[0], residuals[0].address
        else:
            y, y_address = _LIBRARY.empty(dst, device)
        addresses = tuple([each.address for each in residuals])
        primitive.run(_LIBRARY, device, (address, weights, bias, y_address), addresses)
        return y

    def _on_pytorch(self, x: torch.Tensor, operands: Sequence[torch.Tensor]) -> torch.Tensor:
        y: torch.Tensor = type(self.conv).forward(self.conv, x)
        if self._norm:
            mean, variance, gamma, beta = self._norm.tensors()
            y = functional.batch_norm(y, mean, variance, gamma, beta, eps=self._norm.eps)
        operand = iter(operands)
        for each in self._tail:
            if each == ADD:
                y = y + next(operand)
            elif each == ADD_TO_RESULT:
                y = y.add_(next(operand))
            elif each == ADD_TO_RESIDUAL:
                y = next(operand).add_(y)
            else:
                y = apply(each, y)
        return y

    def run(self, like: torch.Tensor | None, x: torch.Tensor, *operands: Any) -> torch.Tensor:
        """The result has the layout that PyTorch would give it for the input `like`.

        For None it is channels-last. There is an operand for each add.
        """
        try:
            y = self._on_convoy(like, x, operands)
        except (TypeError, ValueError) as error:
            self.refusal = str(error)
        else:
            self.refusal = None
            return y
        y = self._on_pytorch(x, operands)
        if (
            like is None
            or like is x
            or is_channels_last(like)
            or is_channels_last(self.conv.weight)
        ):
            return y
        return y.contiguous()  # x may have come from Convoy, channels-last

    def __call__(self, input: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        """Stands in for the module's forward."""
        if any(value is not None for value in (*args, *kwargs.values())):
            self.refusal = "it is called with output_size"
            return type(self.conv).forward(self.conv, input, *args, **kwargs)
        return self.run(input, input)


def _with_rank(tensor: torch.Tensor, rank: int) -> torch.Tensor:
    return tensor if tensor.dim() >= rank else tensor[(None,) * (rank - tensor.dim())]
