"""`syncs --model`, as far as the tool's side goes."""

import json

import pytest


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    return tmp_path / "model"


def test_each_site_is_shown_and_a_request_that_did_not_run_has_no_count(locked, model, tmp_path):
    out = locked.run("syncs", "--model", model).out
    assert "  vllm/tower.py:7\n      n = x.item()\n      for each layer; upstream has no excuse; in 1-image\n" in out
    assert "does not block on patched vLLM" in out
    assert "  1-video: ImportError: pip install av\n      Add that package" in out
    assert out.splitlines()[-1].split() == ["1-image", "3", "0"]

    for name in "abc":
        (model / f"{name}.png").touch()
    options = ("--images", model, "--dummy-weights", "--engine-args", '{"a": 1}', "--json")
    result = json.loads(locked.run("syncs", "--model", model, *options).out)
    assert [(each["name"], each["stock"]["syncs"]) for each in result["scenarios"]] == [("1-image", 3)]
    assert (list(result["not_run"]), result["findings"]["patched"]) == (["1-video"], [])
    assert result["stand_ins"] == ["2 pictures, dummy True, {'a': 1}"]


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("stock start", 2, "add --dummy-weights"),
        ("stock request", 2, "no request to it ran: TypeError: broken"),
        ("patched start", 1, "and not on the patched one"),
        ("patched request", 1, "1-image: TypeError: broken"),
    ],
)
def test_a_model_that_does_not_run(locked, model, monkeypatch, fault, code, message):
    monkeypatch.setenv("FAULT", fault)
    assert message in locked.run("syncs", "--model", model, code=code).err


def test_options_that_do_not_go_together(locked, model):
    assert "go with --model" in locked.run("syncs", "--dummy-weights", code=2).err
    assert "neither" in locked.run("syncs", "--model", model, "--write-budgets", code=2).err
