"""The user's cache: entries keyed by content, locked, moved into place only when whole, and checked on each use."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import platformdirs

from vllm_patchset.system.files import sha256_of
from vllm_patchset.system.locks import locked
from vllm_patchset.system.progress import note
from vllm_patchset.system.storage import staged, temporary_folder

SEAL = ".seal.json"

_holds: dict[Path, ExitStack] = {}


def root() -> Path:
    chosen = os.environ.get("VLLM_PATCHSET_CACHE")
    return (Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("vllm-patchset")).resolve()


def bytecode() -> Path:
    """Python's `pycache_prefix` for all that runs in a pin's environment. Imports dominate the time otherwise."""
    return root() / "bytecode"


def path(name: str) -> Path:
    """A place in the cache. `cleaning` must know the form of its name.

    `clean` waits from now until `let_go` or the end of the process.
    """
    if (folder := root()) not in _holds:
        folder.mkdir(parents=True, exist_ok=True)
        _holds[folder] = ExitStack()
        _holds[folder].enter_context(locked(folder, shared=True))
    return folder / name


def let_go() -> None:
    while _holds:
        _holds.popitem()[1].close()


def scratch() -> AbstractContextManager[Path]:
    """A folder for one run. It is in the cache because a wheel and its installation outgrow many a /tmp."""
    return temporary_folder(path("runs"))


def entry(name: str, make: Callable[[Path], None], intact: Callable[[Path], bool]) -> Path:
    """The entry `name`, which `make(path)` creates unless an intact one is there."""
    target = path(name)
    if target.exists() and intact(target):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(Path(f"{target}.lock")):
        if target.exists():
            if intact(target):
                return target
            note(f"{target} is damaged; making it again")
        with staged(target) as partial:
            make(partial)
    return target


def size_and_age(file: str) -> str:
    """A fingerprint for folders that are too large to hash on each use."""
    status = os.stat(file)  # noqa: PTH116
    return f"{status.st_size} {status.st_mtime:.0f}"


def _digest(file: str) -> str:
    return sha256_of(Path(file))


def sealed_folder(name: str, make: Callable[[Path], None], fingerprint: Callable[[str], str] = _digest) -> Path:
    """An entry that is intact while every file that `make` wrote is as it was.

    An environment has so many files that making a `Path` of each would take most of the time.
    """

    def make_and_seal(folder: Path) -> None:
        make(folder)
        files = (str(file).removeprefix(f"{folder}/") for file in folder.rglob("*") if file.is_file())
        (folder / SEAL).write_text(json.dumps({file: fingerprint(f"{folder}/{file}") for file in files}))

    def intact(folder: Path) -> bool:
        try:
            seal = json.loads((folder / SEAL).read_bytes())
            return all(fingerprint(f"{folder}/{file}") == expected for file, expected in seal.items())
        except (OSError, ValueError, AttributeError):
            return False

    return entry(name, make_and_seal, intact)
