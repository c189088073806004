import pytest
import torch

from synccount.calibration.cases import MODES, count, row
from synccount.calibration.rows import ROWS
from synccount.simulated.rules import RULES, rules_for


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("statement", "syncs"), ROWS.items())
def test_row(device, mode, statement, syncs):
    log = count(device, row(statement, mode))
    assert log.count == syncs, log


def test_every_operator_in_the_table_has_a_row(simulated):
    seen = {op for statement in ROWS for op in count(simulated, row(statement, "grad")).operations}
    assert set(simulated.rules) - seen == set()


@pytest.mark.parametrize("version", [(2, 8), (2, 9), (2, 14)])
def test_one_rule_holds_for_each_operator_and_version(version):
    holding = [op for rule in RULES if rule.holds_for(version) for op in rule.ops.split()]
    assert sorted(holding) == sorted({op for rule in RULES if rule.since <= version for op in rule.ops.split()})


@pytest.mark.parametrize(("version", "syncs"), [((2, 8), 2), ((2, 9), 0)])
def test_host_masks_stop_blocking_in_torch_2_9(simulated, version, syncs):
    simulated.rules = rules_for(version)
    x = torch.ones(2, 2, device="cuda")
    with simulated.count() as log:
        x[torch.ones(2, 2, dtype=torch.bool)]
    assert log.count == syncs
