"""Tensors that are known only by the DLPack protocol."""

import gc
import weakref

import numpy as np
import pytest
import torch
from support import assert_close, channels_last
from torch.nn import functional

import convoy


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class WithNamespace(Foreign):
    def __array_namespace__(self):
        return np


@pytest.mark.parametrize("wrap", [Foreign, Unversioned])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_go_in_and_out(wrap, dtype, device):
    x = channels_last(torch.randint(-2, 3, (2, 5, 6, 7))).to(device, dtype)[:, 1:]
    w = torch.randint(-2, 3, (3, 4, 2, 2)).to(device, dtype)
    for y in (convoy.conv(wrap(x), wrap(w)), convoy.Conv(wrap(w))(wrap(x))):
        tensor = torch.from_dlpack(wrap(y))
        assert (tensor.dtype, tensor.device) == (dtype, x.device)
        assert_close(tensor, functional.conv2d(x.double(), w.double()), 0)


def test_the_result_goes_to_the_namespace_of_x_and_outlives_the_call():
    x = np.arange(4, dtype="f4").reshape(1, 1, 4)[..., ::-1]
    y = convoy.conv(WithNamespace(x), Foreign(np.ones((1, 1, 2), "f4")))
    gc.collect()
    assert type(y) is np.ndarray
    assert y.tolist() == [[[5, 3, 1]]]


def test_an_input_is_released():
    x = np.ones((1, 1, 4), "f4")
    convoy.conv(Foreign(x), x)
    alive = weakref.ref(x)
    del x
    assert alive() is None


def test_other_types_and_devices_are_refused():
    class OnGpu(Foreign):
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **keywords):
            return self.array.__dlpack__()

    x = np.ones((1, 1, 4), "f4")
    with pytest.raises(TypeError, match=r"w\.dtype is"):
        convoy.conv(x, Foreign(x.astype("f8")))
    with pytest.raises(ValueError, match="w is on cuda:0, expected cpu"):
        convoy.conv(x, OnGpu(x))
    with pytest.raises(ValueError, match="x is on cuda:0, expected cpu"):
        convoy.Conv(x)(OnGpu(x))
