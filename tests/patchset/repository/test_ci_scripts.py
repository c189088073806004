"""The workflows are linted, and their scripts run against a local remote and a recording `gh`."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from workbench import FASTER_DIFF, git

ROOT = Path(__file__).parents[3]
TITLE = "Nightly: the series needs a maintainer"
GH = """#!/usr/bin/env bash
echo "$*" >> "$GH_LOG"
case "$1 $2" in
    "issue list") [[ -z $ISSUES_ERROR ]] || { echo "$ISSUES_ERROR" >&2; exit 1; }; echo "$OPEN_ISSUES" ;;
    "pr list") [[ $6 != nightly/rebase ]] || echo "$OPEN_REQUEST"; eval "$MEANWHILE" >&2 ;;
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

    def run(name, *args, code=0, issues=(), request="", issues_error="", meanwhile="", cwd=clone):
        (tmp_path / "log").write_text("")
        variables = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | {
            "PATH": f"{tmp_path}{os.pathsep}{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "GH_LOG": str(tmp_path / "log"),
            "OPEN_ISSUES": json.dumps([{"number": number, "title": title} for number, title in issues]),
            "OPEN_REQUEST": request,
            "ISSUES_ERROR": issues_error,
            "MEANWHILE": meanwhile,
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        }
        done = subprocess.run([ROOT / "ci" / name, *args], cwd=cwd, env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        calls = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
        return [" ".join(call[:3]) for call in calls if call[1] != "list"]

    return run


def reports(tmp_path, status):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/report.json").write_text(json.dumps({"status": status}))
    (tmp_path / "reports/report.md").write_text("$(touch injected) `touch injected`\n")
    return tmp_path / "reports"


def nightly_commit(clone, path, version="2.0"):
    git(clone, "switch", "--force-create", "nightly/rebase")
    (clone / path).parent.mkdir()
    (clone / path).write_text("new\n")
    git(clone, "add", ".")
    git(clone, "commit", "--message", f"Track vLLM {version}")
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


@pytest.fixture
def night(script, tmp_path, clone):
    """A green night. The first has run, and the clone `mine` has its branch open."""
    folder = reports(tmp_path, "green")

    def run(version, **options):
        nightly_commit(clone, "patches/pins.toml", version)
        script("pack-nightly", folder)
        return script("publish-nightly", folder, **options)

    run("2.0")
    git(tmp_path, "clone", "--branch=nightly/rebase", "origin", "mine")
    return run


def subjects(tmp_path, branch):
    return git(tmp_path / "origin", "log", "--format=%s", branch).splitlines()[:-1]


def test_a_persons_commits_stay_on_the_branch(night, tmp_path):
    assert night("2.1", request="9") == ["pr edit 9"]
    git(tmp_path / "mine", "pull", "--rebase")
    git(tmp_path / "mine", "commit", "--allow-empty", "--message", "Mine")
    git(tmp_path / "mine", "push")
    assert night("2.1", request="9") == []
    assert "pull request #9, so it is left as it is" in (tmp_path / "summary").read_text()
    assert night("3.0", request="9") == night("4.0") == ["pr create --head"]
    assert subjects(tmp_path, "nightly/rebase") == ["Mine", "Track vLLM 2.1"]
    assert subjects(tmp_path, "nightly/rebase-2") == ["Track vLLM 4.0"]


def test_an_amended_commit_is_a_persons_even_if_pushed_at_the_last_moment(night, tmp_path):
    git(tmp_path / "mine", "-c", "user.name=Another", "commit", "--amend", "--message", "Mine")
    assert night("3.0", meanwhile=f"git -C {shlex.quote(str(tmp_path / 'mine'))} push --force", code=1) == []
    night("3.0")
    assert (subjects(tmp_path, "nightly/rebase"), subjects(tmp_path, "nightly/rebase-2")) == (
        ["Mine"],
        ["Track vLLM 3.0"],
    )


def test_without_issues_the_summary_has_the_report(night, script, tmp_path):
    off = "the 'someone/fork' repository has disabled issues"
    assert night("3.0", issues_error=off) == ["pr create --head"]
    assert night("4.0", issues_error="HTTP 502", code=1) == ["pr create --head"]
    (tmp_path / "reports/report.json").write_text('{"status": "red"}')
    (tmp_path / "reports/report.md").write_text("fix.patch conflicts\n")
    assert script("publish-nightly", tmp_path / "reports", issues_error=off) == []
    assert (tmp_path / "summary").read_text().endswith("fix.patch conflicts\n")
    script("publish-nightly", tmp_path / "reports", issues_error="HTTP 502", code=1)


def test_only_the_branch_that_the_report_names_is_packed(script, tmp_path, clone):
    folder = reports(tmp_path, "green")
    nightly_commit(clone, "patches/pins.toml")
    git(clone, "branch", "--move", "nightly/rebase", "nightly/rebase-2")
    nightly_commit(clone, "patches/pins.toml", "1.5")
    for branch, calls in (("nightly/rebase-2", ["pr create --head"]), (None, [])):
        (folder / "report.json").write_text(json.dumps({"status": "green", "branch": branch}))
        script("pack-nightly", folder)
        assert script("publish-nightly", folder) == calls
    assert subjects(tmp_path, "nightly/rebase") == ["Track vLLM 2.0"]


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
    (folder / "untested").mkdir()
    for name in ("vllm-3.whl", "vllm-3.overlay.pyz"):
        (folder / "untested" / name).touch()
    assert script("publish-release", "v1", tmp_path / "wheels") == ["release create v1"]
    sums = (tmp_path / "SHA256SUMS").read_text().splitlines()
    assert sorted(sums) == sorted(f"{hashlib.sha256(name.encode()).hexdigest()}  {name}" for name in files)


def test_a_released_wheel_is_built_again_and_not_stored(script, locked, tmp_path):
    options = ("--plain-version", "--without=video")  # The report must bring these to the second build.
    wheel, packed = locked.run("release", *options).path, tmp_path / "packed"
    script("pack-release", wheel.parent, packed)
    assert {path.name for path in wheel.parent.iterdir()} - {path.name for path in packed.iterdir()} == {wheel.name}
    script("rebuild-wheels", packed, cwd=locked.root)
    assert (packed / wheel.name).read_bytes() == wheel.read_bytes()

    (packed / wheel.name).unlink()
    locked.add("untested.patch", FASTER_DIFF)
    script("rebuild-wheels", packed, cwd=locked.root, code=1)
    assert list(packed.glob("*.whl")) == []

    next(wheel.parent.glob("*.overlay.pyz")).unlink()  # As after a build from source.
    script("pack-release", wheel.parent, packed)
    script("rebuild-wheels", packed, cwd=locked.root)
    assert (packed / wheel.name).read_bytes() == wheel.read_bytes()


def test_the_workflows_get_every_pin(tmp_path):
    def list_pins():
        return subprocess.run([ROOT / "ci/list-pins"], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "patches/notes").mkdir(parents=True)
    assert list_pins().returncode == 1
    for version in ("0.11.0", "0.9.2", "0.36.0.post1"):
        (tmp_path / "patches" / version).mkdir()
        (tmp_path / "patches" / version / "pin.toml").touch()
    assert json.loads(list_pins().stdout) == ["0.9.2", "0.11.0", "0.36.0.post1"]


@pytest.mark.parametrize(
    ("from_init", "commands"),
    [
        (False, [f".ci/run --part {part}" for part in ("lint", "tool", "real", "0.9.2", "0.11.0")]),
        (True, [".ci/run", "scripts/apply-and-build --pin 0.9.2", "scripts/apply-and-build --pin 0.11.0"]),
    ],
)
def test_a_pull_requests_parts_release_each_pin_once(tmp_path, from_init, commands):
    names = ["patches/0.11.0/pin.toml", "patches/0.9.2/pin.toml", ".ci/run", "scripts/apply-and-build"]
    for path in (tmp_path / name for name in [*names, *(["scripts/tool.txt"] if from_init else [])]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('#!/bin/sh\necho "$0" "$@"; exit 7\n')
        path.chmod(0o755)
    parts = json.loads(subprocess.check_output([ROOT / "ci/list-parts"], cwd=tmp_path))
    for part, command in zip(parts, commands, strict=True):
        done = subprocess.run([ROOT / "ci/run-part", part], cwd=tmp_path, capture_output=True, text=True)
        assert (done.stdout.strip().removeprefix(f"{tmp_path}/"), done.returncode) == (command, 7)
