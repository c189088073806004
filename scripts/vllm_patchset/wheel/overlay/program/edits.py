"""The files to write and to remove on the way from what is installed to the patched build, or to the official one."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .applied import RECORD_NAME, UNDO_FILE, is_patched, undoing
from .audit import audit, audit_patched_wheel
from .payload import Content, Payload, digest_of, pack
from .site import Files, bytecode, installed_records, parse_record, read, version_of
from .stamps import VERSION_FILE, restamp_metadata, restamp_module, version_in, with_label_of


@dataclass(frozen=True)
class Plan:
    found: str
    """The .dist-info folder now."""
    wanted: str
    """The same afterwards."""
    edits: Mapping[str, Content | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def record_of(rows: Mapping[str, list[str]]) -> Content:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([name, *row] for name, row in sorted(rows.items()))
    return Content(text.getvalue().encode(errors="surrogateescape"))


def _record(installed: bytes, edits: Mapping[str, Content | None], own_name: str) -> Content:
    """The installer's rows stay, as only they list the scripts that it made."""

    def source_of(name: str) -> str:
        return re.sub(r"/__pycache__/([^/.]+)\.[^/]*pyc$", r"/\1.py", name)

    rows = {name: row for name, row in parse_record(installed).items() if source_of(name) not in edits}
    rows |= {name: [content.digest, str(len(content.data))] for name, content in edits.items() if content}
    return record_of(rows | {own_name: ["", ""]})


def _to_patched(files: Files, old: str, payload: Payload) -> tuple[dict[str, Content | None], str]:
    """From the official files. Another build keeps its label, its commit and what it requires."""
    official, patched = payload.official, payload.patched
    version = patched.version if old == official.dist_info else with_label_of(patched.version, version_of(old))
    new = f"vllm-{version}.dist-info"
    names = (*(name for name in payload.dropped if name.startswith("vllm/")), *files.below(old))
    replaced = {name: content for name in names if (content := files.read(name))}
    edits: dict[str, Content | None] = dict.fromkeys(replaced)
    # INSTALLER and the like move along. With direct_url.json, `pip freeze` would still name the official wheel.
    for name in set(files.below(old)) - {f"{old}/RECORD", f"{old}/direct_url.json"}:
        edits[new + name.removeprefix(old)] = replaced[name]
    for name, content in payload.added.items():
        if name.startswith("vllm/") or name.replace(patched.dist_info, official.dist_info) not in official.digests:
            edits[name.replace(patched.dist_info, new)] = content
    edits[f"{new}/METADATA"] = Content(restamp_metadata(replaced[f"{old}/METADATA"].data, version))
    if (stamp := replaced.get(VERSION_FILE)) and digest_of([stamp.data]) != official.digests[VERSION_FILE]:
        own = with_label_of(patched.version, version_in(stamp.data) or "")
        edits[VERSION_FILE] = Content(restamp_module(stamp.data, own))
    edits[f"{new}/{UNDO_FILE}"] = Content(pack(replaced))
    edits[f"{new}/RECORD"] = _record(replaced[f"{old}/RECORD"].data, edits, f"{new}/RECORD")
    return edits, new


def _needed(site: Path, edits: Mapping[str, Content | None]) -> dict[str, Content | None]:
    """Without the package's files that are right already, and with the bytecode that would be stale."""
    needed = {
        name: content
        for name, content in edits.items()
        if content != read(site / name) or (content and not name.startswith("vllm/"))
    }
    return needed | {compiled: None for name in needed for compiled in bytecode(site, name)}


def plan_undo(site: Path, payload: Payload) -> Plan:
    found = installed_records(site)
    if not is_patched(found):
        return Plan(found, found, notes=audit(Files(site), found, payload, other_binaries=True))
    edits, wanted = undoing(Files(site), found)
    return Plan(found, wanted, _needed(site, edits))


def plan_patching(site: Path, payload: Payload, *, other_binaries: bool) -> Plan:
    """Another overlay is taken back in the same step."""
    found = installed_records(site)
    if found == payload.patched.dist_info and not (site / found / UNDO_FILE).exists():
        audit_patched_wheel(Files(site), payload)
        return Plan(found, found)
    back, official = undoing(Files(site), found) if is_patched(found) else ({}, found)
    notes = audit(Files(site, back), official, payload, other_binaries=other_binaries)
    forth, wanted = _to_patched(Files(site, back), official, payload)
    ours, there = forth[f"{wanted}/{RECORD_NAME}"], read(site / wanted / RECORD_NAME)
    is_done = ours and there and ours.data == there.data
    return Plan(found, wanted, {} if is_done else _needed(site, back | forth), notes)
