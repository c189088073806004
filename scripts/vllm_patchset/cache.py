"""The user's cache: entries keyed by content, locked, and moved into place only when whole."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from vllm_patchset.files import staged
from vllm_patchset.progress import note


def root() -> Path:
    chosen = os.environ.get("VLLM_PATCHSET_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("vllm-patchset")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for one run. It is in the cache because a wheel and its installation outgrow many a /tmp."""
    (root() / "runs").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root() / "runs") as folder:
        yield Path(folder)


def entry(name: str, make: Callable[[Path], None], intact: Callable[[Path], bool] = Path.exists) -> Path:
    """The entry `name`, which `make(path)` creates unless an intact one is there."""
    target = root() / name
    if target.exists() and intact(target):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{target}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        note(f"Waiting for another run to finish {target}")
        lock.acquire()
    try:
        if target.exists():
            if intact(target):
                return target
            note(f"{target} is damaged; making it again")
            if target.is_dir():
                shutil.rmtree(target)
        with staged(target) as partial:
            make(partial)
    finally:
        lock.release()
    return target
