"""Updating one pin: which patches its series will hold, its other files, and its revision."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.series.choice import with_prerequisites
from vllm_patchset.series.folder import name_in, read_names, read_series, reordered
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.replay import replay
from vllm_patchset.system.files import read_text
from vllm_patchset.update.files import update_file
from vllm_patchset.update.patches import Carrier, taken_patch
from vllm_patchset.update.plan import Plan
from vllm_patchset.update.tables import edited
from vllm_patchset.upstream.pin import Pin


def _ordered(kept: Sequence[str], added: set[str], order: Sequence[str], old_order: Sequence[str]) -> list[str]:
    """The team's own patches keep their places. So do the tool's, if the team has changed their order."""
    names = list(kept)
    if [name for name in kept if name in old_order] == [name for name in old_order if name in kept]:
        in_order = (name for name in order if name in kept)
        names = [next(in_order) if name in order else name for name in kept]
    for position, name in enumerate(order):
        if name in added:
            later = [index for index, each in enumerate(names) if each in order[position:]]
            earlier = [index + 1 for index, each in enumerate(names) if each in order]
            names.insert(min(later, default=max(earlier, default=0)), name)
    return names


def _raise_revision(plan: Plan, pin: Pin, tools: Pin, folder: str) -> None:
    """As `lint` asks of any change to a released series."""
    revision, path = max(tools.revision, pin.revision + 1), f"{folder}/pin.toml"
    text = plan.planned_text(path)
    if path not in plan.writes:
        plan.changes.append(f"updated: {path}")
    plan.writes[path] = edited(text, lambda table: table | {"revision": revision}).encode()
    log = plan.writes.get("CHANGELOG.md") or plan.theirs("CHANGELOG.md") or b"# Changelog\n"
    entry = f"## vLLM {pin.version} series, revision {revision}\n\nTakes the bundled revision {tools.revision}.\n"
    top, heading, rest = log.partition(b"\n## ")
    plan.writes["CHANGELOG.md"] = top.rstrip() + b"\n\n" + entry.encode() + heading + rest


def _offer(plan: Plan, pin: Pin, bundled: Mapping[str, Patch], names: Sequence[str]) -> None:
    for name, patch in bundled.items():
        if name not in names and f"patches/{pin.version}/{name}" not in plan.base:
            plan.offers.append(f"{pin.version}: {Path(name).stem}: {patch.subject}")


def update_pin(plan: Plan, pin: Pin, tools: Pin, index: Index, adding: Sequence[str]) -> bool:
    """`tools` is the installed tool's pin of that release. Returns whether the series will hold a patch of its."""
    folder, names = f"patches/{pin.version}", read_names(pin.folder)
    bundled = {patch.name: patch for patch in read_series(tools.folder)}
    taken = [patch.name for patch in read_series(pin.folder) if taken_patch(plan, f"{folder}/{patch.name}", patch)]
    taken += [name for name in names if name in bundled and name not in taken]
    asked = [name for name in bundled if plan.is_named(f"{folder}/{name}", adding)]
    if not (taken or asked):
        return False
    added = with_prerequisites([*taken, *asked], list(bundled.values())).difference(names)
    replaced = [name for name in taken if plan.is_named(f"{folder}/{name}", plan.replacing)]
    revised = [name for name in bundled if name in taken and plan.is_revised(f"{folder}/{name}")]
    revised += [*added, *(name for name in replaced if name in bundled)]
    # One that the team took for another release, and rebased to this one, is the team's to keep.
    dropped = [name for name in taken if name not in bundled and (f"{folder}/{name}" in plan.base or name in replaced)]

    for path in sorted(path for path in {*plan.base, *plan.new} if path.startswith(f"{folder}/")):
        if not path.endswith((".patch", "/series")):
            update_file(plan, path, may_add=not path.endswith("/budgets.toml") or f"{folder}/series" in plan.base)
    if revised or dropped:
        carrier = Carrier(plan, folder, replay(pin, index), replay(tools, index))
        for name in [name for name in dropped if name not in replaced and carrier.is_edited(name)]:
            plan.notes.append(f"{folder}/{name} stays, since you have changed it. The tool has dropped it.")
            dropped.remove(name)
        old_order = list(map(name_in, plan.base.get(f"{folder}/series", "").splitlines()))
        names = _ordered([name for name in names if name not in dropped], added, list(bundled), old_order)
        if (files := carrier.carry(names, revised)) is None:
            return True
        count = len(plan.writes)
        for name, data in (files | dict.fromkeys(dropped)).items():
            path = f"{folder}/{name}"
            if name in added and plan.theirs(path) not in (None, data) and not plan.is_unedited(path):
                plan.conflict(path, "it is to be added, and an unlisted file of yours has that name", "Move that away.")
            plan.write(path, data, "updated" if path in plan.new and data == plan.new[path].data else "merged")
        if names != read_names(pin.folder):
            plan.write(f"{folder}/series", reordered(read_text(pin.folder / "series"), names).encode())
        if len(plan.writes) > count:
            _raise_revision(plan, pin, tools, folder)
    _offer(plan, pin, bundled, names)
    return True
