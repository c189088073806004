"""Upstream's own tests of the patched files: none that passes on stock may fail patched."""

from dataclasses import dataclass

from vllm_patchset.checks.lab import PATCHED, STOCK, Lab
from vllm_patchset.checks.outcomes import Outcomes, run_pytest
from vllm_patchset.errors import CheckFailed, TestsFailed
from vllm_patchset.upstream import unpack


@dataclass(frozen=True)
class UpstreamTests:
    passed: int
    skipped: int
    """Those that skip themselves on stock, as for want of a GPU."""
    failed_on_stock: int


def compare(stock: Outcomes, patched: Outcomes) -> UpstreamTests:
    passing = stock.having("passed")
    if not passing:
        raise CheckFailed(f"None of upstream's tests passes on stock vLLM, so they check nothing.\n{stock.run.tail()}")
    if broken := [test.rpartition("/upstream/")[2] for test in passing if patched.by_test.get(test) != "passed"]:
        listed = "".join(f"  {test}\n" for test in broken)
        message = f"These upstream tests pass on stock vLLM and not patched:\n{listed}{patched.run.tail()}"
        raise TestsFailed(message, broken)
    skipped = len(stock.having("skipped"))
    return UpstreamTests(len(passing), skipped, len(stock.by_test) - len(passing) - skipped)


def run_upstream_tests(lab: Lab) -> UpstreamTests | None:
    """The adapter chooses the tests, of those in the pinned source. None if that has no tests."""
    root = lab.scratch / "upstream"
    if not unpack(lab.series.upstream, "tests", root):  # Without vllm/, which would shadow the builds.
        return None
    arguments = dict.fromkeys((STOCK, PATCHED), (f"--upstream={root}", f"--also={root}"))
    outcomes = run_pytest(
        lab, "Running upstream's tests, stock and patched", "upstream", "modelcheck.upstream", arguments
    )
    return compare(outcomes[STOCK], outcomes[PATCHED])
