"""The revisions of the bundled patches that are known to be faulty. `faults.toml` lists them."""

import functools
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from vllm_patchset.series.choice import chosen_patches
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.upstream.pin import Pin


@dataclass(frozen=True)
class Fault:
    patch: str
    reason: str
    adds: str
    """A line that only the faulty revisions add. So a copy is found that was renamed, edited or rebased."""
    mended_by: str = ""
    """A line that ends the fault, whichever patch of the series adds it."""
    releases: str = ""


@functools.cache
def known_faults() -> tuple[Fault, ...]:
    return tuple(Fault(**each) for each in tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["fault"])


def _added_lines(patch: Patch) -> set[bytes]:
    hunks = [hunk for diff in patch.diffs for hunk in diff.hunks]
    return {line.strip() for hunk in hunks for line in set(hunk.new).difference(hunk.old)}


def _remedy(version: str) -> str:
    bundled = Project.bundled().versions()
    if version in bundled:
        return "Run `vllm-patchset update`, or take the patch out of `series`."
    return f"Take it out of `series`, or rebase today's revision from vLLM {', '.join(bundled)} in its place."


def faults_in(version: str, patches: Sequence[Patch]) -> Iterator[str]:
    """Each with its reason and its remedy."""
    added = [_added_lines(patch) for patch in patches]
    for fault in known_faults():
        is_mended = fault.mended_by and any(fault.mended_by.encode() in lines for lines in added)
        if not is_mended and SpecifierSet(fault.releases).contains(version, prereleases=True):
            for patch, lines in zip(patches, added, strict=True):
                if fault.adds.encode() in lines:
                    yield f"{patch.path} is a faulty revision of {fault.patch}: {fault.reason} {_remedy(version)}"


def require_no_fault(pin: Pin) -> None:
    if found := list(faults_in(pin.version, chosen_patches(pin))):
        raise CheckFailed("\n".join(found))
