"""The tool's side of `bench accuracy`. tests/release runs lm-eval."""

import json
import sys

import pytest

from vllm_patchset.bench.accuracy import checked_task, names_data_on_hub
from vllm_patchset.system.errors import BadInput


@pytest.fixture
def accuracy(locked, tmp_path):
    """On an interpreter that has its own lm-eval."""
    (tmp_path / "site").mkdir()
    for name in ("datasets.py", "lm_eval.py", "config.json"):
        (tmp_path / "site" / name).touch()
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{tmp_path}/site" exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    return "bench", "accuracy", "--model", tmp_path / "site", "--python", python, "--device=cpu"


def test_both_scores_and_the_answers_that_differ_are_shown(locked, accuracy, monkeypatch):
    same = json.loads(locked.run(*accuracy, "--json").out)
    assert (same["scores"], same["differing"]) == (
        [{"task": "mmmu_val", "metric": "acc", "stock": 1, "patched": 1}],
        [],
    )
    monkeypatch.setenv("FAULT", "drifts")
    out = locked.run(*accuracy, "--limit=2").out
    wanted = ("1.0000  0.5000", "art, question 1: 'When?'", "B' (acc 1)", "C' (acc 0)", "not its full score", "1 of 2")
    assert ([text for text in wanted if text not in out], "Who?" in out) == ([], False)


def test_a_build_that_fails_gives_no_score(locked, accuracy, monkeypatch):
    assert "no such task" in locked.run(*accuracy, "--task=unknown", code=2).err
    assert "`datasets`" in locked.run(*accuracy[:4], code=2).err
    monkeypatch.setenv("FAULT", "dies")
    assert "not on the patched one" in locked.run(*accuracy, code=1).err
    monkeypatch.setenv("FAULT", "skips")
    assert "different questions" in locked.run(*accuracy, code=1).err


@pytest.mark.parametrize("task", ["missing.yaml", "a/b", "", "a,b"])
def test_a_task_is_a_name_or_a_file(task):
    with pytest.raises(BadInput):
        checked_task(task)


@pytest.mark.parametrize(
    ("data", "expected"), [("parquet", False), ("data/here", False), ("/a/b", False), ("'MMMU/MMMU'  # all", True)]
)
def test_only_a_data_set_on_the_hub_opens_the_network(tmp_path, data, expected):
    (tmp_path / "data/here").mkdir(parents=True)
    (tmp_path / "own.yaml").write_text("task: own\ninclude: _template_yaml\n")
    (tmp_path / "_template_yaml").write_text(f"dataset_path: {data}\n")
    assert names_data_on_hub(checked_task(str(tmp_path / "own.yaml"))) == expected
