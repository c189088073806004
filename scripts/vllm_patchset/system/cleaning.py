"""Freeing the cache. Its folder may be shared, and names such as `runs/` are common, so each entry is recognised.

An entry is known by what the tool has always left with it, which holds for a cache from any earlier version too.
"""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vllm_patchset.system import cache
from vllm_patchset.system.locks import locked
from vllm_patchset.system.storage import discard, is_temporary, sweep

_SHA256, _SHORT = "[0-9a-f]{64}", "[0-9a-f]{16}"
_ENVIRONMENT = rf"\d[^-/]*-{_SHORT}"
_BUILD = rf"{_SHORT}-[^/]+-{_ENVIRONMENT}"
_LOCKED_ENTRY = re.compile(
    rf"builds/{_BUILD}|downloads/{_SHA256}/(?i:vllm)-[^/]+|environments/{_ENVIRONMENT}"
    rf"|sources/({_SHA256}|[0-9a-f]{{40}})|stock/({_SHA256}|{_BUILD})"
)
_DOWNLOAD_FOLDER = re.compile(f"downloads/{_SHA256}")
_RESULT = re.compile(rf"results/{_SHA256}\.json")
_BYTECODE = re.compile(r".+\.cpython-\d+.*\.pyc(\.\d+)?")  # Python writes under a numbered name first.
_KINDS = ("builds", "downloads", "environments", "results", "runs", "sources", "stock")


@dataclass
class Cleared:
    size: int = 0
    """The bytes removed."""
    kept: list[Path] = field(default_factory=list)
    """What lies among the tool's entries and is not one of them."""


def _is_entry(path: Path, name: str) -> bool:
    if _RESULT.fullmatch(name) and path.is_file():
        with path.open("rb") as stream:
            return re.match(f'\\["{_SHA256}", '.encode(), stream.read(80)) is not None
    if _LOCKED_ENTRY.fullmatch(name.removesuffix(".lock")):
        if name.endswith(".lock"):
            return path.is_file() and path.stat().st_size == 0
        return Path(f"{path}.lock").is_file() or (path / cache.SEAL).is_file()
    return is_temporary(path)


def _remove(path: Path, cleared: Cleared) -> None:
    if path.is_symlink() or not path.is_dir():
        cleared.size += path.lstat().st_size
        path.unlink()
    else:
        cleared.size += sum(file.lstat().st_size for file in path.rglob("*"))
        if is_temporary(path):  # `discard` sweeps first, and would then find it gone.
            shutil.rmtree(path, ignore_errors=True)
        else:
            discard(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _clear_entries(folder: Path, root: Path, cleared: Cleared) -> None:
    # An entry sorts before the lock file by which it is known, and temporary folders before both.
    for path in sorted(folder.iterdir()):
        name = path.relative_to(root).as_posix()
        if _DOWNLOAD_FOLDER.fullmatch(name) and path.is_dir():
            _clear_entries(path, root, cleared)
        elif _is_entry(path, name):
            _remove(path, cleared)
        else:
            cleared.kept.append(path)
    _remove_if_empty(folder)


def _clear_bytecode(top: Path, cleared: Cleared) -> None:
    for folder, inner, names in os.walk(top, topdown=False):
        for name in (*names, *(name for name in inner if Path(folder, name).is_symlink())):
            is_shared = Path(folder, name).is_symlink() and Path(folder, name).readlink().is_relative_to(top)
            # Under PYTHONPYCACHEPREFIX, Python makes no __pycache__ folder.
            if is_shared or (_BYTECODE.fullmatch(name) and Path(folder).name != "__pycache__"):
                _remove(Path(folder, name), cleared)
            else:
                cleared.kept.append(Path(folder, name))
        _remove_if_empty(Path(folder))


def clear_cache() -> Cleared:
    """Remove all that the tool has put in the cache, and nothing else, once no run is using it."""
    cache.let_go()
    root, cleared = cache.root(), Cleared()
    if root.exists():
        with locked(root):
            sweep(root)
            _clear_bytecode(cache.bytecode(), cleared)
            for folder in filter(Path.is_dir, (root / kind for kind in _KINDS)):
                _clear_entries(folder, root, cleared)
    return cleared
