"""The sync counts as text: the table, what it covers, and each site."""

import textwrap

from modelcheck.wire.messages import Count
from vllm_patchset.runner.measurements import Measurements
from vllm_patchset.system.tables import table

_WIDTH = 100


def sync_scope(measurements: Measurements) -> str:
    stand_ins = "; ".join(measurements.stand_ins)
    return "\n".join(
        textwrap.fill(text, _WIDTH) for text in (f"Counted: {measurements.covers}", f"Stood in for: {stand_ins}.")
    )


def sync_table(measurements: Measurements) -> str:
    rows = [(row.name, row.stock.syncs, row.patched.syncs) for row in measurements.scenarios]
    return (
        f"GPU-CPU syncs in vLLM {measurements.pin} ({measurements.device}, torch {measurements.torch}), "
        f"besides the read-back of sampled tokens\n{table(('scenario', 'stock', 'patched'), rows)}"
    )


def _site_lines(build: str, count: Count) -> list[str]:
    kinds = {
        "": count.sites,
        "read-back ": count.read_back,
        "pageable ": count.pageable,
        "race ": count.overwritten,
        "unawaited ": count.unawaited,
        "VLLM_GPU_SYNC_CHECK ": count.flagged or (),
    }
    return [f"  {build:8}{kind}{site}" for kind, sites in kinds.items() for site in sites]


def sync_sites(measurements: Measurements) -> str:
    sites = [
        "\n".join([row.name, *_site_lines("stock", row.stock), *_site_lines("patched", row.patched)])
        for row in measurements.scenarios
    ]
    return "\n\n".join([*sites, sync_scope(measurements), sync_table(measurements)])
