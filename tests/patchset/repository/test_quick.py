"""`scripts/test --quick`: which tests a change reaches, and the time limit."""

import sys
import time

import pytest

from upkeep import PROJECT, quick
from workbench import git


@pytest.mark.parametrize(
    ("changed", "reached", "not_reached"),
    [
        ("scripts/vllm_patchset/merge/places.py", "tests/patchset/merge", "tests/patchset/wheel"),
        ("scripts/vllm_patchset/system/cache.py", "tests/patchset/system", "tests/patchset/merge"),
        ("scripts/vllm_patchset/series/patchfile/reader.py", "tests/patchset/series", "tests/patchset/bench"),
        ("scripts/modelcheck/wire/messages.py", "tests/patchset/surveys/test_parity.py", "tests/patchset/surveys"),
        ("tests/patchset/histories.py", "tests/patchset/nightly/test_nightly.py", "tests/patchset"),
        ("tests/patchset/merge/test_pick.py", "tests/patchset/merge/test_pick.py", "tests/patchset/merge"),
        ("tests/patchset/index/conftest.py", "tests/patchset/index", "tests/patchset"),
        ("tests/patchset/conftest.py", "tests/patchset", "tests/release"),
        ("docs/architecture.md", "tests/patchset/repository", "tests/patchset/cli"),
    ],
)
def test_a_file_reaches_its_own_tests(changed, reached, not_reached):
    found = quick.reached_tests(PROJECT.root, [changed, "tests/patchset/merge/test_deleted.py"])
    assert (reached in found, not_reached in found) == (True, False)
    assert all((PROJECT.root / each).exists() for each in found)


def test_every_source_file_reaches_a_test():
    files = [str(path.relative_to(PROJECT.root)) for path in PROJECT.root.glob("scripts/*/*/__init__.py")]
    assert [name for name in files if not quick.reached_tests(PROJECT.root, [name])] == []


def test_a_patch_reaches_its_proof_and_a_model_test_its_pin():
    changed = ["patches/0.35.0/decode-without-copy.patch", "tests/models/v0_11/test_runner.py"]
    found = quick.reached_model_tests(PROJECT, changed)
    assert found.pop("0.11.0") == changed[1:]
    assert {pin: {proof.partition("::")[0] for proof in proofs} for pin, proofs in found.items()} == {
        "0.35.0": {"tests/models/v0_35/test_decoding.py"}
    }


def test_the_changes_are_the_branchs_and_the_uncommitted_ones(tmp_path):
    git(tmp_path, "init")
    for name in ("on main", "committed"):
        (tmp_path / name).touch()
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "--message", name)
    (tmp_path / "nëw").touch()
    assert quick.changed_files(tmp_path) == ["nëw"]
    git(tmp_path, "update-ref", "refs/remotes/origin/main", "HEAD~")
    assert quick.changed_files(tmp_path) == ["committed", "nëw"]


@pytest.mark.parametrize(
    ("code", "seconds", "expected"), [("pass", 600, 0), ("exit(3)", 600, 3), ("while True: pass", 0.2, 124)]
)
def test_a_run_that_is_cut_short_does_not_pass(code, seconds, expected):
    assert quick.run_until([["true"], [sys.executable, "-c", code]], time.monotonic() + seconds) == expected
