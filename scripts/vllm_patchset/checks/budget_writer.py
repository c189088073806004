"""`syncs --write-budgets`: a `budgets.toml` that allows exactly the patched counts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from vllm_patchset.checks.budgets import totals
from vllm_patchset.runner.measurements import Scenario
from vllm_patchset.series.budgets import BUDGETS, Function, load_budgets
from vllm_patchset.system.files import read_text
from vllm_patchset.system.storage import write_whole

_HEADER = """\
# The syncs that each of these scenarios may still make with the patches, besides the read-back of sampled tokens.
# A sync anywhere else fails `test`, and so does a site listed here that no longer syncs.
# A build that lacks one of `patches` may also make stock's syncs.
"""
_AS_ON_STOCK = "Stock vLLM makes this sync too."


def write_budgets(folder: Path, scenarios: Sequence[Scenario], patches: Sequence[str] = ()) -> list[Function]:
    """Reasons and comments are kept. Returns the functions that sync more than stock's and still need a reason."""
    load_budgets(folder, is_finished=False)
    path = folder / BUDGETS
    document = tomlkit.parse(read_text(path) if path.exists() else _HEADER)
    limits, beyond_stock = defaultdict[Function, dict[str, int]](dict), set[Function]()
    for scenario in scenarios:
        stock, patched = scenario.stock, scenario.patched
        more = totals(patched.sites + patched.read_back) - totals(stock.sites + stock.read_back)
        beyond_stock |= more.keys()
        for function, count in totals(patched.sites + patched.read_back).items():
            if function in more or function in totals(patched.sites):
                limits[function][scenario.name] = count

    sites = document.pop("site", [])
    old = {Function(site["file"], site["function"]): site for site in reversed(sites)}
    document["scenarios"] = tomlkit.item([scenario.name for scenario in scenarios]).multiline(True)
    document["patches"] = tomlkit.item(list(patches)).multiline(True)
    tables, unexplained = tomlkit.aot(), []
    for function, counts in limits.items():
        reasons = (site["reason"] for site in sites if Function(site["file"], site["function"]) == function)
        reason = " ".join(dict.fromkeys(reasons)) or ("" if function in beyond_stock else _AS_ON_STOCK)
        table = old.get(function, tomlkit.table())
        table.update({"file": function.file, "function": function.name, "reason": reason})
        if table.get("max") != counts:
            table["max"] = counts
        tables.append(table)
        unexplained += [] if reason.strip() else [function]
    if tables:
        document["site"] = tables
    write_whole(path, re.sub(r"\n+(?=\[\[site\]\]$)", "\n\n", tomlkit.dumps(document), flags=re.MULTILINE).encode())
    return unexplained
