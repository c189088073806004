"""`test` with PATH, -k, --patch and --scenario."""

import pytest

from fake_vllm import MODEL
from vllm_patchset.system.processes import latest_count, log_tail
from workbench import diff

TESTS = "tests/models/test_model.py"


@pytest.fixture
def broken(locked):
    """Only test_area fails."""
    locked.add("area.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"radius * radius", b"radius")))
    return locked


@pytest.mark.parametrize(
    ("words", "passed", "proofs"),
    [
        ([f"{TESTS}::test_image"], 1, 1),
        (["-k", "image or video"], 2, 2),
        ([TESTS, "-k", "video"], 1, 1),
        (["--patch", "image"], 1, 1),
    ],
)
def test_only_the_chosen_tests_run(broken, words, passed, proofs):
    out = broken.run("test", *words).out
    assert "not enough for a release" in out
    assert f"model tests     {passed} passed\n  proofs          {proofs} fail on stock" in out


@pytest.mark.parametrize("words", [[TESTS], ["tests/models"], ["-k", "area"]])
def test_a_chosen_test_that_fails_fails(broken, words):
    assert "test_area does not pass" in broken.run("test", *words, code=1).err


def test_a_patch_gets_the_checks_that_it_reaches_and_no_others(locked):
    locked.add("limit.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"LIMIT = 1", b"LIMIT = 2")))
    locked.add("new.patch", diff("vllm/new.py", None, b"import vllm.nothing\n"))
    locked.add("harmless.patch", diff("vllm/harmless.py", None, b"X = 1\n"))
    assert "tests/test_limit.py::test_limit" in locked.run("test", "--patch", "limit.patch", code=1).err
    assert "tests/test_limit.py::test_limit" in locked.run("test", "tests/test_limit.py", code=1).err
    assert "vllm.nothing" in locked.run("test", "--patch", "new", code=1).err
    assert "harmless.patch has no proof" in locked.run("test", "--patch", "harmless").out


def test_a_scenario_is_held_to_its_budget(broken):
    (broken.folder / "budgets.toml").write_text('scenarios = ["only", "gone"]\n')
    assert "1 scenarios within budget" in broken.run("test", "--scenario", "on*").out
    assert "stock's are cached" in broken.run("test", "--scenario", "on*").err
    (broken.folder / "series").write_text("")
    assert "stock's sync" in broken.run("test", "--scenario", "only", code=1).err


def test_a_proof_that_was_edited_runs_on_stock_again(locked):
    locked.run("test", f"{TESTS}::test_image")
    file = locked.root / TESTS
    file.write_text(file.read_text().replace('"tolist" not in', '"check" in'))
    assert "passes on stock vLLM" in locked.run("test", f"{TESTS}::test_image", code=1).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["test", "-k", "nothing"], "No test matches"),
        (["test", "-k", "a and"], "does not take that -k"),
        (["test", f"{TESTS}::test_nothing"], "No test matches"),
        (["test", "nowhere.py"], "There is no test nowhere.py"),
        (["test", "tests/nowhere.py"], "has a test file tests/nowhere.py"),
        (["test", "--patch", "nothing"], "has no patch nothing"),
        (["syncs", "--scenario", "nothing*"], "No scenario matches 'nothing*'"),
    ],
)
def test_a_choice_of_nothing_is_an_error(locked, words, message):
    assert message in locked.run(*words, code=2).err


def test_progress_shows_the_count_and_failures_whole_paths(tmp_path):
    (log := tmp_path / "log").write_text(
        "test 3 of 9: test_a\nW1226 No CUDA runtime\n../../mine/test_a.py:3: in test_a\n"
    )
    assert latest_count(log) == "test 3 of 9: test_a"
    assert "  | /a/mine/test_a.py:3" in log_tail(log, tmp_path / "/a/b/c")


def test_a_patch_to_one_model_runs_that_models_family_from_its_first_use(locked, monkeypatch):
    locked.add("tower.patch", diff("vllm/models/tower.py", None, b"X = 1\n"))
    locked.add("first.patch", diff("vllm/models/first.py", None, b"from vllm.models.tower import X\n"))
    locked.add("second.patch", diff("vllm/models/second.py", None, b"Y = 1\n"))
    ran = {name: locked.run("test", "--patch", name).out for name in ("tower", "second")}
    assert [("1 scenarios" in out, "tiny takes each kind" in out) for out in ran.values()] == [
        (True, False),
        (False, True),
    ]
    monkeypatch.setenv("FAULT", "1")
    assert "tiny-1-image: TypeError: broken" in locked.run("test", "--patch", "second", code=1).err
