"""Upstream's `VLLM_GPU_SYNC_CHECK` as `--device cuda` runs it. The simulation gives the warnings that a GPU would."""

import warnings
from types import SimpleNamespace

import pytest
import torch

from modelcheck.adapters.v0_35.sync_check import checking
from synccount.cuda import WARNING

RELEASES = "==0.36.*"  # It imitates private parts of upstream's check.


@pytest.fixture
def check(monkeypatch):
    from vllm.utils import gpu_sync_debug

    modes = [0]
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: modes[-1])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", modes.append)
    monkeypatch.setattr(gpu_sync_debug, "_compile_time_suppressors_installed", True)  # They take seconds to import.
    for name in ("to", "cuda", "copy_"):  # The simulation knows these methods by their names.
        monkeypatch.setattr(getattr(gpu_sync_debug, f"_checked_{name}"), "__name__", name)
    return gpu_sync_debug


def test_it_flags_what_upstream_does_not_excuse_and_is_off_afterwards(check, device, monkeypatch):
    def execute_model():
        x = torch.ones(4).to("cuda", non_blocking=True)
        with check.gpu_sync_allowed():
            x.tolist()

    def sample_tokens():
        for _ in range(2):
            torch.ones(1, device="cuda").item()

    def record(kind, op, count=1, place=None):
        if kind == "sync" and count and torch.cuda.get_sync_debug_mode():
            warnings.warn(WARNING, stacklevel=1)

    worker, to = SimpleNamespace(execute_model=execute_model, sample_tokens=sample_tokens), torch.Tensor.to
    monkeypatch.setattr(device, "record", record)
    with checking(worker) as log:
        worker.execute_model()
        worker.sample_tokens()
        sample_tokens()  # Upstream checks the worker's steps alone.
    assert [(site.function, site.op, site.count) for site in log.sites] == [
        ("execute_model", "pageable copy", 1),
        ("record", "sync", 2),
    ]
    assert (torch.Tensor.to, worker.execute_model, check.gpu_sync_allowed()) == (to, execute_model, check._NOOP_CM)


def test_a_check_that_hears_nothing_is_an_error(check):
    with pytest.raises(RuntimeError, match="would mean nothing"), checking(None):
        pass
