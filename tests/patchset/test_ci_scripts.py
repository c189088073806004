"""The workflows are linted, and their scripts run against a local remote and a recording `gh`."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from workbench import git

ROOT = Path(__file__).parents[2]
TITLE = "Nightly: the series needs a maintainer"
GH = """#!/usr/bin/env bash
echo "$*" >> "$GH_LOG"
case "$1 $2" in
    "issue list") echo "$OPEN_ISSUES" ;;
    "pr list") echo "$OPEN_REQUEST" ;;
    "release create") cp "${@:9}" "$(dirname "$GH_LOG")" ;;
esac
"""


def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github/workflows").iterdir())
    done = subprocess.run(["actionlint", *workflows], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def clone(tmp_path):
    git(tmp_path, "init", "--bare", "origin")
    git(tmp_path, "clone", "origin", "clone")
    git(tmp_path / "clone", "commit", "--allow-empty", "--message", "Start")
    return tmp_path / "clone"


@pytest.fixture
def script(tmp_path, clone):
    """Runs a script of ci/, and returns the gh commands that changed something."""
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)

    def run(name, *args, code=0, issues=(), request=""):
        (tmp_path / "log").write_text("")
        variables = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | {
            "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
            "GH_LOG": str(tmp_path / "log"),
            "OPEN_ISSUES": json.dumps([{"number": number, "title": title} for number, title in issues]),
            "OPEN_REQUEST": request,
        }
        done = subprocess.run([ROOT / "ci" / name, *args], cwd=clone, env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        calls = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
        return [" ".join(call[:3]) for call in calls if call[1] != "list"]

    return run


def reports(tmp_path, status):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/report.json").write_text(json.dumps({"status": status}))
    (tmp_path / "reports/report.md").write_text("$(touch injected) `touch injected`\n")
    return tmp_path / "reports"


def nightly_commit(clone, path):
    git(clone, "switch", "--create", "nightly/rebase")
    (clone / path).parent.mkdir()
    (clone / path).write_text("new\n")
    git(clone, "add", ".")
    git(clone, "commit", "--message", "Track vLLM 2.0")
    git(clone, "switch", "-")


def test_a_red_night_opens_one_issue_and_then_updates_it(script, tmp_path, clone):
    folder = reports(tmp_path, "red")
    assert script("publish-nightly", folder, issues=[(3, "Other")]) == ["label create nightly", "issue create --title"]
    assert script("publish-nightly", folder, issues=[(7, TITLE)]) == ["issue edit 7"]
    assert script("publish-nightly", tmp_path / "no-report", issues=[(7, TITLE)]) == ["issue edit 7"]
    assert not (clone / "injected").exists()


def test_a_quiet_night_does_nothing(script, tmp_path):
    folder = reports(tmp_path, "up-to-date")
    script("pack-nightly", folder)
    assert script("publish-nightly", folder) == []


def test_a_green_night_opens_one_pull_request_and_closes_the_issue(script, tmp_path, clone):
    folder = reports(tmp_path, "green")
    nightly_commit(clone, "patches/pins.toml")
    script("pack-nightly", folder)
    assert script("publish-nightly", folder, issues=[(7, TITLE)]) == ["pr create --head", "issue close 7"]
    assert script("publish-nightly", folder, request="9") == ["pr edit 9"]
    assert git(tmp_path / "origin", "rev-parse", "nightly/rebase") == git(clone, "rev-parse", "nightly/rebase")


def test_a_commit_that_touches_anything_else_is_not_pushed(script, tmp_path, clone):
    folder = reports(tmp_path, "green")
    nightly_commit(clone, "ci/nightly")
    script("pack-nightly", folder)
    assert script("publish-nightly", folder, code=1) == []
    assert git(tmp_path / "origin", "branch") == ""


def test_a_release_has_every_pins_files_with_their_checksums(script, tmp_path):
    assert script("publish-release", "v1", tmp_path / "wheels", code=1) == []
    kinds = ("report-{}.json", "requirements-{}.txt", "vllm-{}.overlay.pyz", "vllm-{}.whl")
    files = {kind.format(pin): tmp_path / "wheels" / pin for kind in kinds for pin in ("1", "2")}
    for name, folder in files.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    assert script("publish-release", "v1", tmp_path / "wheels") == ["release create v1"]
    sums = (tmp_path / "SHA256SUMS").read_text().splitlines()
    assert sorted(sums) == sorted(f"{hashlib.sha256(name.encode()).hexdigest()}  {name}" for name in files)


def test_the_workflows_get_every_pin(tmp_path):
    def list_pins():
        return subprocess.run([ROOT / "ci/list-pins"], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "patches/notes").mkdir(parents=True)
    assert list_pins().returncode == 1
    for version in ("0.11.0", "0.9.2", "0.36.0.post1"):
        (tmp_path / "patches" / version).mkdir()
        (tmp_path / "patches" / version / "pin.toml").touch()
    assert json.loads(list_pins().stdout) == ["0.9.2", "0.11.0", "0.36.0.post1"]
