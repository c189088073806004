"""The verdicts that `test` draws. tests/release runs them on the real vLLM."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcheck.wire.definitions import BUNDLED
from modelcheck.wire.messages import Count
from synccount import Site
from vllm_patchset.checks.added_lines import never_run
from vllm_patchset.checks.budget_writer import write_budgets
from vllm_patchset.checks.budgets import check_budgets
from vllm_patchset.checks.proofs import outcome_of
from vllm_patchset.runner.measurements import Scenario
from vllm_patchset.runner.pytest_runs import PytestRun
from vllm_patchset.series.budgets import Budgets, load_budgets
from vllm_patchset.system.errors import BadInput

BUDGETS = 'scenarios = []\n[[site]]\nfile = "vllm/r.py"\nfunction = "read"\nreason = "Tokens."\nmax = { one = 2 }\n'
READ, OTHER = Site("vllm/r.py", 10, "read", "wait", 2), Site("vllm/m.py", 7, "forward", "item", 1)
WAIT = Site("vllm/w.py", 3, "tokens", "wait", 2)


@pytest.mark.parametrize(
    ("patched", "problem"),
    [
        (Count((), (READ,)), None),
        (Count((), (Site("vllm/r.py", 99, "read", "wait", 1),)), None),
        (Count((OTHER,), (READ,)), "stock's sync, which has no budget, at vllm/m.py:7 in forward"),
        (Count((Site("vllm/n.py", 1, "mine", "item", 1),), (READ,)), "a new sync at vllm/n.py:1 in mine"),
        (Count((Site("vllm/r.py", 11, "read", "item", 1),), (READ,)), "over the budget of 2 for its function"),
        (Count(()), "no longer syncs"),
        (Count((), (READ,), overwritten=(OTHER,)), "in flight"),
        (Count((), (READ,), unawaited=(OTHER,)), "before any wait"),
        (Count((), (READ,), pageable=(OTHER,)), "pageable"),
    ],
)
def test_budgets(tmp_path, patched, problem):
    (tmp_path / "budgets.toml").write_text(BUDGETS.replace("\n", "\r\n"), encoding="utf-16")
    problems = check_budgets([Scenario("one", Count((OTHER,), (READ,)), patched)], load_budgets(tmp_path))
    assert problem in problems[0] if problem else problems == []


@pytest.mark.parametrize("kind", ["overwritten", "unawaited"])
@pytest.mark.parametrize(("times", "passes"), [(0, True), (1, True), (2, False)])
def test_a_race_of_stocks_may_not_become_more_frequent(kind, times, passes):
    stock, patched = (Count((), **{kind: (OTHER,) * each}) for each in (1, times))
    assert (check_budgets([Scenario("one", stock, patched)], Budgets({}, frozenset())) == []) == passes


def test_a_budget_holds_for_its_own_scenario_alone(tmp_path):
    (tmp_path / "budgets.toml").write_text(BUDGETS)
    problems = check_budgets([Scenario("two", Count(()), Count((), (READ,)))], load_budgets(tmp_path))
    assert [problem.split(" ")[:3] for problem in problems] == [["one:", "has", "a"], ["two:", "a", "new"]]


MOVED = Site("vllm/r.py", 11, "read", "item", 1)


@pytest.mark.parametrize(
    ("name", "patched", "passes"),
    [
        ("held", Count((), (WAIT,)), True),
        ("held", Count((), (WAIT, WAIT)), False),
        ("held", Count((OTHER,), (WAIT,)), False),
        ("two", Count((OTHER,), (WAIT,)), True),
        ("two", Count((OTHER, OTHER), (WAIT,)), False),
        ("two", Count((MOVED,), (WAIT,)), True),
        ("two", Count((OTHER, MOVED), (WAIT,)), False),
    ],
)
def test_a_scenario_without_a_line_of_its_own(tmp_path, name, patched, passes):
    (tmp_path / "budgets.toml").write_text(BUDGETS.replace("[]", '["held"]', 1))
    scenario = Scenario(name, Count((OTHER,), (WAIT,)), patched)
    assert (check_budgets([scenario], load_budgets(tmp_path), [name]) == []) == passes


@pytest.mark.parametrize(("sites", "passes"), [((OTHER,), True), ((), True), ((OTHER, OTHER), False)])
def test_without_a_patch_that_the_budgets_count_on_stocks_syncs_are_allowed_and_no_more(tmp_path, sites, passes):
    (tmp_path / "budgets.toml").write_text('patches = ["a.patch"]\n' + BUDGETS)
    scenarios, budgets = [Scenario("one", Count((OTHER,)), Count(sites))], load_budgets(tmp_path)
    for present, left_out in (([], []), (["a.patch"], ["mine.patch"])):
        assert (check_budgets(scenarios, budgets.for_series(present, left_out)) == []) == passes
    assert check_budgets(scenarios, budgets.for_series(["a.patch"], []))


counts = st.lists(st.sampled_from([OTHER, MOVED, Site('a "b".py', 1, "é", "item", 3)])).map(
    lambda sites: Count(tuple(sites), (WAIT,))
)


@given(st.dictionaries(st.text(min_size=1), st.tuples(counts, counts), max_size=3))
def test_written_budgets_are_met_exactly(tmp_path, sides):
    scenarios = [Scenario(name, *both) for name, both in sides.items()]
    write_budgets(tmp_path, scenarios)  # Over the last example's file.
    budgets = load_budgets(tmp_path, is_finished=False)
    assert check_budgets(scenarios, budgets) == []
    for each in scenarios:
        assert check_budgets(
            [replace(each, patched=Count((*each.patched.sites, OTHER)))],
            Budgets({each.name: budgets.limits.get(each.name, {})}, frozenset()),
        )


@pytest.mark.parametrize(
    "text", [BUDGETS.replace("Tokens.", " "), BUDGETS.replace("2", '"2"'), BUDGETS * 2, BUDGETS.replace("site", "x")]
)
def test_a_broken_budget_file(tmp_path, text):
    (tmp_path / "budgets.toml").write_text(text)
    with pytest.raises(BadInput, match=r"budgets\.toml"):
        load_budgets(tmp_path)


PROOFS = """
import pytest
import vllm.model

