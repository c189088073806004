"""`syncs --census`: the syncs of every model family, on both builds."""

from collections.abc import Sequence

from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.family_rows import BothBuilds, counts, failures, rows_on
from vllm_patchset.system.errors import BadInput


def take_census(runner: Runner, globs: Sequence[str] = ()) -> BothBuilds:
    rows = rows_on(runner, (STOCK, PATCHED), globs)
    if not counts(rows[STOCK]):
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures(rows[STOCK]).items())
        raise BadInput(f"No family ran on stock vLLM, so nothing was counted:{causes}")
    return BothBuilds(runner.series.pin.version, rows[STOCK], rows[PATCHED])
