"""accelerate on published models."""

import pytest
import timm
import torch
import transformers
from support import assert_close, downloads

from convoy.torch import accelerate, report


def randomized(name):
    """timm starts norms and residual branches so that most of the model has no effect."""
    model = timm.create_model(name)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.uniform_(0.1, 0.5)
        for module in model.modules():
            module.momentum = 1.0
        model.train()(torch.randn(4, 3, 64, 64))
    return model.eval()


def assert_accelerated(model, x, pick=lambda y: y):
    fast = accelerate(model)
    with torch.no_grad():
        assert_close(pick(fast(x)), pick(model(x)), 1e-4)
    entries = report(fast)
    assert entries
    assert [each for each in entries if each.reason] == []
    return entries


@pytest.mark.parametrize(
    "name", ["resnet18", "mobilenetv3_large_100", "efficientnet_b0", "convnext_tiny"]
)
def test_timm_with_random_weights(name, device):
    model = randomized(name).to(device)
    entries = assert_accelerated(model, torch.randn(2, 3, 224, 224, device=device))
    norms = sum(isinstance(each, torch.nn.BatchNorm2d) for each in model.modules())
    assert sum("batch_norm" in each.fused for each in entries) == norms


@downloads
@pytest.mark.parametrize(("name", "blocks"), [("resnet18.a1_in1k", 8), ("resnet50.a1_in1k", 16)])
def test_resnets_with_real_weights(name, blocks, device):
    model = timm.create_model(name, pretrained=True).eval().to(device)
    entries = assert_accelerated(model, torch.randn(2, 3, 224, 224, device=device))
    assert sum(each.fused == ("batch_norm", "add", "relu") for each in entries) == blocks


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=downloads)])
def test_whisper_encoder(is_real, device):
    if is_real:
        model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    else:
        config = transformers.WhisperConfig(encoder_layers=1, decoder_layers=0)
        model = transformers.WhisperModel(config)
    x = torch.randn(1, 80, 3000, device=device)
    assert_accelerated(model.encoder.eval().to(device), x, lambda y: y.last_hidden_state)
