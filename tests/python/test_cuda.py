"""Streams, graphs and other array libraries on an NVIDIA GPU."""

import numpy as np
import pytest
import timm
import torch
from support import assert_close
from torch.nn import functional

import convoy
from convoy.torch import accelerate, report

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


def problem():
    x, w = torch.randn(2, 16, 9, 9), torch.randn(8, 16, 3, 3)
    return x, w, functional.conv2d(x, w)


def test_work_follows_the_current_stream():
    x, w, expected = (each.cuda() for each in problem())
    layer, late = convoy.Conv(w), torch.zeros_like(x)
    for run in (layer, lambda x: convoy.conv(x, w)):
        run(late.zero_())
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            assert_close(run(late.copy_(x)), expected)


def test_a_first_call_may_be_captured():
    x, w, expected = (each.cuda() for each in problem())
    layer, graph, static = convoy.Conv(w), torch.cuda.CUDAGraph(), torch.zeros_like(x)
    with torch.cuda.graph(graph):
        results = layer(static), convoy.conv(static, w)
    assert_close(layer(x), expected)
    static.copy_(x)
    graph.replay()
    for y in results:
        assert_close(y, expected)


def test_a_layer_may_be_collected_during_a_capture():
    x, w, expected = (each.cuda() for each in problem())
    layer, old, graph = convoy.Conv(w), convoy.Conv(w), torch.cuda.CUDAGraph()
    old(x)
    with torch.cuda.graph(graph):
        y = layer(x)
        del old
    graph.replay()
    assert_close(y, expected)


def test_an_accelerated_model_in_a_graph():
    model = timm.create_model("resnet18", zero_init_last=False).eval().cuda().half()
    fast, graph = accelerate(model), torch.cuda.CUDAGraph()
    static = torch.zeros(1, 3, 224, 224).cuda().half()
    fast(static)
    with torch.cuda.graph(graph):
        y = fast(static)
    for _ in range(2):
        static.normal_()
        graph.replay()
        assert torch.equal(y, fast(static))
        assert_close(y, model.float()(static.float()), 5e-3)
    assert not any(each.reason for each in report(fast))


def test_devices_do_not_mix():
    x, w, _ = problem()
    with pytest.raises(ValueError, match="w is on cpu, expected cuda:0"):
        convoy.conv(x.cuda(), w.numpy())
    with pytest.raises(ValueError, match="x is on cpu, expected cuda:0"):
        convoy.Conv(w.cuda())(x)


def test_cupy():
    cupy = pytest.importorskip("cupy")
    x, w, expected = problem()
    with cupy.cuda.Stream(non_blocking=True):
        reversed_x = cupy.asarray(x.flip(3).numpy())[..., ::-1]
        for weights in (cupy.asarray(w.numpy()), w.cuda()):
            assert_close(convoy.conv(reversed_x, weights).get(), expected)
            assert_close(convoy.Conv(weights)(reversed_x).get(), expected)


def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x, w, expected = problem()
    y = convoy.conv(*(jax.numpy.asarray(each.numpy()) for each in (x, w)))
    assert isinstance(y, jax.Array)
    assert_close(np.array(y), expected)
