"""CONVOY_TEST_FULL=1 takes more random cases, and downloads real weights."""

import pytest
import torch


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return request.param


@pytest.fixture(autouse=True)
def _seeded_and_strict():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
