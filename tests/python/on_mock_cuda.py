"""The host's side of calls on a GPU. ctest runs this on tests/gpu/mock_cuda.c, which computes
nothing, and whose device memory is the host's."""

import ctypes
import gc

import numpy as np

import convoy

counts = (ctypes.c_int * 3).in_dll(ctypes.CDLL("libcuda.so.1"), "mock_cuda")


class OnGpu:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        assert stream == 1
        return self.array.__dlpack__()


def launches_and_buffers_of(function, *arguments):
    def now():
        gc.collect()
        objects, modules, launches = counts
        return np.array([launches, objects - modules])

    before = now()
    assert function(*arguments).__dlpack_device__() == (2, 0)
    return tuple(now() - before)


x, w = np.ones((1, 16, 9, 9), "f2"), np.ones((8, 16, 3, 3), "f2")
layer = convoy.Conv(OnGpu(w), OnGpu(np.ones(16, "f2")[::2]))
assert launches_and_buffers_of(layer, OnGpu(x))[0] == 2  # the first call packs
assert launches_and_buffers_of(layer, OnGpu(x)) == (1, 0)
assert launches_and_buffers_of(layer, OnGpu(x[:, :, 1:])) == (1, 0)
assert launches_and_buffers_of(convoy.conv, OnGpu(x[..., 1:]), OnGpu(w)) == (2, 0)

scales = OnGpu(np.ones(8, "f4"))
inputs = (OnGpu(x.astype("u1")), 0.1, 0, OnGpu(w.astype("i1")), scales, 0, 0.5, 5)
assert launches_and_buffers_of(convoy.qlinear_conv, *inputs) == (2, 0)
