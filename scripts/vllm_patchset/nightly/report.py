"""The nightly's result, as JSON and as Markdown."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from vllm_patchset.system.storage import write_whole

Verdict = Literal["still needed", "no longer needed", "conflicts", "broke a test", "untested"]
Status = Literal["up-to-date", "green", "red", "adapter-failed", "environment-failed"]

_HEADLINES: dict[Status, str] = {
    "up-to-date": "There is nothing new.",
    "green": "All is green.",
    "red": "The series needs a maintainer.",
    "adapter-failed": "The adapter does not start on this release, so only the checks that need no engine ran.",
    "environment-failed": "This release's test environment cannot be set up, so no patch could be tested.",
}


@dataclass
class PatchReport:
    name: str
    verdict: Verdict
    rebase: str
    """Its status in the rebase."""
    detail: str = ""


@dataclass
class Report:
    source: str
    onto: str
    status: Status
    patches: list[PatchReport] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    branch: str | None = None
    rebase_only: bool = False
    new_syncs: list[str] | None = None
    """What the census finds in the new stock release and did not in the old. None if none was taken."""

    @property
    def ok(self) -> bool:
        return self.status in ("up-to-date", "green")


# Upstream chooses file names, function names and what its code prints. All of that goes inside code spans
# and blocks whose fences it cannot close, so that it is never read as a link, a mention or HTML.
def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)


def _span(text: str) -> str:
    text = _printable(text).replace("\n", " ").replace("|", "\\|")
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def _block(text: str) -> str:
    return f"{_fence(text, 3)}text\n{_printable(text)}\n{_fence(text, 3)}"


def markdown(report: Report) -> str:
    parts = [f"# vLLM {_span(report.source)} onto {_span(report.onto)}", _HEADLINES[report.status]]
    if report.rebase_only:
        parts.append("This is an early warning: the series was rebased, and nothing was built or tested.")
    if report.branch:
        parts.append(f"The new pin is one commit on the branch {_span(report.branch)}.")
    if report.patches:
        rows = (f"| {_span(patch.name)} | {patch.verdict} | {patch.rebase} |" for patch in report.patches)
        parts.append("\n".join(("| patch | verdict | rebase |", "|---|---|---|", *rows)))
    parts += [f"## {_span(patch.name)}\n\n{_block(patch.detail)}" for patch in report.patches if patch.detail]
    if report.new_syncs is not None:
        found = _block("\n".join(report.new_syncs)) if report.new_syncs else "The census found none."
        parts.append(f"## New syncs in stock vLLM\n\n{found}")
    if report.problems:
        parts += ["## Failures", *map(_block, report.problems)]
    return "\n\n".join(parts) + "\n"


def remove(folder: Path) -> None:
    for name in ("report.json", "report.md"):
        (folder / name).unlink(missing_ok=True)


def write(report: Report, folder: Path) -> None:
    data = asdict(report)
    write_whole(folder / "report.json", json.dumps({"from": data.pop("source"), **data}, indent=2).encode() + b"\n")
    write_whole(folder / "report.md", markdown(report).encode())
