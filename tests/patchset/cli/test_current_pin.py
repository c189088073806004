"""Inside `.work/VERSION`, commands act on that pin."""

from vllm_patchset.series.project import CURRENT, Project
from workbench import Workbench, git


def test_a_command_in_a_checkout_acts_on_its_pin(bench, index, monkeypatch):
    index.release("2.0")
    bench.run("pin", "2.0")
    bench.run("apply", "--pin=1.0")
    bench.commit("Mine", {"vllm/mine.py": b"X = 1\n"})
    monkeypatch.chdir(bench.checkout / "vllm")
    bench.run("export")
    assert (bench.folder / "series").read_text() == "mine.patch\n"
    assert bench.run("build").path.name.startswith("vllm-1.0+")
    assert bench.run("apply", "--pin=default").path == Workbench(bench.root, "2.0").checkout

    git(bench.root, "init", ".work/onto-3.0")
    monkeypatch.chdir(bench.root / ".work/onto-3.0")
    assert "belongs to no pin" in bench.run("export", code=2).err


def test_the_checkouts_may_lie_behind_a_link(bench, tmp_path, monkeypatch):
    (tmp_path / "big disk").mkdir()
    (bench.root / ".work").symlink_to(tmp_path / "big disk")
    (bench.root / "patches/pins.toml").write_text('default = "7.0"\n')
    monkeypatch.chdir(bench.run("apply", "--pin=1.0").path)
    monkeypatch.setenv("PWD", str(bench.checkout))
    assert Project.find(None).pin(CURRENT).folder == bench.folder


def test_a_checkout_of_the_bundled_series_counts_too(tmp_path, monkeypatch):
    tracking = Project.bundled().roles()["tracking"]
    git(tmp_path, "init", f".work/{tracking}")
    monkeypatch.chdir(tmp_path / ".work" / tracking)
    project = Project.find(None)
    assert (project.pin(CURRENT).version, project.home) == (tracking, tmp_path)
