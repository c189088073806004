"""`init`, and the tool as another user, in odd folders and on a terminal. tests/release installs it for real."""

import os
import pty
import shlex
import subprocess
import sys

import click
import pytest

from vllm_patchset.cli.base import cli
from vllm_patchset.series.project import Project
from workbench import Workbench, git


def test_init_starts_a_repository_and_overwrites_nothing(tmp_path, index):
    mine = Workbench(tmp_path / "my pätches")
    mine.root.mkdir()
    (mine.root / ".gitignore").write_text("secrets")
    mine.run("init")
    assert mine.run("list").out == Workbench(Project.bundled().root).run("list").out
    assert git(mine.root, "check-ignore", "secrets", ".work/x", "dist/x").split() == ["secrets", ".work/x", "dist/x"]
    assert all(os.access(mine.root / name, os.X_OK) for name in (".ci/run", "ci/nightly", "scripts/apply-and-build"))
    assert {path.name[0] for path in (mine.root / "tests/models").iterdir()} == {"v"}  # The proofs, and no harness.
    subprocess.run(["actionlint"], cwd=mine.root, check=True)

    (mine.root / "ci/nightly").unlink()
    mine.run("init")
    assert (mine.root / "ci/nightly").exists()
    (mine.root / "patches/pins.toml").write_text("# Mine.\n")
    assert "patches/pins.toml" in mine.run("init", code=2).err
    assert (mine.root / "patches/pins.toml").read_text() == "# Mine.\n"


@pytest.mark.own_environment
def test_a_release_without_root_through_a_symlink_in_any_locale(locked, tmp_path):
    (tmp_path / "shört cut").symlink_to(locked.root)
    variables = os.environ | {"VLLM_PATCHSET_CACHE": str(tmp_path / "my caché"), "LC_ALL": "C", "PYTHONUTF8": "0"}
    # Root becomes an ordinary user who owns the same files, and so loses the right to ignore their modes.
    ordinary = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)

    def run(*words):
        command = [*ordinary, *locked.program, *words]
        return subprocess.run(command, cwd=tmp_path / "shört cut", env=variables, capture_output=True, text=True)

    done = run("release")
    assert done.returncode == 0, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert run("verify", done.stdout.splitlines()[-1]).returncode == 0
    (tmp_path / "closed").mkdir(0o555)
    refused = run("build", "--out", tmp_path / "closed")
    assert (refused.returncode, "Permission denied" in refused.stderr) == (3, True)
    assert run("clean", "--checkouts").returncode == 0
    assert list((tmp_path / "my caché").iterdir()) == []


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_plain_text_with_no_color(bench, monkeypatch, no_color):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    ours, theirs = pty.openpty()
    assert bench.spawn("build", stderr=theirs).wait() == 0
    shown = os.read(ours, 1 << 16)
    assert b"Downloading" in shown
    assert (b"\x1b" in shown) == (not no_color)


def commands(group, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield (*words, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


@pytest.mark.parametrize(("words", "command"), list(commands(cli)), ids=lambda value: "")
def test_help_has_examples_with_real_options(bench, words, command):
    examples = bench.run(*words, "--help").out.partition("Examples:\n")[2].splitlines()
    assert examples
    leaves = [command, *(inner for _, inner in commands(command))] if isinstance(command, click.Group) else [command]
    known = {flag for leaf in leaves for parameter in leaf.params for flag in parameter.opts}
    for example in map(shlex.split, examples):
        assert set(words) <= set(example)
        assert {word for word in example if word.startswith("-") and " " not in word} <= {*known, "-"}


def test_the_pytest_plugin_is_harmless_without_torch(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import importlib.util\n"
        "def test_plain(request):\n"
        "    assert request.config.pluginmanager.has_plugin('synccount.pytest_plugin')\n"
        "    assert importlib.util.find_spec('torch') is None\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-Werror"], cwd=tmp_path, check=True)
    done = subprocess.run([sys.executable, "-m", "synccount", "calibrate"], capture_output=True, text=True)
    assert (done.returncode, "has no torch" in done.stderr) == (3, True)
