"""A patched copy of the installation in another folder, for `PYTHONPATH`.

It is a whole copy, since links would mix two releases once the installation is upgraded. Python passes over a folder
on its path that holds no vLLM, and would silently run stock. So a guard that raises is there until the copy is whole.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .edits import Plan, record_of
from .payload import Content
from .site import Files, Refused, bytecode, parse_record, read

GUARD = b'raise ImportError("An overlay is copying vLLM to here, or was stopped at it. Run the overlay again.")\n'
_INIT, _WORK = "vllm/__init__.py", ".vllm-overlay-copying"
_LEDGER = ".vllm-overlay-copy.json"
"""The hash of each file that was written; `null` while that is under way."""


def _digests(files: Files, folders: list[str]) -> dict[str, str | None]:
    names = (name for folder in folders for name in files.below(folder))
    return {name: files.digest(name) for name in names if "__pycache__" not in name.split("/")}


def _packages(folder: Path) -> list[Path]:
    return [path for path in (folder / "vllm", *folder.glob("vllm-*.dist-info")) if os.path.lexists(path)]


def _earlier_copy(folder: Path) -> Mapping[str, str | None] | None:
    """What an earlier run has left there. Anything else of that name is somebody's, and is refused."""
    packages, advice = _packages(folder), "Remove that, or name another folder."
    try:
        ledger: dict[str, str] | None = dict(found) if (found := json.loads((folder / _LEDGER).read_bytes())) else None
    except (FileNotFoundError, ValueError, TypeError):
        if packages:
            raise Refused(f"{packages[0]} is there already, and is no copy that an overlay made. {advice}") from None
        return None
    if links := [path for path in packages if path.is_symlink() or not path.is_dir()]:
        raise Refused(f"{links[0]} is a link or a file. {advice}")
    if ledger is None:
        return None
    held = _digests(Files(folder), [path.name for path in packages])
    if changed := [name for name, digest in held.items() if ledger.get(name) != digest]:
        raise Refused(f"{folder / changed[0]} has been changed or added since the copy was made. {advice}")
    return held


def _patched(site: Path, plan: Plan) -> Files:
    """The scripts that RECORD lists lie beside the installation, and are no part of the copy."""
    name = f"{plan.wanted}/RECORD"
    rows = parse_record((Files(site, plan.edits).read(name) or Content(b"")).data)
    record = record_of({path: row for path, row in rows.items() if path.startswith(("vllm/", f"{plan.wanted}/"))})
    return Files(site, {**plan.edits, name: record, **dict.fromkeys(bytecode(site, _INIT))})


def _require_room(folder: Path, size: int) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(existing)) from None
    disk = shutil.disk_usage(existing)
    if disk.total and disk.free < size:
        raise OSError(errno.ENOSPC, f"The copy needs {size / 1e6:,.0f} MB", str(existing))


def _stage(files: Files, names: list[str], work: Path) -> None:
    for name in names:
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        if content := files.edits.get(name):
            (work / name).write_bytes(content.data)
            mode = content.mode
        else:
            shutil.copyfile(files.site / name, work / name)
            status = (files.site / name).stat()
            os.utime(work / name, ns=(status.st_atime_ns, status.st_mtime_ns))  # Its bytecode holds only for this date.
            mode = status.st_mode
        (work / name).chmod(0o755 if mode & 0o111 else 0o644)


def _put(folder: Path, name: str, data: bytes) -> None:
    (folder / _WORK / "next").write_bytes(data)
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / _WORK / "next").replace(folder / name)


def _close(folder: Path) -> None:
    _put(folder, _LEDGER, b"null")
    for name in bytecode(folder, _INIT):
        (folder / name).unlink()
    _put(folder, _INIT, GUARD)


def _copy(files: Files, names: list[str], folder: Path, records: str, ledger: bytes) -> None:
    work = folder / _WORK
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    try:
        if not (folder / _INIT).exists():
            _close(folder)
        _stage(files, names, work)  # An earlier copy serves until all that needs space is done.
        _close(folder)
        (work / "old").mkdir()
        for number, path in enumerate((*(folder / "vllm").iterdir(), *folder.glob("vllm-*.dist-info"))):
            if path != folder / _INIT:
                path.rename(work / "old" / str(number))
        for path in (work / records, *sorted((work / "vllm").iterdir(), key=lambda path: path == work / _INIT)):
            path.replace(folder / path.relative_to(work))
        _put(folder, _LEDGER, ledger)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def require_apart(site: Path, folder: Path) -> None:
    if folder == site or any(package == folder or package in folder.parents for package in _packages(site)):
        raise Refused(f"{folder} is part of the installation. Name another folder, or leave out --into.")


def is_being_copied(folder: Path) -> bool:
    init = read(folder / _INIT)
    return init is not None and init.data == GUARD


def copy_into(folder: Path, site: Path, plan: Plan, *, check: bool) -> bool:
    """Returns whether the folder had to change. With `check`, it does not."""
    files = _patched(site, plan)
    wanted = _digests(files, ["vllm", plan.wanted])
    if _earlier_copy(folder) == wanted:
        return False
    names = files.below("vllm") + files.below(plan.wanted)
    sizes = (
        len(content.data) if (content := files.edits.get(name)) else (site / name).stat().st_size for name in names
    )
    _require_room(folder, sum(sizes))
    if not check:
        _copy(files, names, folder, plan.wanted, json.dumps(wanted).encode())
    return True
