"""What code may ask a GPU about itself, on both back ends."""

import pytest
import torch


def test_the_device_describes_itself_without_a_sync(device):
    with device.count() as log:
        properties = torch.cuda.get_device_properties(torch.device("cuda", 0))
        assert torch.cuda.get_device_name() == torch.cuda.get_device_name("cuda:0") == properties.name != ""
        assert torch.cuda.get_device_capability(0) == (properties.major, properties.minor)
        assert properties.multi_processor_count * properties.warp_size > 0
        free, total = torch.cuda.mem_get_info()
        assert 0 < free <= total == properties.total_memory
    assert log.count == 0


def test_the_usual_measuring_of_memory_runs(device):
    torch.cuda.init()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    torch.cuda.ipc_collect()
    with torch.accelerator.device_index(0):
        assert torch.cuda.max_memory_allocated() >= torch.cuda.memory_allocated() >= 0
    assert "memory" in torch.cuda.memory_summary()


def test_the_random_state_of_all_devices_can_be_put_back(device):
    torch.manual_seed(5)
    assert torch.cuda.initial_seed() == 5
    states, first = torch.cuda.get_rng_state_all(), torch.rand(3, device="cuda")
    torch.cuda.set_rng_state_all(states)
    assert torch.rand(3, device="cuda").equal(first)


@pytest.mark.parametrize("other", [1, "cuda:1"])
def test_the_simulation_has_no_second_device(simulated, other):
    with pytest.raises(AssertionError, match="Invalid device id"):
        torch.cuda.get_device_name(other)
