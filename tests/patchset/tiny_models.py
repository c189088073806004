"""Giving a project the model tests in fakes/, so that `release` and the nightly run end to end in seconds."""

import functools
import importlib.metadata
import os
import shutil
from pathlib import Path

from fake_vllm import wheel
from modelcheck.wire.definitions import BUNDLED
from vllm_patchset.runner.bytecode import link_bytecode


@functools.cache
def _repacked(name, shared):
    """A wheel that points to a copy of a package that is installed here. At one path, Python compiles it only once."""
    installed = importlib.metadata.distribution(name)
    for path in (path for path in installed.files if path.suffix == ".py" and ".." not in path.parts):
        (shared / name / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path.locate(), shared / name / path)
    files = {f"{name}.pth": os.fsencode(shared / name)}
    return f"{name}-{installed.version}-py3-none-any.whl", wheel(name, installed.version, files)


def equip(bench):
    """The project gets the tiny family, its adapter and its tests, and the tool a `modelcheck` with the stand-ins."""
    fakes, harness = Path(__file__).with_name("fakes"), bench.root.with_name("tool") / "modelcheck"
    shutil.copytree(fakes, bench.root / "tests/models", ignore=shutil.ignore_patterns("modelcheck"))
    bench.harness = shutil.copytree(fakes / "modelcheck", harness, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in (".", "jobs", "plugins"):
        faked = {path.stem for path in (harness / folder).iterdir()}
        for path in (BUNDLED / folder).iterdir():
            if path.stem not in {*faked, "__pycache__"}:
                (harness / folder / path.name).symlink_to(path)
                if path.is_dir():
                    link_bytecode(harness / folder / path.name, path)


def add_test_tools(index, shared):
    needed = ["pluggy", "iniconfig", "packaging", "pygments"]
    for name in ("pytest", *needed):
        index.add(*_repacked(name, shared))
    index.add("helper-1.0-py3-none-any.whl", wheel("helper", "1.0", {}, needed))
