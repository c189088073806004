"""Updating what is not a patch: budgets, reasons, locks, tests, scripts and workflows."""

import tomllib
from typing import Any

from vllm_patchset.merge.textual import Sides, merge_text
from vllm_patchset.series.origin import content, is_mergeable, recorded
from vllm_patchset.system.files import read_text, read_toml
from vllm_patchset.update.plan import Plan
from vllm_patchset.update.tables import Clash, edited, merged


def _own_revision(plan: Plan, path: str) -> dict[str, Any]:
    """The team counts its own, which rises only when its series changes."""
    return {"revision": read_toml(plan.root / path).get("revision", 1)} if path.endswith("/pin.toml") else {}


def _with_own_revision(plan: Plan, path: str, data: bytes) -> bytes:
    own = _own_revision(plan, path)
    return edited(data.decode(), lambda table: table | own).encode() if own else data


def _merge_toml(plan: Plan, path: str) -> None:
    base, ours = tomllib.loads(plan.base.get(path, "")), tomllib.loads(plan.new[path].data.decode())
    read_toml(plan.root / path)  # For its errors.
    own = _own_revision(plan, path)
    try:
        text = edited(read_text(plan.root / path), lambda theirs: merged(base | own, theirs | own, ours | own))
        plan.write(path, text.encode(), "merged")
    except Clash as key:
        plan.conflict(path, f"you and the tool have both changed `{key}`")


def _merge(plan: Plan, path: str, theirs: bytes) -> None:
    if path.endswith(".toml"):
        _merge_toml(plan, path)
        return
    if is_mergeable(path) and path in plan.base:
        text, is_clean = merge_text(
            Sides(content(plan.base, path), theirs.replace(b"\r\n", b"\n"), plan.new[path].data)
        )
        if is_clean:
            plan.write(path, text, "merged")
            return
    if path.startswith("tests/"):
        plan.conflict(path, "you and the tool have changed the same lines")
    else:  # No check rests on the tool's form of these.
        plan.notes.append(f"{path} stays as you have it. `--replace {path}` takes the tool's newer one.")


def update_file(plan: Plan, path: str, *, may_add: bool) -> None:
    """A file that the team has removed stays away, and one that it has changed is never removed."""
    theirs, ours = plan.theirs(path), plan.new[path].data if path in plan.new else None
    if plan.is_named(path, plan.replacing):
        plan.write(path, ours and _with_own_revision(plan, path, ours))
    elif not plan.is_revised(path):
        return
    elif theirs is None:
        if may_add and path not in plan.base:
            plan.write(path, ours)
    elif plan.is_unedited(path):
        plan.write(path, ours and _with_own_revision(plan, path, ours))
    elif ours is None:
        plan.notes.append(f"{path} stays, since you have changed it. The tool no longer hands it out.")
    elif recorded(path, theirs) != recorded(path, ours):
        _merge(plan, path, theirs)
