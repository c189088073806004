"""Starting as on a new machine, where no earlier run has left a cache or a temporary file."""

import os
import site
import tempfile
from pathlib import Path


def state_in(folder: Path) -> dict[str, str]:
    """The variables that keep a process's caches and temporary files in `folder`, and hide the user's from it."""
    home = folder / "home"
    paths = {"HOME": home, "XDG_CACHE_HOME": home, "XDG_CONFIG_HOME": home, "HF_HOME": home / "hub"}
    paths |= {"TMPDIR": folder, "VLLM_CACHE_ROOT": folder / "cache"}
    # What `pip install --user` has put in the real home folder is still part of the interpreter.
    return {name: str(path) for name, path in paths.items()} | {"PYTHONUSERBASE": site.getuserbase()}


def start_afresh(parent: Path) -> None:
    """Give this process such a folder of its own."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "home").mkdir()
    os.environ.update(state_in(folder))
    os.chdir(folder)
    tempfile.tempdir = None