@pytest.fixture
def engine():
    assert False, "does not start"

def test_fails(): assert vllm.model.SYNCS == 0
def test_passes(): assert vllm.model.SYNCS == 1
def test_crashes(): vllm.model.missing
def test_trips_an_assert_in_vllm(): vllm.model.run()
def test_cannot_start(engine): assert False
def test_skips(): pytest.skip()
def test_does_not_raise():
    with pytest.raises(ValueError): pass

@pytest.mark.parametrize("case", [0, 1])
def test_cases(case): assert case

@pytest.mark.proof
def test_named_by_no_patch(): assert False
"""


def test_only_a_failed_assertion_of_its_own_counts_for_a_proof(tmp_path):
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm/model.py").write_text("SYNCS = 1\ndef run(): assert False\n")
    (tmp_path / "test_proofs.py").write_text(PROOFS)
    (tmp_path / "test_broken.py").write_text("import nothing_of_the_kind")
    options = ["-c", os.devnull, "--rootdir=/", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            *options,
            "-p",
            "modelcheck.probes.model_tests",
            "--outcomes=o",
            f"--also={tmp_path}",
            ".",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(BUNDLED.parent)},
    )
    outcomes = PytestRun(None, json.loads((tmp_path / "o").read_text())["outcomes"])
    expected = {
        "test_fails": "failed",
        "test_passes": "passed",
        "test_crashes": "error",
        "test_trips_an_assert_in_vllm": "error",
        "test_cannot_start": "error",
        "test_skips": "skipped",
        "test_does_not_raise": "failed",
        "test_cases": "failed",
        "test_case": "missing",
        "test_named_by_no_patch": "missing",
    }
    assert {name: outcome_of(f"{tmp_path}/test_proofs.py::{name}", outcomes) for name in expected} == expected
    assert outcome_of(f"{tmp_path}/test_broken.py::test_any", outcomes) == "error"


def test_added_lines_that_never_ran():
    before = b"def f(x):\n    if x:\n        return g(\n            x,\n        )\n    return 0\n"
    after = before.replace(b"x,\n", b"x,\n            1,\n").replace(
        b"    return 0", b"    # Why.\n\n    y = 1\n    return 0"
    )
    assert [(line.number, line.text) for line in never_run("f.py", before, after, {1, 2, 9, 10})] == [(5, "1,")]
    assert [line.text for line in never_run("f.py", before, after, {1, 2, 3})] == ["y = 1"]


def test_lines_for_type_checkers_alone_need_not_run():
    after = b"if TYPE_CHECKING:\n    import a\nelse:\n    import b\nif not TYPE_CHECKING:\n    import c\n"
    assert [line.text for line in never_run("f.py", b"", after, {1, 5})] == ["import b", "import c"]
