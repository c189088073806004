import pytest
import torch

from rows import ROWS, operands
from synccount.simulated.rules import RULES, rules_for


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode], ids=["grad", "inference"])
@pytest.mark.parametrize(("statement", "syncs"), ROWS.items())
def test_row(device, mode, statement, syncs):
    with mode():
        names = operands()
        with device.count() as log:
            exec(statement, names)
    assert log.count == syncs, log


def test_every_operator_in_the_table_has_a_row(simulated):
    seen = set()
    for statement in ROWS:
        names = operands()
        with simulated.count() as log:
            exec(statement, names)
        seen.update(log.operations)
    assert set(simulated.rules) - seen == set()


@pytest.mark.parametrize("version", [(2, 8), (2, 9), (2, 14)])
def test_one_rule_holds_for_each_operator_and_version(version):
    holding = [op for rule in RULES if rule.holds_for(version) for op in rule.ops.split()]
    assert sorted(holding) == sorted({op for rule in RULES for op in rule.ops.split()})


@pytest.mark.parametrize(("version", "syncs"), [((2, 8), 2), ((2, 9), 0)])
def test_host_masks_stop_blocking_in_torch_2_9(simulated, version, syncs):
    simulated.rules = rules_for(version)
    x = torch.ones(2, 2, device="cuda")
    with simulated.count() as log:
        x[torch.ones(2, 2, dtype=torch.bool)]
    assert log.count == syncs
