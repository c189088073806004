"""The sync counts as text: the table, what it covers, and each site."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from modelcheck.wire.messages import Count, Finding
from vllm_patchset.runner.examination import Examination, advice_on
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


def finding_lines(findings: Sequence[Finding]) -> list[str]:
    """Each line once, with what all the kinds of request show of it."""
    by_line = defaultdict[tuple[str, int], list[Finding]](list)
    for finding in findings:
        by_line[finding.file, finding.line].append(finding)
    lines = []
    for (file, line), found in by_line.items():
        repeats = " and ".join(dict.fromkeys(name for each in found for name in each.repeats))
        notes = [f"for each {repeats}" if repeats else "for each request"]
        if found[0].excused is not None:
            notes.append("upstream excuses it" if all(each.excused for each in found) else "upstream has no excuse")
        lines += [f"  {file}:{line}", f"      {found[0].source}"]
        lines += [f"      {'; '.join(notes)}; in {', '.join(each.scenario for each in found)}"]
    return lines


def model_syncs(examination: Examination) -> str:
    sections = [
        "\n".join([f"Where {examination.model} blocks on {build} vLLM:", *finding_lines(examination.findings[build])])
        if examination.findings[build]
        else f"{examination.model} does not block on {build} vLLM in the requests that ran."
        for build in examination.findings
    ]
    if examination.not_run:
        causes = (f"  {kind}: {cause}\n      {advice_on(cause)}" for kind, cause in examination.not_run.items())
        sections.append("\n".join(["These requests did not run on stock vLLM, and have no count:", *causes]))
    return "\n\n".join([*sections, sync_scope(examination.measurements), sync_table(examination.measurements)])
