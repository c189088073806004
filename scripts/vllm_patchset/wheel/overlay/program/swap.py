"""Changing many files as one step.

Swapping whole folders would copy all of vLLM into an image's layer, so files are renamed into place one by one. While
that lasts, a guard that raises stands in for `vllm/__init__.py`: a half-changed vLLM cannot be imported, and the guard
tells the next run to put the old files back. Replacing the guard is the one step that makes the change final.

No file is written in place, since uv links installed files to its cache.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from .payload import Content
from .site import Owner, Refused, bytecode, owner_for, read

_WORK, _INIT = ".vllm-overlay", "vllm/__init__.py"
_GUARD = Content(
    b'raise ImportError("An overlay is changing this vLLM, or was killed at it. Run the overlay again.")\n'
)
_UNCHECKED = b"\1\0\0\0"
"""The flags of bytecode that Python uses without a look at its source (PEP 552)."""


def _write(path: Path, content: Content, owner: Owner) -> None:
    with path.open("wb") as stream:
        stream.write(content.data)
        stream.flush()
        os.fsync(stream.fileno())
    path.chmod(content.mode)
    owner.take(path)


def _put(site: Path, name: str, staged: Path | None) -> None:
    """Move `staged` to `name`. With None remove `name` and the folders that this empties, which would still import."""
    if staged:
        for folder in (site / parent for parent in reversed(Path(name).parents)):
            if not folder.is_dir():
                folder.mkdir()
                Owner.of(staged).take(folder)
        staged.replace(site / name)
        return
    if (site / name).is_file():
        (site / name).unlink()
    for folder in (site / parent for parent in list(Path(name).parents)[:-1]):
        if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
            folder.rmdir()


def is_half_done(site: Path) -> bool:
    init = read(site / _INIT)
    return init is not None and init.data == _GUARD.data


def settle(site: Path) -> None:
    """Take back a change that is not final, and clear up. This too may be killed and run again."""
    work = site / _WORK
    if is_half_done(site):
        if not (work / "journal").is_file():
            raise Refused(f"An overlay was killed in {site}, and its {_WORK}/ is gone. Install vLLM again.")
        for number, (name, existed) in reversed(list(enumerate(json.loads((work / "journal").read_bytes())))):
            old = work / f"old-{number}"
            if not existed:
                _put(site, name, None)
            elif old.exists() and read(old) != read(site / name):
                _put(site, name, old)
    shutil.rmtree(work, ignore_errors=True)


def swap(site: Path, edits: Mapping[str, Content | None], old_records: str) -> None:
    """Write or (None) remove all these files, or none. The folder `old_records` has to be gone afterwards."""
    work = site / _WORK
    hiding = [name for name in bytecode(site, _INIT) if (site / name).read_bytes()[4:8] == _UNCHECKED]
    # Bytecode that would hide the guard goes at once. Removals come next, so that a file can take a folder's place.
    others = sorted(edits.keys() - {_INIT, *hiding}, key=lambda name: (edits[name] is not None, name))
    names = [_INIT, *hiding, *others]
    staged: dict[str, Path] = {}
    work.mkdir()
    try:
        journal = []
        for number, name in enumerate(names):  # All that needs space comes first.
            owner = owner_for(site, name, old_records)
            if old := read(site / name):
                _write(work / f"old-{number}", old, owner)
                shutil.copystat(site / name, work / f"old-{number}")  # Its bytecode holds only for the same date.
            if new := edits.get(name):
                staged[name] = work / f"new-{number}"
                _write(staged[name], new, owner)
            journal.append((name, old is not None))
        _write(work / "journal", Content(json.dumps(journal).encode()), Owner.of(work))
        _write(work / "guard", _GUARD, Owner.of(work / "old-0"))
        _put(site, _INIT, work / "guard")
        for name in names[1:]:
            _put(site, name, staged.get(name))
        if (site / old_records).exists():  # Installers and importlib.metadata would see two versions.
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(site / old_records))
        _put(site, _INIT, staged.get(_INIT) if _INIT in edits else work / "old-0")
    finally:
        settle(site)
