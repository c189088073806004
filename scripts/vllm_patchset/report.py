"""Results as plain text for people."""

import textwrap

from vllm_patchset.checks.measurements import Count, Measurements
from vllm_patchset.checks.parity import Parity
from vllm_patchset.project import Project
from vllm_patchset.rebase.state import State
from vllm_patchset.redaction import redact
from vllm_patchset.series import read_series
from vllm_patchset.tables import table
from vllm_patchset.wheel.verify import Verdict

_WIDTH = 100


def listing(project: Project, name: str) -> str:
    sections = []
    for pin in project.pins(name):
        roles = [role for role, version in project.roles().items() if version == pin.version]
        title = ", ".join([f"vLLM {pin.version}", f"revision {pin.revision}", *roles])
        title += f" ({redact(pin.git)} at {pin.commit})" if pin.git else ""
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
    }
    return [f"  {build:8}{kind}{site}" for kind, sites in kinds.items() for site in sites]


def syncs(measurements: Measurements) -> str:
    sites = [
        "\n".join([row.name, *_site_lines("stock", row.stock), *_site_lines("patched", row.patched)])
        for row in measurements.scenarios
    ]
    return "\n\n".join([*sites, sync_scope(measurements), sync_table(measurements)])


def parity(result: Parity) -> str:
    """Every prompt that differs, and those whose text parts ways at a near tie."""
    sections = []
    for prompt in result.prompts:
        if (differs := prompt in result.differing) or prompt.stock.tokens != prompt.patched.tokens:
            verdict = "DIFFERS" if differs else "a near tie, within the tolerance"
            sections.append(
                f"{prompt.name}: {verdict} (distance {prompt.distance:.2g})\n  prompt   {prompt.question!r}\n"
                f"  stock    {prompt.stock.text!r}\n  patched  {prompt.patched.text!r}"
            )
    agreeing, largest = len(result.prompts) - len(result.differing), max(each.distance for each in result.prompts)
    sections.append(
        f"{result.model} in {result.dtype}, on {result.label}: {agreeing} of {len(result.prompts)} prompts agree.\n"
        f"Log-probabilities differ by {largest:.2g} at most; the tolerance is {result.tolerance:g}."
    )
    return "\n\n".join(sections)


def verified(verdict: Verdict) -> str:
    packing = "byte for byte" if verdict.same_bytes else "member for member; the archive was packed anew"
    return f"This is {verdict.official.file} (sha256 {verdict.official.sha256}) plus the series, {packing}."
