"""Releases that no adapter serves, and pins without budgets."""

import json
import tomllib
from dataclasses import replace

import pytest

from fake_vllm import MODEL
from vllm_patchset.runner.engines import engine_support
from vllm_patchset.series.project import Project
from vllm_patchset.upstream.pin import Checks
from workbench import FASTER_DIFF, HEADER, diff

PROOFS = """
import vllm.tower

def test_plain():
    assert vllm.tower.LIMIT == 2

def test_with_engine(engine):
    assert engine("gemma3")
"""
ADAPTER_PROOF = "from modelcheck.adapters import adapter\nadapter()\ndef test_it(): assert False\n"


@pytest.mark.parametrize(
    ("version", "reason"),
    [
        ("0.10.2", "no adapter"),
        ("0.11.0", "the adapter v0_11"),
        ("0.11.0.post1", "the adapter v0_11"),
        ("0.11.2", "no adapter"),
        ("0.19.1", "no adapter"),
        ("0.32.0", "no adapter"),
        ("0.33.0", "the adapter v0_35"),
        ("0.35.1rc1", "the adapter v0_35"),
        ("0.36.0", "the adapter v0_35"),
        ("0.37.0", "the newest adapter, v0_35"),
    ],
)
def test_the_releases_that_the_bundled_adapters_serve(version, reason):
    project = Project.bundled()
    support = engine_support(project, replace(project.pin(), version=version))
    assert (support.runs, support.reason.startswith(reason)) == (reason != "no adapter", True)


def test_an_adapter_must_state_its_releases_plainly(proven):
    for text, message in {
        "": "must state its releases",
        "SERVES = 'all of them'": "must be a plain string",
        "SERVES = (": "tiny.py does not parse",
    }.items():
        (proven.root / "tests/models/adapters/tiny.py").write_text(text)
        assert message in proven.run("syncs", code=2).err


def test_without_an_adapter_the_rest_is_checked_and_the_report_says_so(zoo):
    project = zoo()
    assert "No engine can run: no adapter serves vLLM 0.20.0" in project.pinned.err
    (project.root / "test_mine.py").write_text(PROOFS)
    (project.root / "test_theirs.py").write_text(ADAPTER_PROOF)
    for edit, proof in [
        (("LIMIT = 1", "LIMIT = 2"), "test_mine.py::test_plain"),
        (("math.pi", "math.e"), "test_mine.py::test_with_engine"),
        (("x = -x", "x = 0 - x"), "test_theirs.py::test_it"),
    ]:
        project.edit(*edit, header=HEADER.replace("none (a fixture)", proof))
    result = project.run("release")
    assert "passed the checks that need no engine" in result.out
    assert "No engine ran" in next(project.root.glob("dist/report-*.txt")).read_text()
    report = json.loads(next(project.root.glob("dist/report-*.json")).read_text())
    assert [stage for stage, about in report["checks"].items() if not about["ran"]] == [
        "engine",
        "syncs",
        "model_tests",
    ]
    assert (report["model_tests"]["proven"], report["model_tests"]["need_engine"]) == (
        ["p0.patch"],
        ["p1.patch", "p2.patch"],
    )
    assert (report["syncs"], report["patches"][0]) == (
        None,
        {"name": "p0.patch", "subject": "Change p0.patch", "status": "Pending"},
    )
    assert "needs an engine" in project.run("syncs", code=2).err

    project.edit("LIMIT = 2", "LIMIT = 3")
    assert "test_plain does not pass" in project.run("release", code=1).err


def test_an_adapter_that_does_not_start_is_a_failure_until_the_pin_says_otherwise(locked):
    (locked.harness / "jobs/counting.py").write_text("import a_gpu_driver")
    assert "engine = false" in locked.run("release", code=1).err
    with (locked.folder / "pin.toml").open("a") as pin:
        pin.write("[checks]\nengine = false\n")
    assert "no engine ran, since its pin.toml has `engine = false`" in locked.run("release").out


@pytest.mark.parametrize(
    "text",
    [
        "engines = false",
        'engine = "no"',
        "upstream_seconds = -1",
        "families = []",
        "family_seconds = 0",
        "upstream_tests = [1]",
    ],
)
def test_a_mistake_in_the_checks_table(bench, text):
    with (bench.folder / "pin.toml").open("a") as pin:
        pin.write(f"[checks]\n{text}\n")
    error = bench.run("list", code=2).err
    assert ("pin.toml" in error, "[checks]" in error) == (True, True)


def test_a_rebase_carries_the_checks_and_the_reasons_on(bench, index):
    with (bench.folder / "pin.toml").open("a") as pin:
        pin.write("[checks]\nengine = false\nupstream_seconds = 5\n")
        pin.write('upstream_tests = ["tests/test_limit.py::t", "tests/gone.py"]\n')
    (bench.folder / "reach.toml").write_text("# Mine.\n")
    index.release("2.0")
    bench.run("rebase", "--onto", "2.0")
    assert Project(bench.root).pin("2.0").checks == Checks(
        upstream_seconds=5, upstream_tests=("tests/test_limit.py::t",)
    )
    assert (bench.root / "patches/2.0/reach.toml").read_text() == "# Mine.\n"


def test_without_budgets_stocks_syncs_are_allowed_and_no_more(locked):
    (locked.folder / "series").write_text("")
    locked.add("faster.patch", FASTER_DIFF)
    assert "1 scenarios without a budget make no sync that stock does not" in locked.run("release").out
    twice = MODEL.replace(b"    return size", b"    x.item()\n    return size", 1)
    locked.add("twice.patch", diff("vllm/model.py", MODEL, twice))
    assert "over stock's 1 for its function" in locked.run("test", code=1).err


def test_written_budgets_hold_the_series_to_its_counts_and_keep_their_reasons(locked):
    series, path = locked.folder / "series", locked.folder / "budgets.toml"
    series.write_text("image.patch\n")
    locked.run("syncs", "--write-budgets")
    (site,) = tomllib.loads(path.read_text())["site"]
    assert (site["function"], site["max"]) == ("process_video", {"only": 1})
    assert "1 scenarios within budget" in locked.run("test").out
    series.write_text("")
    assert "has no budget, at vllm/model.py:6 in process_image" in locked.run("test", code=1).err

    path.write_text(path.read_text().replace(f'"{site["reason"]}"', '"Mine."  # Really.'))
    locked.add("reads.patch", diff("vllm/model.py", MODEL, MODEL + b"\n\ndef reads(x):\n    return x.item()\n"))
    assert "reads in vllm/model.py syncs more than on stock" in locked.run("syncs", "--write-budgets").err
    assert '"Mine."  # Really.' in (written := path.read_text())
    assert "`reason` must say why" in locked.run("test", code=2).err
    locked.run("syncs", "--write-budgets")
    assert path.read_text() == written
    locked.run("syncs", "--write-budgets", "--scenario=only", code=2)
