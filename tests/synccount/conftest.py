import pytest
import torch

import synccount

pytest_plugins = ["pytester"]

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    """Each back end in turn: what holds on one must hold on the other."""
    with synccount.open_device(request.param) as opened:
        yield opened


@pytest.fixture
def simulated():
    with synccount.open_device("simulated") as opened:
        yield opened
