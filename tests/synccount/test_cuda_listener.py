"""The CUDA back end's plumbing, fed with the warning that torch gives on a GPU. It shows nothing about CUDA."""

import warnings

import pytest
import torch

import synccount
from synccount.cuda import WARNING


@pytest.fixture
def modes(monkeypatch):
    modes = [0]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: modes[-1])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", modes.append)
    return modes


def test_every_warning_counts_and_others_pass(modes):
    with pytest.warns(UserWarning, match="unrelated") as others, synccount.count_syncs() as log:  # noqa: PT031
        for _ in range(3):
            warnings.warn(f"{WARNING} (Triggered internally)", stacklevel=1)
        warnings.warn("unrelated", stacklevel=1)
    assert (log.device, [(site.file, site.count) for site in log.sites]) == ("cuda", [(__file__, 3)])
    assert len(others) == 1


def test_a_wait_that_also_warns_counts_once(modes, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: warnings.warn(WARNING, stacklevel=1))
    with synccount.count_syncs() as log:
        torch.cuda.synchronize()
    assert [(site.op, site.count) for site in log.sites] == [("cuda.synchronize", 1)]


def test_debug_mode_is_restored_after_an_error(modes):
    with pytest.raises(ZeroDivisionError), synccount.count_syncs():
        _ = 1 / 0
    assert modes == [0, "warn", 0]
