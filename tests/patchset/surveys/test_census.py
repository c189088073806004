"""`syncs --census` and the nightly's use of it, as far as the tool's side goes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_vllm import MODEL
from histories import nightly
from vllm_patchset.surveys.census_record import RECORD, load_record, news, write_record
from vllm_patchset.system.errors import BadInput
from workbench import git


def test_what_did_not_run_has_its_cause_and_no_count(locked, monkeypatch):
    out = locked.run("syncs", "--census").out
    assert "  huge\n      ImportError: timm\n" in out
    assert "Of 2 architectures in vLLM 1.0 (simulated, torch none), 1 ran." in out
    assert " ".join(out.splitlines()[-1].split()) == "tiny TinyModel image 1 / 2 2 / fails 0 / fails"
    assert "  1 excuses that ran without one\n  2 lines that block outside any excuse" in out

    monkeypatch.setenv("FAULT", "1")
    failed = locked.run("syncs", "--census", "--family", "t*", "--json", code=1)
    result = json.loads(failed.out)
    assert (result["scenarios"], result["not_run"]) == ([], {"tiny-2-images": "KeyError: 2"})
    assert result["broken"] == {"tiny-1-image": "TypeError: broken"}
    assert "tiny-1-image: TypeError: broken" in failed.err
    assert "huge: ImportError: timm" in locked.run("syncs", "--census", "--family", "huge", code=2).err


def test_options_that_do_not_go_together(locked):
    assert "go with --census" in locked.run("syncs", "--family", "tiny", code=2).err
    assert "every family" in locked.run("syncs", "--census", "--record", "--family", "tiny", code=2).err
    assert "none of" in locked.run("syncs", "--census", "--write-budgets", code=2).err


def test_the_nightly_reports_a_new_sync_and_keeps_the_new_census(proven, index):
    index.release("2.0", {"vllm/model.py": MODEL + b"\n\ndef sound(x):\n    return x.item()\n"})
    proven.run("lock")
    proven.run("syncs", "--census", "--record")
    report, _ = nightly(proven, code=0)
    assert report["new_syncs"] == ["tiny-1-image: vllm/model.py in sound: 1, up from 0"]
    assert "## New syncs in stock vLLM" in (proven.root / ".work/nightly/report.md").read_text()
    assert "in sound" in git(proven.root, "show", f"{report['branch']}:patches/2.0/{RECORD}")


@given(record=st.dictionaries(st.text(), st.dictionaries(st.text(), st.integers(1, 99), max_size=3), max_size=3))
def test_a_record_reads_back_and_has_no_news_against_itself(tmp_path, record):
    write_record(tmp_path, record)
    assert load_record(tmp_path) == record
    assert list(news(record, record)) == []
    assert len(list(news(record, {}))) == len(record)
    assert len(list(news({}, record))) == sum(map(len, record.values()))


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2, "syncs": {}}', '{"format": 1, "syncs": {"a": 1}}'])
def test_a_damaged_record_is_named(tmp_path, text):
    (tmp_path / RECORD).write_text(text)
    with pytest.raises(BadInput, match="--record"):
        load_record(tmp_path)
