"""No patch that stays may lose its proof to an update."""

import re
from collections.abc import Iterator
from pathlib import Path

from vllm_patchset.series.folder import name_in, read_names
from vllm_patchset.series.patchfile.reader import Patch, parse_patches
from vllm_patchset.series.project import Project
from vllm_patchset.update.plan import Plan


def _staying(plan: Plan, project: Project) -> Iterator[Patch]:
    for version in project.versions():
        series = plan.writes.get(f"patches/{version}/series")
        names = map(name_in, series.decode().splitlines()) if series else read_names(project.patches / version)
        for path in (f"patches/{version}/{name}" for name in names if name):
            if data := plan.writes.get(path) or plan.theirs(path):
                yield parse_patches(data, Path(path))[0]


def _defines(source: bytes | None, test: str) -> bool:
    names = (re.escape(name) for name in test.partition("[")[0].split("::") if name)
    return source is not None and all(re.search(rf"\b(def|class) {name}\b".encode(), source) for name in names)


def keep_proofs(plan: Plan, project: Project, tool: Project) -> None:
    """Such a patch is the team's own, or one that it has kept or rebased."""
    for patch in _staying(plan, project):
        for path, _, test in (proof.partition("::") for proof in patch.message.proofs):
            if path not in plan.writes or not _defines(plan.theirs(path), test):
                continue
            bundled = (tool.root / path).read_bytes() if (tool.root / path).is_file() else None
            if _defines(plan.writes[path] or bundled, test):
                continue
            if plan.writes[path] is None and bundled is None:
                del plan.writes[path]
                plan.changes.remove(f"removed: {path}")
                plan.notes.append(f"{path} stays, since it proves {patch.path}. The tool no longer hands it out.")
            else:
                remedy = "Copy the test to a file of your own and name that in `Proof:`, or take the patch out."
                plan.conflict(str(patch.path), f"the tool's {path} no longer has its proof, {test}", remedy)
