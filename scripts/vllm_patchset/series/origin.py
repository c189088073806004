"""`patches/origin.json.xz`: the tool's files as a repository last took them. `update` merges from there."""

import hashlib
import json
import lzma
from collections.abc import Mapping
from pathlib import Path

from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import field

ORIGIN = "patches/origin.json.xz"
_FORMAT = 1
_MOST_BYTES = 100_000_000
_NEVER_MERGED = ("requirements.txt", "census.json")

Snapshot = Mapping[str, str]
"""By path, what `recorded` makes of each file."""


def is_mergeable(path: str) -> bool:
    return Path(path).name not in _NEVER_MERGED


def recorded(path: str, data: bytes) -> str:
    """The text, or the hash of a file that programs write. Only in a patch do line endings count."""
    data = data if path.endswith(".patch") else data.replace(b"\r\n", b"\n")
    return data.decode(errors="surrogateescape") if is_mergeable(path) else hashlib.sha256(data).hexdigest()


def content(snapshot: Snapshot, path: str) -> bytes:
    return snapshot[path].encode(errors="surrogateescape")


def dump_snapshots(*snapshots: Snapshot) -> bytes:
    return lzma.compress(json.dumps({"format": _FORMAT, "snapshots": snapshots}, sort_keys=True).encode())


def load_snapshots(path: Path) -> list[Snapshot]:
    damaged = BadInput(f"{path} is damaged. Restore it from git; or remove it, and `update` looks among the releases.")
    try:
        with lzma.open(path) as stream:
            data = json.loads(stream.read(_MOST_BYTES))
    except (lzma.LZMAError, EOFError, ValueError, RecursionError):
        raise damaged from None
    if field(data, "format", int, path) > _FORMAT:
        raise BadInput(f"{path} was written by a newer vllm-patchset. Upgrade the tool.")
    snapshots: list[Snapshot] = field(data, "snapshots", list, path)
    if not snapshots or not all(isinstance(each, dict) and {*map(type, each.values())} <= {str} for each in snapshots):
        raise damaged
    return snapshots
