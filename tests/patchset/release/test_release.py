import json

import pytest

from fake_vllm import MODEL
from workbench import FASTER_DIFF, diff


def test_release_delivers_the_wheel_and_reports(locked, tmp_path):
    (tmp_path / "bare.diff").write_bytes(FASTER_DIFF)
    locked.run("import", tmp_path / "bare.diff")
    result = locked.run("release", "--out", tmp_path / "out")
    assert list((tmp_path / "out").rglob("*.whl")) == [result.path]
    for line in (
        "2 fail on stock and pass patched",
        "bare.patch has no proof",
        "2 that no test runs",
        "py:6: size = x.shape",
    ):
        assert line in result.out
    assert result.out.splitlines()[-3].split() == ["only", "2", "0"]


def test_syncs_json(locked):
    data = json.loads(locked.run("syncs", "--json").out)
    assert (data["pin"], data["device"], data["torch"]) == ("1.0", "simulated", "none")
    (scenario,) = data["scenarios"]
    assert (scenario["name"], scenario["stock"]["syncs"], scenario["patched"]["syncs"]) == ("only", 2, 0)
    assert scenario["stock"]["sites"][0] == {
        "file": "vllm/model.py", "line": 6, "function": "process_image", "op": "item", "count": 1, "excused": None
    }  # fmt: skip


@pytest.mark.parametrize(
    ("old", "new", "proof", "message"),
    [
        (b"    squared =", b"    0 and radius.item()\n    squared =", None, "a new sync at vllm/model.py:21 in area"),
        (b"radius * radius", b"radius", None, "test_area does not pass on the patched wheel"),
        (b"LIMIT = 1", b"LIMIT = 2", None, "tests/test_limit.py::test_limit"),
        (b"radius * radius", b"radius**2", "test_area", "passes on stock vLLM"),
        (b"radius * radius", b"radius**2", "test_absent", "names no test"),
        (b"LIMIT = 1", b"LIMIT = 1 / 0", None, "ZeroDivisionError"),
    ],
)
def test_each_gate_keeps_the_wheel_back(locked, old, new, proof, message):
    locked.add("bad.patch", diff("vllm/model.py", MODEL, MODEL.replace(old, new)), proof=proof)
    assert message in locked.run("release", code=1).err
    assert not (locked.root / "dist").exists()


def test_a_dropped_patch_breaks_the_budget(locked):
    (locked.folder / "budgets.toml").write_text('scenarios = ["only"]\npatches = ["video.patch"]\n')
    (locked.folder / "series").write_text("image.patch\n")
    assert "in process_video" in locked.run("test", code=1).err


def test_without_a_lock_it_says_how_to_make_one(proven):
    assert "vllm-patchset lock --pin 1.0" in proven.run("release", code=2).err
