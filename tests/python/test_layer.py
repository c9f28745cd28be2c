"""Conv objects."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import assert_close, channels_last
from torch.nn import functional

import convoy


@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (1, 2), (4, 1), (32, 1)])
def test_one_layer_takes_any_size_and_layout(groups, stride, device):
    w = torch.randn(32, 32 // groups, 3, 3, device=device)
    layer = convoy.Conv(w, stride=stride, padding=1, groups=groups)
    for batch, height, width in ((1, 1, 1), (1, 28, 28), (3, 2, 1), (2, 9, 31)):
        wide = torch.randn(batch, 65, height, 2 * width, device=device)
        for whole in (wide, channels_last(wide)):
            part = whole[:, 1:33, :, :width]
            for x in (part.clone(), part, whole[:, 1::2, :, ::2], part[:, :1].expand_as(part)):
                assert_close(layer(x), functional.conv2d(x, w, None, stride, 1, 1, groups))


def test_weights_are_packed_once_for_all_sizes(monkeypatch):
    layer = convoy.Conv(np.ones((16, 16, 3, 3), "f4"))
    reorders = []
    reorder = convoy._core.reorder
    monkeypatch.setattr(convoy._core, "reorder", lambda *a: reorders.append(a) or reorder(*a))
    for size in range(3, 40):
        layer(np.ones((1, 16, size, size), "f4"))
    assert len(reorders) == 1


def test_later_changes_to_the_weights_do_not_reach_the_layer():
    w, bias = np.ones((1, 1, 2), "f4"), np.ones(1, "f4")
    layer = convoy.Conv(w, bias)
    w[:] = bias[:] = 9
    assert layer(np.ones((1, 1, 2), "f4")).item() == 3


def test_a_refused_input_leaves_the_layer_usable():
    layer = convoy.Conv(np.ones((1, 2, 1), "f4"))
    with pytest.raises(ValueError, match=r"src.dims\[1\] is 3"):
        layer(np.ones((1, 3, 1), "f4"))
    with pytest.raises(TypeError, match="expected f16"):
        layer(np.ones((1, 2, 1), "f2"))
    assert layer(np.ones((1, 2, 1), "f4")).item() == 2


def test_threads_share_a_layer():
    w = torch.randn(32, 32, 3, 3)
    layer = convoy.Conv(w, padding="same")
    inputs = [torch.randn(1, 32, 8 + i % 7, 20) for i in range(64)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(layer, inputs), strict=True):
            assert_close(y, functional.conv2d(x, w, padding=1))


def test_other_threads_run_during_a_call():
    layer, x = convoy.Conv(np.ones((64, 64, 3, 3), "f4")), np.ones((1, 64, 64, 64), "f4")
    layer(x)
    start, ran = threading.Event(), []
    other = threading.Thread(target=lambda: start.wait() and ran.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets it run
    try:
        other.start()
        start.set()
        assert any(layer(x) is not None and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
