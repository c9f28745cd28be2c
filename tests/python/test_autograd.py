"""convoy.torch.conv and conv_transpose."""

import pytest
import torch
from support import SEEDS, assert_close, random_case, reference
from torch.nn import functional

import convoy.torch


def assert_same_gradients(found, expected, inputs, dy):
    assert_close(found, expected)
    ours = torch.autograd.grad(found, inputs, dy.to(found))
    for each, theirs in zip(
        ours, torch.autograd.grad(expected, inputs, dy.to(expected)), strict=True
    ):
        assert_close(each, theirs)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_match_pytorch(seed, transposed, device):
    x, w, bias, keywords = case = random_case(seed, transposed, device)
    inputs = [each.requires_grad_() for each in (x, w, bias) if each is not None]
    y = (convoy.torch.conv_transpose if transposed else convoy.torch.conv)(x, w, bias, **keywords)
    assert_same_gradients(y, reference(*case), inputs, torch.randn(y.shape))


@pytest.mark.parametrize("which", range(3))
def test_one_gradient_alone_through_an_activation(which):
    tensors = [torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3), torch.randn(4)]
    tensors[which].requires_grad_()
    found = convoy.torch.conv(*tensors, activation=("leaky_relu", 0.2))
    expected = functional.leaky_relu(functional.conv2d(*tensors), 0.2)
    assert_same_gradients(found, expected, [tensors[which]], torch.randn(found.shape))


@pytest.mark.parametrize("batch", [0, 2])
def test_the_gradient_of_a_sum(batch):
    w = torch.ones(2, 3, 1, requires_grad=True)
    convoy.torch.conv(torch.ones(batch, 3, 5), w).sum().backward()
    assert w.grad.unique().tolist() == [5 * batch]
