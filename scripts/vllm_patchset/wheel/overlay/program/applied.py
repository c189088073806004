"""What any overlay or patched wheel has put into an installation, read from the records that it left there.

Every release has written `patchset.json`, and every overlay `overlay-undo.zip`. So none needs another's file.
"""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from zipfile import BadZipFile

from .payload import Content, Payload, unpack
from .site import Files, Refused, listed, version_of
from .stamps import VERSION_FILE

RECORD_NAME = "patchset.json"
UNDO_FILE = "overlay-undo.zip"
"""In the patched .dist-info folder: all that was replaced, with the installer's own records."""


def is_patched(records: str) -> bool:
    return "+patchset." in records


@dataclass(frozen=True)
class Record:
    version: str
    patches: list[str] | None
    """None before format 3."""
    files: dict[str, tuple[str | None, str | None]]
    """The official and the patched hash of each file that the series changes."""

    @classmethod
    def parse(cls, data: bytes) -> Record:
        found = json.loads(data)
        patches = [str(each["name"]) for each in found["patches"]] if "patches" in found else None
        files = {str(each["path"]): (each["official_sha256"], each["patched_sha256"]) for each in found["files"]}
        return cls(str(found["version"]), patches, files)


def _record(files: Files, records: str) -> Record:
    try:
        return Record.parse((files.read(f"{records}/{RECORD_NAME}") or Content(b"")).data)
    except (ValueError, LookupError, TypeError):
        raise Refused(f"{files.site / records / RECORD_NAME} is missing or damaged. Install vLLM again.") from None


def _sha256(content: Content | None) -> str | None:
    return hashlib.sha256(content.data).hexdigest() if content else None


def _require_unchanged(files: Files, records: str, changed: Iterable[str]) -> None:
    if lines := [f"{'changed' if files.has(name) else 'missing'}  {name}" for name in sorted(changed)]:
        heading = f"The vLLM in {files.site} has been changed since it became {version_of(records)}:"
        advice = "Install vLLM again, and put changes of your own into the series."
        raise Refused("\n  ".join([heading, *listed(lines)]) + f"\n{advice}")


def patches_in(files: Files, records: str, payload: Payload) -> tuple[list[str] | None, list[str]]:
    """The names of the patches, if they can be known, and the files that they change."""
    record = _record(files, records)
    # A build from source also lists C++ files and the like, which no installation has.
    here = {name: patched for name, (_, patched) in record.files.items() if name.startswith("vllm/")}
    wanted = {name: patched for name, patched in here.items() if name.endswith(".py") or files.has(name)}
    _require_unchanged(files, records, (name for name in wanted if _sha256(files.read(name)) != wanted[name]))
    own = Record.parse(payload.added[f"{payload.patched.dist_info}/{RECORD_NAME}"].data)
    names = record.patches
    if names is None:
        names = payload.earlier.get(record.version, own.patches if own.files == record.files else None)
    return names, sorted(record.files)


def _is_vllms(name: str) -> bool:
    top, *rest = name.split("/")
    is_ours = top == "vllm" or (top.startswith("vllm-") and top.endswith(".dist-info"))
    return is_ours and bool(rest) and not {"", ".", ".."}.intersection(rest)


def undoing(files: Files, records: str) -> tuple[dict[str, Content | None], str]:
    """The edits that bring back what was there before the overlay, and the .dist-info folder of that."""
    path = files.site / records / UNDO_FILE
    advice = f"Install the official vllm {version_of(records).partition('+')[0]} instead."
    if not path.exists():
        raise Refused(f"{path} is missing, as it is when a patched wheel was installed and no overlay. {advice}")
    try:
        replaced = unpack(path)
    except (BadZipFile, zlib.error, EOFError):
        replaced = {}
    record, stamp = _record(files, records), files.read(VERSION_FILE)
    earlier = [name.partition("/")[0] for name in replaced if name.partition("/")[2] == "RECORD" and name[4] == "-"]
    is_whole = all(_sha256(replaced.get(name)) == official for name, (official, _) in record.files.items())
    lacks_stamp = stamp and b"+patchset." in stamp.data and VERSION_FILE not in replaced
    if len(earlier) != 1 or lacks_stamp or not is_whole or not all(map(_is_vllms, (*replaced, *record.files))):
        raise Refused(f"{path} is damaged. {advice}")
    written, recorded = (
        {*record.files, *(name for name in replaced if name.startswith("vllm/"))},
        files.recorded(records),
    )
    _require_unchanged(files, records, (name for name in written if files.digest(name) != recorded.get(name)))
    return {**dict.fromkeys((*written, *files.below(records))), **replaced}, earlier[0]
