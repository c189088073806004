"""Results as plain text for people."""

import textwrap
from collections.abc import Iterable, Sequence

from vllm_patchset.checks.measurements import Count, Measurements
from vllm_patchset.checks.suite import Report
from vllm_patchset.project import Project
from vllm_patchset.rebase.state import State
from vllm_patchset.series import read_series

_WIDTH = 100


def table(header: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """Columns of text to the left and numbers to the right. Nothing is wrapped or cut, so grep finds it."""
    body = list(rows)
    widths = [max(len(str(cell)) for cell in column) for column in zip(header, *body, strict=True)]
    sides = [">" if isinstance(cell, int) else "<" for cell in (body or [header])[0]]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in (header, *body)
    )


def listing(project: Project, name: str) -> str:
    sections = []
    for pin in project.pins(name):
        roles = [role for role, version in project.roles().items() if version == pin.version]
        title = ", ".join([f"vLLM {pin.version}", f"revision {pin.revision}", *roles])
        rows = [(patch.name, patch.message.upstream_status or "-", patch.subject) for patch in read_series(pin.folder)]
        sections.append(f"{title}\n{table(('patch', 'upstream status', 'subject'), rows) if rows else 'no patches'}")
    return "\n\n".join(sections)


def rebase(state: State) -> str:
    rows = [
        (patch.name, patch.status, line) if number == 0 else ("", "", line)
        for patch in state.patches
        for number, line in enumerate(patch.detail.split("\n"))
    ]
    return f"vLLM {state.source} onto {state.onto}\n{table(('patch', 'status', 'detail'), rows)}\n{state.checkout}"


def _scope(measurements: Measurements) -> str:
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
    }
    return [f"  {build:8}{kind}{site}" for kind, sites in kinds.items() for site in sites]


def syncs(measurements: Measurements) -> str:
    sites = [
        "\n".join([row.name, *_site_lines("stock", row.stock), *_site_lines("patched", row.patched)])
        for row in measurements.scenarios
    ]
    return "\n\n".join([*sites, _scope(measurements), sync_table(measurements)])


def summary(report: Report) -> str:
    models, upstream = report.models, report.upstream
    lines = [
        f"vllm {report.version} passed:",
        f"  sync budgets    {len(report.measurements.scenarios)} scenarios within budget",
        f"  model tests     {models.passed} passed",
        f"  proofs          {len(models.proven)} fail on stock and pass patched",
        *(f"                  {name} has no proof" for name in models.unproven),
        f"  upstream tests  {upstream.passed} pass on stock and patched"
        + (f"; {upstream.skipped} skip themselves here" if upstream.skipped else "")
        + (f"; {upstream.failed_on_stock} fail on stock too" if upstream.failed_on_stock else ""),
        f"  added lines     {len(report.unrun)} that no test runs",
        *(f"                  {line.file}:{line.number}: {line.text}" for line in report.unrun),
    ]
    return "\n\n".join(["\n".join(lines), _scope(report.measurements), sync_table(report.measurements)])
