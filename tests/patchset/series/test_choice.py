"""`--only`, `--without` and `Requires:`."""

import json
import zipfile

import pytest

from fake_vllm import MODEL
from vllm_patchset.series.budgets import load_budgets
from vllm_patchset.series.folder import read_names
from vllm_patchset.series.project import Project
from workbench import FASTER, FASTER_DIFF, HEADER, Workbench, diff

BASE, USER = diff("vllm/base.py", None, b"X = 1\n"), diff("vllm/base.py", b"X = 1\n", b"X = 2\n")


def requiring(name):
    return HEADER.replace("Upstream-Status", f"Requires: {name}\nUpstream-Status")


@pytest.fixture
def three(bench):
    bench.add("base.patch", BASE)
    bench.add("faster.patch", FASTER_DIFF)
    bench.add("user.patch", USER, requiring("base"))
    return bench


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        base = archive.read("vllm/base.py") if "vllm/base.py" in archive.namelist() else None
        return base, archive.read("vllm/model.py") != MODEL


def test_each_choice_gives_its_own_wheel_and_version(three):
    choices = {
        (): (b"X = 2\n", True),
        ("--only", "user"): (b"X = 2\n", False),
        ("--only", "base.patch", "--only", "fast*"): (b"X = 1\n", True),
        ("--without", "user", "--without", "base"): (None, True),
        ("--only", "*e*", "--without", "*ser", "--without", "faster"): (b"X = 1\n", False),
    }
    wheels = {words: three.run("build", *words).path for words in choices}
    assert {words: contents(wheel) for words, wheel in wheels.items()} == choices
    assert len({wheel.name for wheel in wheels.values()}) == len(choices)
    assert wheels["--only", "user"].name.split("-")[1] in three.run("overlay", "--without", "faster").path.name
    three.run("verify", wheels["--only", "user"], code=1)
    three.run("verify", wheels["--only", "user"], "--only", "user")


def test_a_choice_that_cannot_be_met_names_the_patches(three):
    assert "user.patch requires base.patch" in three.run("build", "--without", "base", code=2).err
    assert "--without user" in three.run("build", "--only", "user", "--without", "b*", code=2).err
    assert "Did you mean faster?" in three.run("build", "--only", "fastre", code=2).err


@pytest.mark.parametrize("series", ["user.patch\n", "user.patch\nbase.patch\n"])
def test_a_prerequisite_that_is_not_before_its_user_stops_lint_and_build(three, series):
    (three.folder / "series").write_text(series)
    assert "requires base.patch" in three.run("lint", code=1).out
    assert "requires base.patch" in three.run("build", code=2).err


def test_a_prerequisite_that_is_not_declared_is_found(bench):
    bench.add("base.patch", BASE)
    bench.add("user.patch", USER)
    assert "Add `Requires: base`" in bench.run("lint").out
    assert "user.patch needs base.patch. Keep that" in bench.run("build", "--only", "user", code=1).err
    (bench.folder / "series").write_text("user.patch\n")
    for said in (bench.run("apply", code=1).err, bench.run("lint", code=1).out):
        assert "user.patch needs base.patch. List that" in said


def test_a_patch_that_is_in_the_way_is_named(bench):
    bench.add("faster.patch", FASTER_DIFF)
    bench.add("rival.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"radius * radius", b"pow(radius, 2)")))
    assert "Nothing was changed. faster.patch is in the way of rival.patch" in bench.run("build", code=1).err


def test_init_takes_one_pin_and_a_choice_and_update_keeps_to_it(three, index, tmp_path, monkeypatch):
    index.release("2.0")
    three.run("rebase", "--onto", "2.0")
    monkeypatch.setattr(Project, "bundled", classmethod(lambda cls: cls(three.root, read_only=True)))
    mine = Workbench(tmp_path / "mine")
    mine.run("init", "--empty", "1.0", "--only", "user", code=2)
    mine.run("init", "--pin", "1.0", "--only", "user")
    assert (Project(mine.root).versions(), read_names(mine.folder)) == (["1.0"], ["base.patch", "user.patch"])
    assert "not in `series`" not in mine.run("lint").out
    assert mine.run("update", "--check").out == "Up to date.\n"
    mine.run("update", "--add", "faster")
    assert read_names(mine.folder) == read_names(three.folder)


def test_any_choice_releases_with_the_budgets_as_they_are(locked):
    locked.run("syncs", "--write-budgets")
    checkout = locked.run("apply").path
    out = locked.run("release", "--without", "video").out
    (report,) = (json.loads(each.read_text()) for each in locked.root.glob("dist/report-*.json"))
    assert report["model_tests"]["proven"] == ["image.patch"]
    assert "without video.patch" in " ".join(out.split())
    assert b"tolist" not in (checkout / "vllm/model.py").read_bytes()  # An export would otherwise drop the patch.

    (locked.folder / "series").write_text("image.patch\n")
    (locked.folder / "video.patch").unlink()
    locked.run("test")
    budgets = locked.folder / "budgets.toml"
    budgets.write_text(budgets.read_text().replace('"video.patch",', ""))
    said = locked.run("test", code=1).err
    assert ("stock's sync" in said, "new sync" in said) == (True, False)


def test_after_a_rebase_the_budgets_rest_on_no_patch_that_upstream_has(three, index):
    names = ["base.patch", "faster.patch", "user.patch"]
    (three.folder / "budgets.toml").write_text(f"scenarios = []\npatches = {json.dumps(names)}\n")
    index.release("2.0", {"vllm/model.py": FASTER})
    three.run("rebase", "--onto", "2.0", "--without", "user")
    assert load_budgets(three.root / "patches/2.0").patches == ("base.patch", "user.patch")


def test_a_guard_that_needs_a_patch_runs_with_it_and_is_named_without(locked):
    (locked.root / "tests/models/test_guard.py").write_text(
        'import pytest\n@pytest.mark.needs_patch("video")\ndef test_it(): assert False\n'
    )
    assert "test_it does not pass" in locked.run("test", "tests/models", code=1).err
    assert "those that need video.patch did not run" in locked.run("test", "tests/models", "--without", "video").out
