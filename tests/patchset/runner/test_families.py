"""A project's own families, scenarios and adapters, the pin's choice of them, and the forks in which they run."""

import json
import re
from dataclasses import replace

import pytest
from packaging.version import Version

from fake_vllm import MODEL
from modelcheck.plugins.collection import releases_of
from modelcheck.wire.definitions import BUNDLED, files_in
from modelcheck.wire.releases import is_among, stated
from vllm_patchset.runner.engines import engine_support
from vllm_patchset.series.project import Project
from workbench import diff


def add_family(bench, name, *edits):
    """Its scenarios are NAME-1 and NAME-2. The second calls `vllm.model.NAME()`, if that exists."""
    text = (bench.root / "tests/models/families/tiny.py").read_text().replace('name = "tiny"', f'name = "{name}"')
    text += f'SCENARIOS = [Scenario("{name}-1", Setup("{name}"), (TEXT,))]\n'
    text += f'SCENARIOS += [Scenario("{name}-2", Setup("{name}", options={{"calls": "{name}"}}), (TEXT,))]\n'
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (bench.root / f"tests/models/families/{name.replace('-', '_')}.py").write_text(text)


def choose(bench, text):
    pin = bench.folder / "pin.toml"
    pin.write_text(f"{pin.read_text().partition('[checks]')[0]}\n[checks]\n{text}\n")


def counted(bench, code=0):
    result = bench.run("syncs", "--json", code=code)
    return [row["name"] for row in json.loads(result.out)["scenarios"]], result.err


def test_one_file_adds_a_family_or_a_scenario_and_the_pin_chooses(locked):
    assert counted(locked)[0] == ["only"]
    add_family(locked, "my-vl")
    add_family(locked, "future", ("architectures = ()", 'architectures, releases = (), ">=9"'))
    (locked.root / "tests/models/scenarios").mkdir()
    (locked.root / "tests/models/scenarios/more.py").write_text(
        'from modelcheck.scenarios import *\nSCENARIOS = [Scenario("more", Setup("tiny"), (TEXT,))]\n',
        encoding="utf-8-sig",
        newline="\r\n",
    )
    assert counted(locked)[0] == ["my-vl-1", "my-vl-2", "only", "more"]
    locked.run("syncs", "--write-budgets")
    choose(locked, 'families = ["my-vl"]\nscenarios = ["*-2"]')
    assert (
        "1 scenarios within budget\n                  the pin leaves out 3: my-vl-1, only, more"
        in locked.run("test").out
    )


def test_a_crash_a_hang_or_an_error_loses_its_own_family_alone(locked):
    faults = {"crashes": "__import__('os').abort()", "hangs": "__import__('time').sleep(600)", "raises": "1 / 0"}
    for name in faults:
        add_family(locked, name)
    added = "".join(f"\n\ndef {name}():\n    {line}\n" for name, line in faults.items())
    locked.add("faults.patch", diff("vllm/model.py", MODEL, MODEL + added.encode()))
    choose(locked, "family_seconds = 3")
    names, error = counted(locked, code=1)
    assert names == ["crashes-1", "hangs-1", "raises-1", "only"]
    for words in (
        "The scenarios of crashes, hangs, raises did not run on patched vLLM",
        "crashes: its process ended with status -6 in crashes-2",
        "hangs: it was stopped after 3 s in hangs-2",
        "ZeroDivisionError",
        "raise `family_seconds`",
    ):
        assert words in error
    assert "in hangs\n" in (locked.root / ".work/logs/1.0/syncs-patched.log").read_text()

    (locked.folder / "budgets.toml").write_text('scenarios = ["only", "raises-2"]\n')
    synced = MODEL.replace(b"    squared =", b"    0 and radius.item()\n    squared =")
    locked.add("sync.patch", diff("vllm/model.py", MODEL, synced))
    error = locked.run("release", code=1).err
    assert ("only: a new sync" in error, "did not run" in error, "no such scenario" in error) == (True, True, False)
    locked.run("syncs", "--write-budgets", code=1)
    assert (locked.folder / "budgets.toml").read_text() == 'scenarios = ["only", "raises-2"]\n'


@pytest.mark.parametrize(
    ("edit", "checks", "message"),
    [
        (('Setup("mine")', 'Setup("qwen")'), "", "There is no model family 'qwen'. The families are mine, tiny"),
        (("FAMILY = Tiny()", "FAMILY = Tiny"), "", "mine.py must set FAMILY"),
        (("architectures = ()", "pass"), "", "FAMILY has no `architectures`"),
        (('name = "mine"', 'name = "other"'), "", "name it other.py"),
        (("SCENARIOS", "CASES"), "", "mine.py must set SCENARIOS"),
        (('"mine-1"', '"only"'), "", "Two scenarios have the name only"),
        (("architectures = ()", 'architectures, releases = (), "new"'), "", "'new' does not name releases"),
        (("architectures = ()", 'architectures, releases = (), ">=9"'), 'families = ["mine"]', "needs vLLM >=9"),
        (("", ""), 'families = ["mien"]', "there is no family 'mien'"),
        (("", ""), 'scenarios = ["mine-1", "mien*"]', "chooses the scenarios 'mien*', and there is none"),
    ],
)
def test_a_mistake_in_a_family_or_in_the_choice_is_named(locked, edit, checks, message):
    add_family(locked, "mine", edit)
    choose(locked, checks)
    assert message in locked.run("syncs", code=2).err


