"""What only the simulation does."""

import copy

import pytest
import torch

import synccount


@pytest.mark.parametrize(
    "expression",
    [
        "x[1:].view(-1, 1).t()",
        "x.data",
        "x.half() + 1",
        "x.max(0).indices",
        "torch.nn.Parameter(x)",
        "copy.deepcopy(x)",
        "torch.zeros_like(torch.ones(2), device='cuda')",
        "torch.tensor([1.0], device='cuda', requires_grad=True)",
        "torch.nn.Linear(2, 2).cuda().weight",
        "torch.nn.Linear(2, 2, device='cuda').bias",
        "torch.nn.functional.one_hot(x.long())",
    ],
)
def test_results_stay_on_the_device(simulated, expression):
    result = eval(expression, {"torch": torch, "copy": copy, "x": torch.ones(4, device="cuda")})
    assert (str(result.device), result.is_cuda, result.is_cpu, result.get_device()) == (
        "cuda:0",
        True,
        False,
        0,
    )


@pytest.mark.parametrize(
    "expression", ["x.cpu()", "torch.zeros(x.long()[0])", "torch.ones_like(x, device='cpu')", "host"]
)
def test_results_stay_on_the_host(simulated, expression):
    host = torch.ones(4)
    x = torch.as_tensor(host, device="cuda")
    assert eval(expression, {"torch": torch, "x": x, "host": host}).is_cpu
    assert x.is_cuda


def test_the_default_device_is_honoured(simulated):
    with torch.device("cuda"), simulated.count() as log:
        assert torch.nn.Linear(2, 2).weight.is_cuda
        assert torch.tensor([1]).is_cuda
        assert torch.ones(1, device="cpu").is_cpu
    assert log.count == 1


def test_values_are_the_cpus_and_a_move_copies(simulated):
    host = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
    x = host.cuda()
    assert torch.equal((x @ x).softmax(0).cpu(), (host @ host).softmax(0))
    x.zero_()
    assert host.any()


def test_code_that_asks_for_a_gpu_gets_one_until_the_device_closes():
    before = torch.cuda.is_available, torch.cuda.Event, torch.cuda.synchronize
    with synccount.count_syncs("simulated") as log:
        torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu").item()
    assert log.count == 1
    assert (torch.cuda.is_available, torch.cuda.Event, torch.cuda.synchronize) == before


def test_there_is_one_device(simulated):
    with pytest.raises(RuntimeError, match="one device"):
        torch.ones(1, device="cuda:1")


@pytest.mark.parametrize(
    "statement",
    [
        "x.mode()",
        "repr(x)",
        "f'{x}'",
        "x.zero_().requires_grad_().cumprod(0).sum().backward()",
        "x.data_ptr()",
        "x.index_put([x.long()], x, accumulate=True)",
    ],
)
def test_an_unknown_operation_is_never_taken_as_zero(simulated, statement):
    x = torch.ones(4, device="cuda")
    with pytest.raises(synccount.UnknownOperationError, match="<string>:1"), simulated.count() as log:
        exec(statement, {"x": x})
    with pytest.raises(synccount.UnknownOperationError):
        _ = log.count


def test_a_declared_operation_counts_as_told(simulated):
    simulated.declare("aten::bincount", syncs=2)
    with simulated.count() as log:
        torch.ones(4, device="cuda").long().bincount()
    assert log.count == 2


def test_a_kernel_stand_in_is_one_operation(simulated):
    x = torch.ones(4, device="cuda")
    with simulated.count() as log, simulated.kernel("mine"):
        result = x * x.sum().item()
    assert (log.count, log.operations, result.is_cuda) == (0, ["mine"], True)


@torch.library.custom_op("synccount_test::scaled", mutates_args=(), device_types="cuda")
def scaled(x: torch.Tensor) -> torch.Tensor:
    return x * x.tolist()[0]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_python_custom_operator_hides_nothing(simulated, mode):
    with mode(), simulated.count() as log:
        assert scaled(torch.ones(4, device="cuda")).is_cuda
    assert [(site.function, site.op) for site in log.sites] == [("scaled", "tolist")]


def test_compiled_code_hides_nothing(simulated):
    with simulated.count() as log:
        torch.compile(lambda x: x[x > 0] + 1)(torch.ones(4, device="cuda"))
    assert log.count == 1


def test_tensors_and_events_outlive_one_opening_of_the_device():
    with synccount.open_device("simulated"):
        x, event = torch.ones(1, device="cuda"), torch.cuda.Event()
    with synccount.count_syncs("simulated") as log:
        event.synchronize()
        x.item()
    assert log.count == 2


def test_dynamo_accepts_the_stand_ins(simulated):
    rules = torch._dynamo.trace_rules.get_torch_obj_rule_map.__wrapped__()
    assert torch.cuda.set_stream in rules


def test_a_kernels_stand_in_reads_a_storage_in_place(simulated):
    storage = torch.ones(4, device="cuda").untyped_storage()
    with simulated.count() as log, simulated.kernel("stand-in"):
        assert storage.cpu() is storage
    assert log.count == 0
