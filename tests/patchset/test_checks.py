"""The verdicts that `test` draws. tests/release runs them on the real vLLM."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from synccount import Site
from vllm_patchset import checks
from vllm_patchset.checks.added_lines import never_run
from vllm_patchset.checks.budgets import check_budgets, load_budgets
from vllm_patchset.checks.lab import Run
from vllm_patchset.checks.measurements import Count, Scenario
from vllm_patchset.checks.outcomes import Outcomes
from vllm_patchset.checks.proofs import outcome_of
from vllm_patchset.checks.upstream_tests import compare
from vllm_patchset.errors import BadInput, CheckFailed

BUDGETS = '[[site]]\nfile = "vllm/r.py"\nfunction = "read"\nreason = "Tokens."\nmax = { one = 2 }\n'
READ, OTHER = Site("vllm/r.py", 10, "read", "wait", 2), Site("vllm/m.py", 7, "forward", "item", 1)


@pytest.mark.parametrize(
    ("patched", "problem"),
    [
        (Count((), (READ,)), None),
        (Count((), (Site("vllm/r.py", 99, "read", "wait", 1),)), None),
        (Count((OTHER,), (READ,)), "a new sync at vllm/m.py:7 in forward"),
        (Count((Site("vllm/r.py", 11, "read", "item", 1),), (READ,)), "over the budget of 2 for its function"),
        (Count(()), "no longer syncs"),
        (Count((), (READ,), overwritten=(OTHER,)), "in flight"),
        (Count((), (READ,), pageable=(OTHER,)), "pageable"),
    ],
)
def test_budgets(tmp_path, patched, problem):
    (tmp_path / "budgets.toml").write_text(BUDGETS.replace("\n", "\r\n"), encoding="utf-16")
    problems = check_budgets([Scenario("one", Count((OTHER,), (READ,)), patched)], load_budgets(tmp_path))
    assert problem in problems[0] if problem else problems == []


def test_a_budget_holds_for_its_own_scenario_alone(tmp_path):
    (tmp_path / "budgets.toml").write_text(BUDGETS)
    problems = check_budgets([Scenario("two", Count(()), Count((), (READ,)))], load_budgets(tmp_path))
    assert [problem.split(" ")[:3] for problem in problems] == [["one:", "has", "a"], ["two:", "a", "new"]]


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
            "patchset_outcomes",
            "--outcomes=o",
            f"--also={tmp_path}",
            ".",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(checks.__file__).parent)},
    )
    outcomes = Outcomes(None, json.loads((tmp_path / "o").read_text()))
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


@pytest.mark.parametrize("patched", [{"a": "failed"}, {"a": "skipped"}, {}])
def test_an_upstream_test_must_keep_passing(tmp_path, patched):
    run = Run("stock", 1, tmp_path / "log")
    run.log.write_text("")
    stock = Outcomes(run, {"a": "passed", "b": "failed"})
    assert compare(stock, stock).passed == 1
    with pytest.raises(CheckFailed, match="pass on stock vLLM and not patched:\n  a"):
        compare(stock, Outcomes(run, patched))
    with pytest.raises(CheckFailed, match="check nothing"):
        compare(Outcomes(run, patched), stock)


def test_added_lines_that_never_ran():
    before = b"def f(x):\n    if x:\n        return g(\n            x,\n        )\n    return 0\n"
    after = before.replace(b"x,\n", b"x,\n            1,\n").replace(
        b"    return 0", b"    # Why.\n\n    y = 1\n    return 0"
    )
    assert [(line.number, line.text) for line in never_run("f.py", before, after, {1, 2, 9, 10})] == [(5, "1,")]
    assert [line.text for line in never_run("f.py", before, after, {1, 2, 3})] == ["y = 1"]
