"""accelerate on the code that people write."""

import copy
import pickle

import pytest
import torch
from support import assert_close, channels_last
from torch import nn
from torch.nn import functional

from convoy.torch import accelerate, report


def norm_of(kind, channels):
    norm = kind(channels)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return norm


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 1, bias=False)
        self.norm = norm_of(nn.BatchNorm2d, 4)
        self.position = nn.Parameter(torch.randn(4, 1, 6))
        self.seen = []


class Block(Parts):
    def forward(self, x, scale=None):
        y = self.b(self.norm(self.a(x)).relu())
        y += x
        return y if scale is None else y * scale


def model_of(forward):
    return type("Model", (Parts,), {"forward": forward})().eval()


def image():
    return torch.randn(2, 4, 5, 6)


def check(model, x, *args, fast=None, tolerance=1e-5, **kwargs):
    fast = accelerate(model) if fast is None else fast
    with torch.no_grad():
        found, expected = (each(x.clone(), *args, **kwargs) for each in (fast, model))
    assert (found.dtype, found.stride()) == (expected.dtype, expected.stride())
    assert_close(found, expected, tolerance)
    return [str(each) for each in report(fast)]


@pytest.mark.parametrize("arrange", [torch.clone, channels_last])
def test_a_residual_block_is_fused_and_keeps_its_layout(arrange, device):
    entries = check(Block().eval().to(device), arrange(image()).to(device))
    assert entries == ["a: Convoy + batch_norm + relu", "b: Convoy + add"]


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.ReLU(True), nn.ReLU6(), nn.LeakyReLU(0.3), nn.Hardtanh(-0.5, 0.1), nn.ELU(2.0)),
        *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(True), nn.Mish(), nn.Hardswish(), nn.Hardsigmoid()),
        *(nn.Sigmoid(), nn.Tanh()),
    ],
    ids=str,
)
def test_activations_are_fused(activation):
    model = nn.Sequential(nn.Conv2d(4, 4, 3), nn.Dropout(), activation).eval()
    assert check(model, 5 * image())[0].startswith("0: Convoy + ")
    assert check(model.double(), 5 * image().double(), tolerance=1e-12)[0].startswith("0: PyTorch")


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_batch_norm_is_folded_into_each_kind(kind, axes):
    extra = {"output_padding": 1, "stride": 2} if kind == "ConvTranspose" else {"padding": "same"}
    conv = getattr(nn, f"{kind}{axes}d")(4, 6, 3, groups=2, **extra)
    model = nn.Sequential(conv, norm_of(getattr(nn, f"BatchNorm{axes}d"), 6)).eval()
    assert check(model, torch.randn(2, 4, *[5] * axes)) == ["0: Convoy + batch_norm"]


def used_twice(self, x):
    y = self.a(x)
    return self.norm(y) + y


def shared(self, x):
    return self.a(self.norm(self.a(x))).relu()


def residual_is_spent(self, x):
    y = self.b(x)
    return self.b(self.a(self.a(y)) + y)


def residual_is_the_input(self, x):
    y = self.b(x)
    return self.b(self.a(y) + y)


def residual_is_read_again(self, x):
    y = self.b(x)
    return self.b(self.a(x) + y) * self.a(y)


def residual_has_a_view(self, x):
    y = self.b(x)
    part = y[:, :1]
    return (self.a(x) + y) * part


def input_changed_before_the_add(self, x):
    y = self.a(x)
    x.mul_(2)
    return y + x


def added_into_an_alias(self, x):
    before = x[:, :2]
    x += self.a(x)
    return x.sum() * before


def view_changed_in_place(self, x):
    y = self.a(x)
    y.view(2, -1).mul_(2)
    return self.b(y)


def viewed_as_channels_last(self, x):
    y = self.a(x.contiguous(memory_format=torch.channels_last))
    return y.permute(0, 2, 3, 1).view(-1, 4)


def branches_on_data(self, x):
    return self.a(x) if x.sum() > 0 else self.b(x)


def checks_a_type(self, x):
    return self.a(x) if isinstance(x, torch.Tensor) else self.b(x[0])


def checks_a_type_by_a_function(self, x):
    return self.a(x) if torch.is_tensor(x) else self.b(x)


def counts_calls(self, x):
    self.seen.append(0)
    return self.a(x) * len(self.seen)


def counts_in_a_buffer(self, x):
    self.norm.num_batches_tracked += 1
    return self.a(x) * self.norm.num_batches_tracked


def counts_in_a_submodule(self, x):
    self.a.calls = getattr(self.a, "calls", 0) + 1
    return self.a(x) * self.a.calls


