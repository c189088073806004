"""The builds share the bytecode of equal modules, and never run each other's where they differ."""

import os
import subprocess
import sys

import pytest

from vllm_patchset.runner.bytecode import bytecode_of, share_bytecode
from vllm_patchset.system import cache
from vllm_patchset.system.cleaning import clear_cache

MODULES = ("vllm.beside", "vllm.deep.changed", "vllm.deep.same.inner", "vllm.same.nested.inner")


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """The changed module has one size and one date in both, which is all that Python looks at."""
    monkeypatch.setenv("VLLM_PATCHSET_CACHE", str(tmp_path / "cache"))
    for value, build in enumerate(("stock", "patched")):
        for module in MODULES:
            (file := tmp_path / build / f"{module.replace('.', '/')}.py").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"print({value if 'changed' in module else 0})")
            os.utime(file, (1e9, 1e9 if "changed" in module else 1e9 + 100 * value))
    (tmp_path / "patched/vllm/deep/added.py").touch()
    return tmp_path / "stock", tmp_path / "patched"


def imported(build):
    """What the modules print, and those of them that were compiled."""
    command = [sys.executable, "-v", "-S", "-c", f"import {', '.join(MODULES)}"]
    variables = {"PYTHONPYCACHEPREFIX": str(cache.bytecode())}
    done = subprocess.run(command, cwd=build, env=variables, capture_output=True, text=True, check=True)
    compiled = {name for name in MODULES if f"code object from {build}/{name.replace('.', '/')}.py" in done.stderr}
    return "".join(done.stdout.split()), compiled


def test_the_patched_build_compiles_only_what_differs(builds):
    stock, patched = builds
    assert imported(stock) == ("0000", set(MODULES))
    share_bytecode(stock, patched)
    assert imported(patched) == ("0100", {"vllm.deep.changed"})
    assert imported(stock) == ("0000", set())


def test_stock_gains_from_the_patched_build_in_folders_with_no_change(builds):
    stock, patched = builds
    share_bytecode(stock, patched)
    assert imported(patched) == ("0100", set(MODULES))
    assert imported(stock) == ("0000", {"vllm.beside", "vllm.deep.changed"})


def test_clean_removes_the_links_of_a_killed_run_and_no_others(builds):
    stock, patched = builds
    imported(stock)
    share_bytecode(stock, patched)
    (foreign := bytecode_of(patched) / "mine").symlink_to(stock)
    assert clear_cache().kept == [foreign]
    assert [path for path in cache.root().rglob("*") if path.is_symlink() or path.is_file()] == [foreign]
