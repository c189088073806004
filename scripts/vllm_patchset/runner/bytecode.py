"""Sharing bytecode with a run's own folders. Compiling them anew would be a third of a short run."""

import os
from pathlib import Path

from vllm_patchset.system import cache


def bytecode_of(folder: Path) -> Path:
    """Where runs keep it."""
    return cache.bytecode() / folder.relative_to(folder.anchor)


def link_bytecode(alias: Path, original: Path) -> None:
    """For a folder whose modules are the original's, with their dates."""
    for folder in (bytecode_of(original), bytecode_of(alias.parent)):
        folder.mkdir(parents=True, exist_ok=True)
    bytecode_of(alias).symlink_to(bytecode_of(original))


def _date_if_equal(module: Path, original: Path) -> bool:
    """Python takes bytecode for current by its source's size and date."""
    if is_equal := original.is_file() and original.read_bytes() == module.read_bytes():
        os.utime(module, ns=(date := original.stat().st_mtime_ns, date))
    return is_equal


def share_bytecode(stock: Path, patched: Path) -> None:
    """A folder with no change beneath it has one folder of bytecode for both builds. The others start with stock's."""
    modules = {file.relative_to(patched) for file in patched.rglob("*.py")}
    equal = {path for path in modules if _date_if_equal(patched / path, stock / path)}
    apart = {Path(), *(folder for path in modules - equal for folder in path.parents)}
    for folder in apart:
        bytecode_of(patched / folder).mkdir(parents=True, exist_ok=True)
        for compiled in bytecode_of(stock / folder).glob("*.pyc"):
            if folder / f"{compiled.name.partition('.')[0]}.py" in equal:
                bytecode_of(patched / folder / compiled.name).symlink_to(compiled)
    for folder in {each for own in {path.parent for path in equal} for each in (own, *own.parents)} - apart:
        if folder.parent in apart:
            link_bytecode(patched / folder, stock / folder)
