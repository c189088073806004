"""The whole update: what the repository took, what changes, and writing it."""

from collections.abc import Sequence
from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.series.origin import ORIGIN, Snapshot, dump_snapshots, load_snapshots, recorded
from vllm_patchset.series.project import Project
from vllm_patchset.series.starter import handed_out, write_file
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.storage import staged, update_folder
from vllm_patchset.update.files import update_file
from vllm_patchset.update.migrations import drop_harness_copy, list_scenarios
from vllm_patchset.update.pins import update_pin
from vllm_patchset.update.plan import Plan
from vllm_patchset.update.proofs import keep_proofs

RELEASED = Path(__file__).with_name("released.json.xz")
"""What each `init` handed out that wrote no origin, oldest first: 0.2.0, 0.3.0, 0.4.0 and two states of 0.5.0."""


def _origin(root: Path) -> Snapshot:
    if (root / ORIGIN).exists():
        return load_snapshots(root / ORIGIN)[0]

    def likeness(snapshot: Snapshot) -> int:
        return sum(map(Plan(root, snapshot, {}).is_unedited, snapshot))

    return max([{}, *reversed(load_snapshots(RELEASED))], key=likeness)


def _update_pins(plan: Plan, project: Project, tool: Project, index: Index, adding: Sequence[str]) -> list[str]:
    """Returns the folders that follow the tool's."""
    followed = []
    for version in tool.versions():
        folder = f"patches/{version}/"
        is_asked = plan.is_named(version, [glob for glob in adding if glob == version])
        if version in project.versions():
            pin, tools = project.pin(version), tool.pin(version)
            if pin.source_id == tools.source_id and update_pin(plan, pin, tools, index, adding):
                followed.append(folder)
        elif is_asked:
            for path in (path for path in plan.new if path.startswith(folder)):
                if plan.theirs(path) not in (None, plan.new[path].data):
                    plan.conflict(path, "it is to be added, and a file of yours has that name", "Move that away.")
                plan.write(path, plan.new[path].data)
            followed.append(folder)
        elif f"{folder}pin.toml" not in plan.base:
            plan.offers.append(f"{version}: the series for that release of vLLM")
        else:
            followed.append(folder)  # The team knows of it.
    return followed


def plan_update(
    project: Project, tool: Project, index: Index, adding: Sequence[str] = (), replacing: Sequence[str] = ()
) -> Plan:
    """`tool` holds the files to update to."""
    plan = Plan(project.root, _origin(project.root), handed_out(tool), replacing)
    followed = _update_pins(plan, project, tool, index, adding)
    others = sorted(path for path in {*plan.base, *plan.new} if not path.startswith("patches/"))
    has = {path.startswith("tests/") for path in plan.base if path in others and (plan.root / path).exists()}
    for path in others:
        update_file(plan, path, may_add=path.startswith("tests/") in has)
    drop_harness_copy(plan, project)
    list_scenarios(plan, project)
    keep_proofs(plan, project, tool)
    for glob in (*adding, *replacing):
        if glob not in plan.matched:
            raise BadInput(f"{glob!r} names no patch, release or file that comes with the tool. Nothing was changed.")
    if plan.conflicts:
        raise CheckFailed("\n".join([*plan.conflicts, "Nothing was changed."]))
    kept = [path for path in plan.new if not path.startswith("patches/") or path.startswith(tuple(followed))]
    if plan.writes:
        plan.writes[ORIGIN] = dump_snapshots({path: recorded(path, plan.new[path].data) for path in kept})
    return plan


def _remove(root: Path, path: str) -> None:
    (root / path).unlink()
    for folder in (root / each for each in Path(path).parents[:-1]):
        for cache in folder.glob("__pycache__/*.pyc"):
            cache.unlink()
        for empty in (folder / "__pycache__", folder):
            if empty.is_dir() and not empty.is_symlink() and not any(empty.iterdir()):
                empty.rmdir()


def carry_out(plan: Plan) -> None:
    """Each pin changes in one step. The origin comes last, so that a run that was killed can be made again."""
    writes = dict(plan.writes)
    origin = writes.pop(ORIGIN, None)
    for folder in sorted({Path(path).parent for path in writes if path.startswith("patches/")}):
        edits = {Path(path).name: writes.pop(path) for path in list(writes) if Path(path).parent == folder}
        if (plan.root / folder).exists():
            update_folder(plan.root / folder, edits)
            continue
        with staged(plan.root / folder) as partial:
            partial.mkdir()
            for name, data in edits.items():
                (partial / name).write_bytes(data or b"")
    for path, data in writes.items():
        _remove(plan.root, path) if data is None else write_file(plan.root / path, data)
    if origin:
        write_file(plan.root / ORIGIN, origin)
