"""`update`, with a tiny project in the place of the one that comes with the tool."""

import json
import lzma
import shutil
import tomllib
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_vllm import MODEL
from vllm_patchset.series.folder import read_names
from vllm_patchset.series.origin import ORIGIN
from vllm_patchset.series.project import Project
from vllm_patchset.update.tables import edited, merged
from workbench import Workbench, diff, git

AREA = MODEL.replace(b"radius * radius", b"radius**2")
MENDED = MODEL.replace(b"radius * radius", b"pow(radius, 2)")
PROOF = "def test_area():\n    pass\n\n\n\n\ndef test_other():\n    pass\n"
SITE = '[[site]]\nfile = "vllm/model.py"\nfunction = "{}"\nreason = "It must."\nmax = {{ a = {} }}\n'


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def revise(bench, name, body, **options):
    series = (bench.folder / "series").read_text()
    bench.add(name, body, **options)
    (bench.folder / "series").write_text(series)


def write(bench, path, text):
    (bench.root / path).parent.mkdir(parents=True, exist_ok=True)
    (bench.root / path).write_text(text)


def everything(bench):
    files = (path for path in bench.root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not {".git", ".work", "dist"} & {*path.parts}}


def built(bench):
    with zipfile.ZipFile(bench.run("build").path) as wheel:
        return wheel.read("vllm/model.py")


@pytest.fixture
def tool(bench, monkeypatch):
    bench.add("area.patch", diff("vllm/model.py", MODEL, AREA))
    bench.add("helper.patch", diff("vllm/helper.py", None, b"X = 1\n"))
    write(bench, "tests/models/v1/test_area.py", PROOF)
    write(bench, "patches/1.0/requirements.txt", "")
    write(bench, "ci/job", "#!/bin/sh\nold\n")
    write(bench, "patches/1.0/budgets.toml", 'scenarios = ["a"]\n\n' + SITE.format("area", 1))
    monkeypatch.setattr(Project, "bundled", classmethod(lambda cls: cls(bench.root, read_only=True)))
    return bench


@pytest.fixture
def team(tool, tmp_path):
    mine = Workbench(tmp_path / "the téam")
    mine.run("init")
    git(mine.root, "add", "--all")
    git(mine.root, "commit", "--message", "Start")
    git(mine.root, "tag", "v1")
    return mine


def mend(tool):
    revise(tool, "area.patch", diff("vllm/model.py", MODEL, MENDED))
    replace_in(tool.folder / "pin.toml", "revision = 1", "revision = 2")


def test_a_fix_arrives_beside_the_teams_own_patch(tool, team):
    assert team.run("update", "--check").out == "Up to date.\n"
    team.add("mine.patch", diff("vllm/model.py", AREA, AREA.replace(b"LIMIT = 1", b"LIMIT = 9")))
    team.add("near.patch", diff("vllm/model.py", AREA, AREA.replace(b"def area(", b"# Near.\ndef area(")))
    mend(tool)
    write(tool, "ci/job", "#!/bin/sh\nnew\n")
    before = everything(team)
    assert "updated: patches/1.0/area.patch" in team.run("update", "--check", code=1).out
    assert everything(team) == before

    team.run("update")
    assert built(team) == MENDED.replace(b"LIMIT = 1", b"LIMIT = 9").replace(b"def area(", b"# Near.\ndef area(")
    assert (team.folder / "area.patch").read_bytes() == (tool.folder / "area.patch").read_bytes()
    assert (team.root / "ci/job").read_text().endswith("new\n")
    assert (team.root / "ci/job").stat().st_mode & 0o100
    team.run("lint")  # It has a new revision, and a line in the changelog.
    assert team.run("update", "--check").out == "Up to date.\n"


def test_an_edit_to_a_patch_and_to_its_message_is_merged(tool, team):
    revise(team, "area.patch", diff("vllm/model.py", MODEL, AREA.replace(b"import math", b"import math  # Mine.")))
    replace_in(team.folder / "area.patch", "Status: Pending", "Status: Inappropriate ours")
    mend(tool)
    replace_in(tool.folder / "area.patch", "none (a fixture)", "tests/models/v1/test_area.py::test_area")
    assert "merged: patches/1.0/area.patch" in team.run("update").out
    assert built(team) == MENDED.replace(b"import math", b"import math  # Mine.")
    assert "Inappropriate ours\nProof: tests/" in (team.folder / "area.patch").read_text()


