"""The extension module of python/src. It trusts the addresses that it is given."""

from typing import Any, NewType

from ._tensor import Layout

Engine = NewType("Engine", object)
Primitive = NewType("Primitive", object)

VERSION: str
F32: int
F16: int
BF16: int
S32: int
S8: int
U8: int
RUNTIME_CUDA: int
RUNTIME_HIP: int
FORWARD: int
BACKWARD_DATA: int
BACKWARD_WEIGHTS: int
CONVOLUTION: int
DECONVOLUTION: int
AUTO: int
DIRECT: int
WINOGRAD: int
FPMATH_STRICT: int
FPMATH_TF32: int
FPMATH_BF16: int
FPMATH_F16: int
FPMATH_ANY: int
RELU: int
CLIP: int
ELU: int
GELU_ERF: int
GELU_TANH: int
HARDSIGMOID: int
HARDSWISH: int
LOGISTIC: int
MISH: int
SOFT_RELU: int
SWISH: int
TANH: int
ADD: int
MAX_POST_OPS: int

def engine(runtime: int, index: int, threads: int, /) -> Engine:
    """Runtime 0 is the CPU."""

def buffer(engine: Engine, size: int, /) -> tuple[object, int]:
    """New memory: its owner and its address."""

def wait(engine: Engine, stream: int | None, /) -> None: ...
def convolution(engine: Engine, problem: tuple[Any, ...], /) -> tuple[Primitive, str, int]:
    """The primitive, its name and the bytes of scratchpad that each execution has to bring."""

def reorder(
    engine: Engine, src: Layout, dst: Layout | bytes, user_scratchpad: bool, /
) -> tuple[Primitive, str, int]: ...
def weights_form(engine: Engine, problem: tuple[Any, ...], /) -> tuple[bytes, int]:
    """A descriptor that can stand for the weights' layout, and their size in it."""

def implementations(engine: Engine, problem: tuple[Any, ...], /) -> list[tuple[str, str | None]]:
    """Names, each with its reason for declining."""

def execute(
    primitive: Primitive,
    stream: int | None,
    addresses: tuple[int, ...],
    operands: tuple[int, ...],
    scratchpad: int,
    /,
) -> None:
    """`addresses` is in cvy_arg_t's order. Without a stream, the work is done on return."""

def address(array: object, /) -> int:
    """Of the first element, by the buffer protocol."""

def read_dlpack(
    capsule: object, /
) -> tuple[int, tuple[int, int, int], tuple[int, ...], tuple[int, ...] | None]:
    """Address, type, shape and strides, which are valid as long as the capsule."""

def make_dlpack(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: tuple[int, int, int],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    versioned: bool,
    /,
) -> object: ...