@pytest.mark.parametrize(
    "forward",
    [
        used_twice,
        shared,
        residual_is_spent,
        residual_is_the_input,
        residual_is_read_again,
        residual_has_a_view,
        input_changed_before_the_add,
        added_into_an_alias,
        view_changed_in_place,
        viewed_as_channels_last,
        branches_on_data,
        checks_a_type,
        checks_a_type_by_a_function,
        counts_calls,
        counts_in_a_buffer,
        counts_in_a_submodule,
        lambda self, x: self.a(x) if type(x) is torch.Tensor else self.b(x),
        lambda self, x: self.a(x) * (1 + torch.is_grad_enabled()),
        lambda self, x: self.norm(self.a(x).relu()),
        lambda self, x: self.a(x) + self.position,
        lambda self, x: self.a(x) + x.size(0),
        lambda self, x: self.a(x) + x.double(),
        lambda self, x: self.a(x[:1]) + x,
        lambda self, x: torch.add(self.a(x), x, alpha=2),
        lambda self, x: self.a(x[0]).relu(),
        lambda self, x: self.a(x) * self.a.weight.sum() * self.a.stride[0],
        lambda self, x: functional.batch_norm(self.a(x), None, None, training=True),
    ],
)
def test_awkward_code_keeps_its_meaning(forward):
    model = model_of(forward)
    fast = accelerate(model)
    for sign in (1, -1):
        check(model, sign * image().abs(), fast=fast)


def test_random_numbers_are_drawn_in_each_call():
    fast, x = accelerate(model_of(lambda self, x: self.a(x) + torch.randn(6))), image()
    assert not torch.equal(fast(x), fast(x))


def test_optional_arguments_are_honoured():
    model = Block().eval()
    check(model, image(), 3)
    check(model, image(), scale=3)


def test_parts_of_an_untraceable_model_are_fused():
    model = model_of(branches_on_data)
    model.a = Block().eval()
    assert check(model, image().abs())[0] == "a.a: Convoy + batch_norm + relu"


def test_hooks_still_run():
    model = Block().eval()
    model.norm.register_forward_hook(lambda module, inputs, y: 2 * y)
    model.b.register_forward_pre_hook(lambda module, inputs: inputs[0] + 1)
    assert check(model, image()) == ["a: Convoy", "b: Convoy"]


def test_a_hook_that_is_added_later_runs():
    model = Block().eval()
    fast = accelerate(model)
    for each in (model, fast):
        each.norm.register_forward_hook(lambda module, inputs, y: 2 * y)
    check(model, image(), fast=fast)


def test_a_module_that_is_replaced_later_runs():
    model = Block().eval()
    fast = accelerate(model)
    model.norm = fast.norm = nn.Identity().eval()
    check(model, image(), fast=fast)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_weight_norm(wrap):
    model = nn.Sequential(wrap(nn.Conv1d(4, 4, 3))).eval()
    fast = accelerate(model)
    assert check(model, torch.randn(1, 4, 9), fast=fast) == ["0: Convoy"]
    model = nn.Sequential(wrap(nn.Conv1d(4, 4, 3))).eval()
    fast.load_state_dict(model.state_dict())
    check(model, torch.randn(1, 4, 9), fast=fast)


def test_what_stays_on_pytorch_is_reported():
    class Doubling(nn.Conv2d):
        def forward(self, x):
            return 2 * super().forward(x)

    reflecting = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
    assert check(nn.Sequential(Doubling(4, 4, 1), reflecting, nn.Conv2d(4, 4, 1)), image()) == [
        "0: PyTorch, as Doubling has its own forward",
        "1: PyTorch, as padding_mode is 'reflect'",
        "2: Convoy",
    ]


def test_a_lone_convolution():
    model = nn.ConvTranspose2d(4, 4, 3, 2)
    assert check(model, image()) == [": Convoy"]
    check(model, image(), output_size=(12, 14))


def test_the_original_is_untouched():
    model = Block()
    before = pickle.dumps(model.state_dict())
    fast = accelerate(model)
    fast(image())
    for tensor in fast.state_dict().values():
        tensor.zero_()
    assert pickle.dumps(model.state_dict()) == before
    assert all(each.training and "forward" not in vars(each) for each in model.modules())
    assert all(each.requires_grad for each in model.parameters())


def test_it_follows_new_weights_types_and_devices(device):
    fast, model = accelerate(Block()), Block().eval()
    fast(image())
    fast.load_state_dict(model.state_dict())
    check(model, image(), fast=fast)
    x = image().to(device, torch.half)
    entries = check(model.to(x), x, fast=fast.to(x), tolerance=2e-3)
    assert entries == ["a: Convoy + batch_norm + relu", "b: Convoy + add"]


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, accelerate, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_stands_alone(duplicate):
    model = Block().eval()
    fast = accelerate(model)
    fast(image())
    second = duplicate(fast)
    fast.a.weight.zero_()
    assert check(model, image(), fast=second)[0] == "a: Convoy + batch_norm + relu"


def test_gradients_and_training_are_left_to_pytorch():
    model, x = Block().eval(), image().requires_grad_()
    fast = accelerate(model)
    assert_close(*(torch.autograd.grad(each(x).square().sum(), x)[0] for each in (fast, model)))
    assert report(fast)[0].reason == "a gradient is required"
    check(model.train(), image(), fast=fast.train())


def test_inference_mode_and_autocast(device):
    model, x = Block().eval().to(device), image().to(device)
    with torch.inference_mode():
        fast = accelerate(model)
        check(model, x, fast=fast)
        with torch.autocast(device, torch.bfloat16):
            assert check(model, x, fast=fast, tolerance=2e-2)[0].startswith("a: Convoy")


def test_a_wrong_input_raises_pytorchs_error():
    with pytest.raises(RuntimeError, match="channels"):
        accelerate(Block())(torch.randn(1, 3, 5, 5))