def test_an_edit_that_does_not_merge_changes_nothing_until_it_is_given_up(tool, team):
    revise(team, "area.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"radius * radius", b"radius**2.0")))
    mend(tool)
    write(tool, "ci/job", "new\n")
    before = everything(team)
    assert "--replace area.patch" in team.run("update", code=1).err
    assert "names no patch" in team.run("update", "--replace", "aera", code=2).err
    assert everything(team) == before
    team.run("update", "--replace", "area")
    assert built(team) == MENDED


def test_the_teams_patch_that_no_longer_fits_is_named(tool, team):
    team.add("mine.patch", diff("vllm/model.py", AREA, AREA.replace(b"radius**2", b"radius**3")))
    mend(tool)
    before = everything(team)
    assert "mine.patch: it and a patch before it both change vllm/model.py" in team.run("update", code=1).err
    assert everything(team) == before


def refusal(team, *options):
    before = everything(team)
    error = team.run("update", *options, code=1).err
    assert everything(team) == before
    return error


def test_the_teams_patch_to_a_file_that_the_tool_no_longer_adds_is_named(tool, team):
    team.add("mine.patch", diff("vllm/helper.py", b"X = 1\n", b"X = 2\n"))
    (tool.folder / "helper.patch").unlink()
    (tool.folder / "series").write_text("area.patch\n")
    assert "mine.patch: it and a patch before it both change vllm/helper.py" in refusal(team)


def test_the_teams_patch_that_the_tool_has_made_needless_is_named(tool, team):
    team.add("mine.patch", diff("vllm/model.py", AREA, MENDED))
    mend(tool)
    assert "mine.patch: it and a patch before it both change all of it" in refusal(team)


def test_rival_edits_to_a_message_are_not_merged(tool, team):
    replace_in(team.folder / "area.patch", "It stalls", "It waits")
    replace_in(tool.folder / "area.patch", "It stalls", "It blocks")
    assert "both change its message. Pass `--replace area.patch`" in refusal(team)


def test_edits_that_cannot_be_told_from_the_tools_lines_are_not_given_up(tool, team):
    near = MODEL.replace(b"def area(", b"# Near.\ndef area(")
    team.add("near.patch", diff("vllm/model.py", MODEL, near))
    (team.folder / "series").write_text("near.patch\narea.patch\nhelper.patch\n")
    mine = near.replace(b"radius * radius", b"radius**2").replace(b"import math", b"import math  # Mine.")
    revise(team, "area.patch", diff("vllm/model.py", near, mine))
    mend(tool)
    assert "both change its lines. Pass `--replace area.patch`" in refusal(team)


def test_what_is_new_in_the_tool_overwrites_nothing_of_the_same_name(tool, team, index):
    tool.add("extra.patch", diff("vllm/extra.py", None, b"Z = 1\n"))
    team.add("extra.patch", diff("vllm/mine.py", None, b"M = 1\n"))
    assert "extra.patch: your edits and the tool's revision both change all of it" in refusal(team)
    replace_in(team.folder / "series", "extra.patch\n", "")
    assert "extra.patch: it is to be added, and an unlisted file of yours" in refusal(team, "--add", "extra")
    index.release("2.0")
    tool.run("pin", "2.0")
    write(team, "patches/2.0/series", "mine.patch\n")
    assert "patches/2.0/series: it is to be added, and a file of yours" in refusal(team, "--add", "2.0")


def test_a_change_to_an_old_copy_of_the_harness_does_not_silently_cease_to_count(tool, team):
    write(team, "tests/models/modelcheck/__init__.py", "MINE = 1\n")
    assert "modelcheck/__init__.py: you have changed or added it" in refusal(team)


def test_the_choice_stays_new_patches_are_offered_and_prerequisites_come(tool, team):
    (team.folder / "helper.patch").unlink()
    (team.folder / "series").write_text("# Ours.\narea.patch\n")
    tool.add("guard.patch", diff("vllm/guard.py", None, b"Y = 1\n"))
    tool.add("extra.patch", diff("vllm/extra.py", None, b"Z = 1\n"))
    (tool.folder / "series").write_text("guard.patch\narea.patch\nhelper.patch\nextra.patch\n")
    replace_in(tool.folder / "area.patch", "Proof:", "Requires: guard\nProof:")
    offers = team.run("update").out.partition("New, and not taken")[2]
    assert ("extra" in offers, "helper" in offers) == (True, False)
    assert (team.folder / "series").read_text() == "# Ours.\nguard.patch\narea.patch\n"
    team.run("update", "--add", "ex*")
    assert read_names(team.folder) == ["guard.patch", "area.patch", "extra.patch"]


def test_a_fix_to_a_patch_that_the_team_does_without_is_no_update(tool, team):
    (team.folder / "area.patch").unlink()
    (team.folder / "series").write_text("helper.patch\n")
    mend(tool)
    assert team.run("update", "--check").out == "Up to date.\n"


@pytest.mark.parametrize("is_edited", [False, True])
def test_what_the_tool_drops_goes_unless_the_team_has_changed_it(tool, team, is_edited):
    paths = ("patches/1.0/helper.patch", "tests/models/v1/test_area.py")
    for path in paths:
        (tool.root / path).unlink()
    (tool.folder / "series").write_text("area.patch\n")
    if is_edited:
        replace_in(team.root / paths[0], "X = 1", "X = 2")
        replace_in(team.root / paths[1], "test_other", "test_mine")
    said = team.run("update").err
    assert [((team.root / path).exists(), f"{path} stays" in said) for path in paths] == [(is_edited, is_edited)] * 2
    assert ("helper.patch" in read_names(team.folder)) == is_edited


def test_the_teams_patch_keeps_the_bundled_proof_that_it_names(tool, team):
    team.add("mine.patch", diff("vllm/mine.py", None, b"X = 1\n"))
    replace_in(team.folder / "mine.patch", "none (a fixture)", "tests/models/v1/test_area.py::test_other")
    replace_in(tool.root / "tests/models/v1/test_area.py", "test_other", "test_renamed")
    assert "no longer has its proof, test_other" in team.run("update", code=1).err
    (tool.root / "tests/models/v1/test_area.py").unlink()
    assert "stays, since it proves" in team.run("update").err
    assert (team.root / "tests/models/v1/test_area.py").read_text() == PROOF


def test_tests_merge_by_line_and_a_workflow_that_does_not_is_left(tool, team):
    path = "tests/models/v1/test_area.py"
    write(team, path, PROOF.replace("test_other", "test_mine").replace("\n", "\r\n"))
    write(tool, path, PROOF.replace("test_area", "test_new"))
    write(team, "ci/job", "mine\n")
    write(tool, "ci/job", "new\n")
    assert "ci/job stays" in team.run("update").err
    assert (team.root / path).read_text() == PROOF.replace("test_other", "test_mine").replace("test_area", "test_new")
    write(tool, path, PROOF.replace("test_other", "test_theirs").replace("test_area", "test_new"))
    assert "changed the same lines" in team.run("update", code=1).err


def test_budgets_and_the_pin_merge_by_key(tool, team):
    write(team, "patches/1.0/budgets.toml", '# Mine.\nscenarios = ["a", "b"]\n\n' + SITE.format("area", 1))
    for bench, function in ((team, "mine"), (tool, "new")):
        with (bench.folder / "budgets.toml").open("a") as file:
            file.write(SITE.format(function, 2))
    replace_in(team.folder / "pin.toml", "revision = 1", "revision = 7")
    mend(tool)
    team.run("update")
    budgets = tomllib.loads(text := (team.folder / "budgets.toml").read_text())
    assert text.startswith("# Mine.\n")
    assert (budgets["scenarios"], [each["function"] for each in budgets["site"]]) == (
        ["a", "b"],
        ["area", "mine", "new"],
    )
    assert Project(team.root).pin().revision == 8
    for bench, most in ((team, 5), (tool, 6)):
        replace_in(bench.folder / "budgets.toml", "a = 1", f"a = {most}")
    assert "both changed `site" in team.run("update", code=1).err


def test_a_new_pin_is_offered_and_one_that_the_team_rebased_to_follows_the_tools(tool, team, index):
    index.release("2.0")
    tool.run("rebase", "--onto", "2.0")
    revise(Workbench(tool.root, "2.0"), "area.patch", diff("vllm/model.py", MODEL, MENDED))
    other = Workbench(shutil.copytree(team.root, team.root.with_name("other")))
    assert "2.0: the series" in other.run("update").out
    other.run("update", "--add", "2.0")
    team.run("rebase", "--onto", "2.0")
    team.run("update")
    for bench in (team, other):
        assert (bench.root / "patches/2.0/area.patch").read_bytes() == (
            tool.root / "patches/2.0/area.patch"
        ).read_bytes()


def test_an_empty_start_gets_no_patch_unasked(tool, tmp_path):
    mine = Workbench(tmp_path / "empty")
    mine.run("init", "--empty", "1.0")
    mend(tool)
    assert mine.run("update").out.startswith("Up to date.")
    mine.run("update", "--add", "area")
    assert built(mine) == MENDED
    assert not (mine.folder / "budgets.toml").exists()


def test_a_damaged_origin_and_the_tools_own_repository_are_refused(tool, team):
    assert "tool's own repository" in tool.run("update", code=2).err
    whole = (team.root / ORIGIN).read_bytes()

    def changed(**fields):
        return lzma.compress(json.dumps(json.loads(lzma.decompress(whole)) | fields).encode())

    for data, cause in {
        whole[:-20]: "is damaged",
        changed(snapshots=[]): "is damaged",
        changed(snapshots=[{"ci/job": 1}]): "is damaged",
        changed(format=2): "written by a newer vllm-patchset",
    }.items():
        (team.root / ORIGIN).write_bytes(data)
        assert cause in team.run("update", code=2).err


LISTS = st.lists(st.sampled_from("abcdef"), unique=True)
TABLES = st.fixed_dictionaries({"names": LISTS, "site": LISTS.map(lambda names: [{"file": each} for each in names])})


@settings(max_examples=60)
@given(TABLES, TABLES, TABLES)
def test_merged_lists_hold_what_either_side_added_and_nothing_that_either_removed(base, theirs, ours):
    text = edited(edited("", lambda _: theirs), lambda table: merged(base, table, ours))
    for key, found in tomllib.loads(text).items():
        was, mine, new = ({*map(repr, side[key])} for side in (base, theirs, ours))
        assert sorted(map(repr, found)) == sorted((mine & new) | (mine - was) | (new - was))
