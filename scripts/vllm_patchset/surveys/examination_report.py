"""What `syncs --model` prints."""

from collections import defaultdict
from collections.abc import Sequence

from modelcheck.wire.messages import Finding
from vllm_patchset.checks.sync_report import sync_scope, sync_table
from vllm_patchset.surveys.examination import Examination, advice_on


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
