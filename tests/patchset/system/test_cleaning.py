"""`clean` in a folder that the tool shares with others."""

import pytest

from vllm_patchset.runner.stock_results import StockResults
from vllm_patchset.system import cache
from vllm_patchset.system.cleaning import clear_cache

LONG, SHORT = "a1" * 32, "b2" * 8
BUILD = f"{SHORT}-cpu-0.11.0-{SHORT}"
OTHERS = [
    ".partial-upload/data",
    "builds/2024/log",
    "bytecode/mine/__pycache__/lost.cpython-311.pyc",
    "bytecode/notes.txt",
    f"downloads/{'c3' * 32}",
    f"downloads/{'c3' * 32}.lock",
    f"downloads/{LONG}/weights.tar.gz",
    "environments/prod/bin/python",
    f"results/{LONG}.json",
    "runs/my-experiment/weights.pt",
    f"sources/{'d4' * 20}/main.c",
    "stock/prices.csv",
]


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[1]")


@pytest.mark.parametrize("others", [OTHERS, []])
def test_only_and_all_the_tools_entries_go(tmp_path, monkeypatch, others):
    monkeypatch.setenv("VLLM_PATCHSET_CACHE", str(tmp_path))
    cache.entry(f"downloads/{LONG}/vllm-1.0.tar.gz", write, bool)
    for name in (f"environments/1.0rc1-{SHORT}", f"sources/{LONG}", f"sources/{LONG[:40]}", f"stock/{LONG}"):
        cache.sealed_folder(name, lambda folder: write(folder / "file"))
    for name in (f"builds/{BUILD}", f"stock/{BUILD}"):
        cache.entry(name, lambda folder: write(folder / "file"), bool)
    StockResults("setting").put("value", "key")
    for name in ("runs/.partial-killed/in-use/file", "bytecode/usr/lib/os.cpython-311.pyc", *others):
        write(tmp_path / name)

    cleared = clear_cache()
    files = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file())
    assert files == sorted(others)
    assert {path.name for path in tmp_path.iterdir()} == {name.partition("/")[0] for name in others}
    assert (tmp_path / "runs/my-experiment" in cleared.kept) == bool(others)
