"""`init --empty`, and the README of a new repository."""

import re
from dataclasses import replace

from vllm_patchset.cli.base import cli
from vllm_patchset.series import starter
from vllm_patchset.series.project import Project
from workbench import FASTER_DIFF, Workbench


def test_an_empty_start_takes_a_patch_and_stays_the_default(tmp_path, index):
    mine = Workbench(tmp_path / "mine")
    assert "has no vLLM 9.9" in mine.run("init", "--empty", "9.9", code=2).err
    assert not mine.root.exists()
    for _ in range(2):
        assert "vllm-patchset lock" in mine.run("init", "--empty", "1.0").err
    assert list(mine.snapshot()) == ["1.0/pin.toml", "1.0/series", "origin.json.xz", "pins.toml"]
    assert not (mine.root / "tests").exists()
    assert all((mine.root / name).exists() for name in (".git", ".github/workflows", "scripts/apply-and-build"))

    mine.add("faster.patch", FASTER_DIFF)
    mine.run("lint")
    assert "patches/1.0/series" in mine.run("init", "--empty", "1.0", code=2).err
    index.release("2.0")
    assert "already has a pin of vLLM 1.0" in mine.run("init", "--empty", "2.0", code=2).err
    mine.run("pin", "2.0")
    assert mine.run("build").path.name.startswith("vllm-1.0+")


def test_an_empty_start_on_a_bundled_release_comes_locked(tmp_path):
    known = Project.bundled().pin()
    starter.init(tmp_path, Project.bundled(), replace(known, revision=1))
    folder = Project(tmp_path).pin().folder
    assert sorted(path.name for path in folder.iterdir()) == ["pin.toml", "requirements.txt", "series"]
    assert (folder / "requirements.txt").read_bytes() == (known.folder / "requirements.txt").read_bytes()


def test_the_readme_names_real_commands_and_paths_and_replaces_none(tmp_path):
    starter.init(tmp_path, Project.bundled())
    text = (tmp_path / "README.md").read_text()
    commands = re.findall(r"(?:`|\$\()vllm-patchset (\w+)(?: (--[\w-]+))?", text)
    paths = re.findall(r"(?m)(?:`|^)((?:scripts|patches|tests|ci|\.github)/[\w./-]*)", text)
    assert min(len(commands), len(paths)) > 5
    for name, flag in commands:
        assert flag in {"", *(each for parameter in cli.get_command(None, name).params for each in parameter.opts)}
    assert [path for path in paths if not (tmp_path / path.removesuffix("VERSION/")).exists()] == []
    (tmp_path / "README.md").write_text("Mine")
    starter.init(tmp_path, Project.bundled())
    assert (tmp_path / "README.md").read_text() == "Mine"