def test_a_scenario_that_stock_lacks_is_refused(locked):
    add_family(locked, "mine", ('"mine-1"', '"new" if "patchset" in __import__("vllm").__version__ else "old"'))
    assert "The scenario new exists on the patched vLLM alone" in locked.run("syncs", code=1).err


def test_a_projects_adapter_comes_before_the_bundled_ones(bench):
    (folder := bench.root / "tests/models/adapters").mkdir(parents=True)
    (folder / "mine.py").write_text('SERVES = ">=0.19,<0.34"\n')
    (folder / "_helper.py").write_text("")
    project = Project(bench.root)
    reasons = [engine_support(project, replace(project.pin(), version=each)).reason for each in ("0.33.0", "0.34.0")]
    assert [reason.partition(" serves")[0] for reason in reasons] == ["the project's adapter mine", "the adapter v0_35"]
    (folder / "mine.py").write_text("")
    assert "must state its releases" in bench.run("syncs", code=2).err
    for name in ("mine", "other"):
        (folder / f"{name}.py").write_text('SERVES = ">=1"\n')
    assert "mine and other" in bench.run("syncs", code=2).err


def test_a_test_runs_on_the_releases_that_it_states_whatever_the_adapters(locked):
    for name, releases in {"v0_9/test_later.py": ">=0.9", "test_earlier.py": "<1", "v0_9/test_model.py": ">=1"}.items():
        (file := locked.root / "tests/models" / name).parent.mkdir(exist_ok=True)
        file.write_text(f'RELEASES = "{releases}"\ndef test_it(): assert {"model" in name}\n')
    (locked.root / "tests/models/test_typo.py").write_text('RELEASES = "1.0"\ndef test_it(): pass\n')
    error = locked.run("test", code=1).err
    failed = [line.split()[0] for line in error.splitlines() if "does not pass on the patched" in line]
    assert sorted(failed) == ["tests/models/test_typo.py", "tests/models/v0_9/test_later.py::test_it"]
    assert "RELEASES must be a plain string" in error


def test_the_bundled_guards_state_their_releases_and_go_on_after_them(tmp_path):
    files = list(Project.bundled().model_tests.glob("v*/test_*.py"))
    assert files
    assert [file for file in files if stated(file, "RELEASES") is None] == []
    later = {file for file in files if is_among(releases_of(file), Version("0.37.0"))}
    # Later series have no twin processors.
    twins = {Project.bundled().model_tests / f"v0_35/test_{name}.py" for name in ("host_pixels", "left_to_stock")}
    imitation = Project.bundled().model_tests / "v0_36/test_sync_check.py"  # It tests the adapter, and no patch.
    assert later == {file for file in files if file.parent.name != "v0_11"} - {*twins, imitation}
    for folder, releases in {"v0_11": "==0.11.*", "v0_35": ">=0.35", "mine": ""}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "test_old.py").write_text("")
        assert releases_of(tmp_path / folder / "test_old.py") == releases


def test_outside_its_file_only_micro_benchmarks_name_a_family():
    names = {name.replace("_", "[-.]") for name in files_in(BUNDLED, "families")}
    sources = [file for file in BUNDLED.rglob("*.py") if file.parent.name != "families" and file.name != "micro.py"]
    literals = re.compile(rf"""(?<!As in )["']({"|".join(names)})["']""")
    assert [file.name for file in sources if literals.search(file.read_text())] == []


def test_the_owner_of_a_copy_is_told_to_update(locked):
    (copy := locked.root / "tests/models/modelcheck/__pycache__").mkdir(parents=True)
    copy.with_name("__init__.py").touch()
    for said in (locked.run("lint", code=1).out, locked.run("syncs", code=2).err, locked.run("release", code=2).err):
        assert "Run `vllm-patchset update`" in said
    copy.with_name("__init__.py").unlink()  # What `git rm` leaves does not count.
    locked.run("lint")


def test_a_projects_scenario_keeps_its_name_when_the_tool_brings_the_same(locked):
    (locked.harness / "families/bundled.py").write_text(
        (locked.root / "tests/models/families/tiny.py").read_text().replace('name = "tiny"', 'name = "bundled"')
    )
    assert counted(locked)[0] == ["only"]
