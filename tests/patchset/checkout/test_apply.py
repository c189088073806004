import pytest

from fake_vllm import MODEL, source_files
from workbench import FASTER, FASTER_DIFF, diff, git


def test_the_checkout_is_upstream_then_one_commit_per_patch(bench):
    bench.add("faster.patch", FASTER_DIFF)
    bench.add("new.patch", diff("vllm/new.py", None, b"X = 1\n"))
    assert bench.run("apply").path == bench.checkout
    assert bench.git("log", "--format=%s|%an").splitlines() == [
        "Change new.patch|A Maintainer",
        "Change faster.patch|A Maintainer",
        "vLLM 1.0|vllm-patchset",
    ]
    expected = source_files("1.0") | {"vllm/model.py": FASTER, "vllm/new.py": b"X = 1\n"}
    assert {path: (bench.checkout / path).read_bytes() for path in bench.git("ls-files").splitlines()} == expected
    assert bench.git("status", "--porcelain") == ""


def test_applying_again_follows_the_series_and_keeps_other_branches(bench):
    bench.add("faster.patch", FASTER_DIFF)
    bench.run("apply")
    bench.git("branch", "mine")
    (bench.folder / "series").write_text("# faster.patch\n")
    bench.run("apply")
    assert (bench.checkout / "vllm/model.py").read_bytes() == MODEL
    assert bench.git("log", "-1", "--format=%s", "mine") == "Change faster.patch"


def _edit(bench):
    (bench.checkout / "vllm/model.py").write_text("mine")


def _new_file(bench):
    (bench.checkout / "notes.txt").write_text("mine")


def _commit(bench):
    bench.commit("Mine", {"vllm/model.py": b"mine"})


def _commit_then_look_back(bench):
    _commit(bench)
    bench.git("checkout", "--detach", "HEAD~")


@pytest.mark.parametrize("work", [_edit, _new_file, _commit, _commit_then_look_back])
def test_work_in_the_checkout_needs_force(bench, work):
    bench.run("apply")
    work(bench)
    before = bench.git("status", "--porcelain"), bench.git("rev-parse", "main")
    assert "--force" in bench.run("apply", code=2).err
    assert "made from the series alone" in bench.run("build").err
    assert (bench.git("status", "--porcelain"), bench.git("rev-parse", "main")) == before
    bench.run("apply", "--force")
    assert (bench.git("status", "--porcelain"), bench.git("log", "--format=%s")) == ("", "vLLM 1.0")


@pytest.mark.parametrize("command", ["apply", "build", "release"])
def test_a_patch_that_does_not_apply_leaves_nothing(bench, command):
    bench.add("good.patch", diff("vllm/new.py", None, b"X = 1\n"))
    bench.add("stale.patch", FASTER_DIFF.replace(b"def area", b"def size"))
    error = bench.run(command, code=1).err
    assert "stale.patch:12: the patch does not apply" in error
    assert "vllm/model.py" in error
    assert [path.name for path in bench.root.iterdir()] == ["patches"]


@pytest.mark.parametrize(
    ("series", "message"),
    [("gone.patch\n", "does not exist"), ("a.patch\na.patch\n", "more than once"), ("../a.patch\n", "series:1")],
)
def test_a_broken_series_file(bench, series, message):
    bench.add("a.patch", FASTER_DIFF)
    (bench.folder / "series").write_text(series)
    assert message in bench.run("apply", code=2).err


def test_git_configuration_and_surroundings_have_no_effect(bench, tmp_path, monkeypatch):
    bench.add("faster.patch", FASTER_DIFF)
    bench.run("apply")
    expected = bench.git("rev-parse", "HEAD"), bench.run("build").path.read_bytes()

    hooks = tmp_path / "hooks"
    hooks.mkdir()
    (hooks / "post-checkout").write_text("#!/bin/sh\nexit 1\n")
    (hooks / "post-checkout").chmod(0o755)
    (tmp_path / ".gitconfig").write_text(
        f"[core]\nautocrlf = true\nhooksPath = {hooks}\n[diff]\nnoprefix = true\n[commit]\ngpgsign = true\n"
    )
    git(bench.root, "init")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_DIR", str(bench.root / ".git"))  # As in a hook.
    monkeypatch.setenv("GIT_INDEX_FILE", str(bench.root / ".git/index"))
    monkeypatch.setenv("VLLM_PATCHSET_CACHE", str(tmp_path / "another cache"))
    bench.checkout.rename(tmp_path / "first")
    bench.run("apply")
    assert (bench.git("rev-parse", "HEAD"), bench.run("build").path.read_bytes()) == expected
    assert git(bench.root, "ls-files") == ""
