"""A rebase of some of the patches, and whom it blames for a conflict."""

import json
import shlex

import pytest

from fake_vllm import MODEL, source_files
from histories import commit
from vllm_patchset.series.folder import read_names, read_series
from workbench import FASTER, FASTER_DIFF, HEADER, Workbench, diff, git

CLASHING = MODEL.replace(b"radius * radius", b"pow(radius, 2)")
OURS = b"def f():\n    return 1\n"


def requiring(names):
    return HEADER.replace("Proof:", f"Requires: {names}\nProof:")


def details(result):
    return {each["name"].removesuffix(".patch"): each["detail"] for each in json.loads(result.out)["patches"]}


def new_series(bench):
    return [name.removesuffix(".patch") for name in read_names(bench.root / "patches/2.0")]


@pytest.fixture
def four(bench):
    """`second` needs `first` and does not say so. `third` says so, and would merge without it."""
    bench.add("first.patch", FASTER_DIFF + diff("vllm/ours.py", None, OURS))
    bench.add("second.patch", diff("vllm/ours.py", OURS, OURS.replace(b"1", b"2")))
    bench.add("apart.patch", diff("vllm/apart.py", None, b"A = 1\n"))
    bench.add("third.patch", diff("vllm/third.py", None, b"T = 1\n"), requiring("first, apart"))
    return bench


def test_keep_going_ends_with_the_command_that_writes_the_pin(four, index):
    index.release("2.0", {"vllm/model.py": CLASHING})
    result = four.run("rebase", "--onto", "latest", "--keep-going", "--json", code=1)
    found = details(result)
    assert "upstream changed" in found["first"]
    assert found["second"] == "vllm/ours.py: its change needs first.patch, which conflicts and was left out"
    assert found["third"] == "it requires first.patch, which conflicts and was left out"
    program, *arguments = shlex.split(result.err.splitlines()[-1])
    assert (program, arguments[:3]) == ("vllm-patchset", ["rebase", "--onto", "2.0"])
    assert "left-out" in four.run(*arguments).out
    assert new_series(four) == ["apart"]
    assert [path.name for path in (four.root / "patches/2.0").glob("*.patch")] == ["apart.patch"]
    four.run("export", "--pin", "2.0", "--check")


def test_the_command_keeps_a_git_target_and_the_choice(four, tmp_path):
    git(tmp_path, "init", fork := tmp_path / "my fork")
    commit(fork, "Start", source_files("2.0") | {"vllm/model.py": CLASHING})
    error = four.run("rebase", "--onto", f"{fork}@HEAD", "--as", "2.0", "--only", "third", "--keep-going", code=1).err
    assert error.endswith(" --only apart\n")
    four.run(*shlex.split(error.splitlines()[-1])[1:])
    assert new_series(four) == ["apart"]


def test_only_brings_prerequisites_and_without_may_not_name_one(four, index):
    index.release("2.0")
    assert "third.patch requires first.patch" in four.run("rebase", "--onto", "2.0", "--without", "first", code=2).err
    assert "Did you mean" in four.run("rebase", "--onto", "2.0", "--only", "thrid", code=2).err
    assert not (four.root / ".work/2.0").exists()
    four.run("rebase", "--onto", "2.0", "--only", "th*")
    assert new_series(four) == ["first", "apart", "third"]


def test_a_missing_patch_is_named_for_nearby_lines_and_for_an_import(bench, index):
    bench.add("first.patch", FASTER_DIFF)
    bench.add("module.patch", diff("vllm/ours.py", None, OURS))
    bench.add("other.patch", diff("vllm/model.py", FASTER, limited := FASTER.replace(b"LIMIT = 1", b"LIMIT = 2")))
    bench.add("cube.patch", diff("vllm/model.py", limited, limited.replace(b"**2", b"**3")))
    bench.add("user.patch", diff("vllm/user.py", None, b"from vllm.ours import f\n"))
    index.release("2.0", {"vllm/model.py": b"# New.\n" + MODEL})
    options = ("--only", "cube", "--only", "user", "--keep-going", "--json")
    found = details(bench.run("rebase", "--onto", "2.0", *options, code=1))
    assert found["cube"] == "vllm/model.py: its change needs first.patch, which was not chosen"
    assert found["user"] == "vllm/user.py: its change needs module.patch, which was not chosen"


def test_upstream_is_still_blamed_for_what_it_did(bench, index):
    bench.add("first.patch", diff("vllm/model.py", MODEL, limited := MODEL.replace(b"LIMIT = 1", b"LIMIT = 2")))
    bench.add("second.patch", diff("vllm/model.py", limited, limited.replace(b"radius * radius", b"radius**2")))
    index.release("2.0", {"vllm/model.py": CLASHING})
    found = details(bench.run("rebase", "--onto", "2.0", "--without", "first", "--json", code=1))
    assert found["second"] == "vllm/model.py, area: upstream changed the same lines, or the next ones"


def test_a_resolution_that_is_in_the_way_is_named(bench, index):
    bench.add("first.patch", FASTER_DIFF)
    bench.add("limit.patch", diff("vllm/model.py", FASTER, FASTER.replace(b"LIMIT = 1", b"LIMIT = 2")))
    index.release("2.0", {"vllm/model.py": CLASHING})
    bench.run("rebase", "--onto", "2.0", code=1)
    Workbench(bench.root, "2.0").commit("Mine", {"vllm/model.py": FASTER.replace(b"LIMIT = 1", b"LIMIT = 3")})
    detail = details(bench.run("rebase", "--continue", "--json", code=1))["limit"]
    assert "first.patch changed the same lines" in detail
    assert "upstream" not in detail


def test_a_prerequisite_that_upstream_has_taken_is_no_longer_required(bench, index):
    bench.add("first.patch", FASTER_DIFF)
    bench.add("apart.patch", diff("vllm/apart.py", None, b"A = 1\n"))
    bench.add("both.patch", diff("vllm/both.py", None, b"B = 1\n"), requiring("first apart"))
    bench.add("one.patch", diff("vllm/one.py", None, b"B = 1\n"), requiring("first.patch"))
    index.release("2.0", {"vllm/model.py": FASTER})
    bench.run("rebase", "--onto", "2.0")
    assert [each.message.trailers("Requires") for each in read_series(bench.root / "patches/2.0")] == [
        [],
        ["apart"],
        [],
    ]
    bench.run("apply", "--pin", "2.0")


def test_a_state_from_before_choices_goes_on_and_a_skipped_prerequisite_stops_its_user(four, index):
    index.release("2.0", {"vllm/model.py": CLASHING})
    four.run("rebase", "--onto", "2.0", code=1)
    state = json.loads((file := four.root / ".work/rebase.json").read_text())
    file.write_text(json.dumps({key: state[key] for key in state.keys() - {"left_out", "chosen", "options"}}))
    assert "go with --onto" in four.run("rebase", "--continue", "--without", "second", code=2).err
    assert "needs first.patch, which was skipped" in four.run("rebase", "--skip", code=1).out
    assert "it requires first.patch, which was skipped" in four.run("rebase", "--skip", code=1).out
    four.run("rebase", "--continue")
    assert read_series(four.root / "patches/2.0")[-1].message.trailers("Requires") == ["apart"]


def test_a_choice_outlasts_a_conflict(four, index):
    index.release("2.0", {"vllm/model.py": CLASHING})
    four.run("rebase", "--onto", "2.0", "--only", "first", "--only", "apart", code=1)
    four.add("late.patch", diff("vllm/late.py", None, b"L = 1\n"))
    four.run("rebase", "--skip")
    assert new_series(four) == ["apart"]
