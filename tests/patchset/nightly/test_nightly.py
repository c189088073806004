import tomllib

import pytest
from markdown_it import MarkdownIt

from fake_vllm import MODEL
from histories import commit_all, nightly
from vllm_patchset.nightly.branch import commit_new_pin
from vllm_patchset.nightly.report import PatchReport, Report, markdown
from vllm_patchset.series.project import Project
from vllm_patchset.system.git import Repository
from workbench import FASTER_DIFF, diff, git


def test_nothing_new(bench, index):
    index.release("2.0rc1")
    index.requests.clear()
    assert nightly(bench, code=0)[0]["status"] == "up-to-date"
    assert index.requests == ["/simple/vllm/"]


def test_green_is_one_commit_on_a_branch(proven, index):
    # Upstream fixed the image path in a way of its own, which a rebase alone would call a conflict.
    index.release("2.0", {"vllm/model.py": MODEL.replace(b"x.tolist()", b"len(x)", 1)})
    report, verdicts = nightly(proven, code=0)
    assert verdicts == {"image": "no longer needed", "video": "still needed"}
    assert git(proven.root, "diff", "--name-only", "main", report["branch"]).split() == [
        "CHANGELOG.md",
        *(f"patches/2.0/{name}" for name in ("pin.toml", "requirements.txt", "series", "video.patch")),
        "patches/pins.toml",
    ]
    assert git(proven.root, "rev-list", "--count", f"main..{report['branch']}") == "1"
    git(proven.root, "switch", report["branch"])
    assert tomllib.loads((proven.root / "patches/pins.toml").read_text()) == {"default": "1.0", "tracking": "2.0"}
    assert "`image.patch` is dropped" in (proven.root / "CHANGELOG.md").read_text()
    proven.run("lint", "--pin", "all", "--base", "main")
    proven.run("release", "--pin", "tracking")


def test_a_branch_is_replaced_only_while_it_is_the_nightlys_alone(bench, tmp_path):
    commit_all(bench)

    def night(version):
        report = Report("1.0", version, "green")
        return commit_new_pin(Project(bench.root), Repository(bench.root), bench.folder, report)

    assert [night("2.0"), night("3.0")] == ["nightly/rebase"] * 2
    git(bench.root, "worktree", "add", tmp_path / "beside", "nightly/rebase")
    assert night("4.0") == "nightly/rebase-2"
    git(tmp_path / "beside", "commit", "--amend", "--message", "Mine")
    git(bench.root, "worktree", "remove", tmp_path / "beside")
    assert night("5.0") == "nightly/rebase-2"
    assert git(bench.root, "log", "--format=%s", "main..nightly/rebase") == "Mine"
    git(bench.root, "merge", "--no-ff", "--strategy=ours", "nightly/rebase")
    assert night("6.0") == "nightly/rebase"


def test_a_conflict_and_a_broken_test_are_told_apart(proven, index):
    proven.add(
        "faster.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"math.pi * squared", b"math.pi * squared * LIMIT"))
    )
    proven.add("harmless.patch", diff("vllm/new.py", None, b"X = 1\n"))
    upstream = MODEL.replace(b"x.tolist()", b"x.cpu().tolist()", 1).replace(b"LIMIT = 1", b"LIMIT = 2")
    index.release("2.0", {"vllm/model.py": upstream, "tests/test_limit.py": b"def test_nothing(): assert 1\n"})
    report, verdicts = nightly(proven, code=1)
    assert verdicts == {
        "image": "conflicts",
        "video": "still needed",
        "faster": "broke a test",
        "harmless": "still needed",
    }
    assert report["patches"][2]["detail"].endswith("test_model.py::test_area")


def test_a_new_sync_in_upstream_is_nobodys_fault(proven, index):
    (proven.folder / "budgets.toml").write_text('scenarios = ["only"]\n')
    index.release("2.0", {"vllm/model.py": MODEL + b"\n\ndef extra(x):\n    return x.item()\n"})
    report, verdicts = nightly(proven, code=1)
    assert set(verdicts.values()) == {"still needed"}
    assert "in extra" in report["problems"][0]


def test_a_patch_is_blamed_for_its_own_sync_unless_that_is_budgeted(proven, index):
    proven.add("reads.patch", diff("vllm/model.py", MODEL, MODEL + b"\n\ndef reads(x):\n    return x.item()\n"))
    proven.add(
        "waits.patch",
        diff("vllm/model.py", MODEL, MODEL.replace(b"    squared =", b"    0 and x.item()\n    squared =")),
    )
    budget = '[[site]]\nfile = "vllm/model.py"\nfunction = "reads"\nreason = "Needed."\nmax = { only = 1 }\n'
    (proven.folder / "budgets.toml").write_text(f"scenarios = []\n{budget}")
    index.release("2.0")
    verdicts = nightly(proven, code=1)[1]
    assert (verdicts["reads"], verdicts["waits"]) == ("still needed", "broke a test")


def test_a_patch_is_blamed_for_a_name_that_upstream_has_removed(proven, index):
    proven.add("lazy.patch", diff("vllm/lazy.py", None, b"def later():\n    from vllm.windows import A\n"))
    index.release("2.0", {"vllm/windows.py": b"B = 2\n"})
    report, verdicts = nightly(proven, code=1)
    assert verdicts == {"image": "still needed", "video": "still needed", "lazy": "broke a test"}
    assert "has no member `A`" in report["patches"][2]["detail"]


def test_a_patch_is_blamed_for_a_race(proven, index):
    proven.add("races.patch", diff("vllm/model.py", MODEL, MODEL + b"\n\ndef stages(x):\n    x.fill_(0)\n"))
    index.release("2.0")
    report, verdicts = nightly(proven, code=1)
    assert verdicts == {"image": "still needed", "video": "still needed", "races": "broke a test"}
    assert report["patches"][2]["detail"].endswith("may be in flight in stages (vllm/model.py)")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("import vllm.model\n", "import vllm.model, vllm.driver\n", "OSError: no libcuda (the log is "),
        ("def activate(self):\n", "def activate(self):\n        import vllm.driver\n", "OSError: no libcuda (the log"),
        ('">=1"', '"<2"', None),
    ],
)
def test_without_an_engine_the_other_checks_still_run(proven, index, old, new, cause):
    adapter = proven.root / "tests/models/adapters/tiny.py"
    adapter.write_text(adapter.read_text().replace(old, new))
    with (proven.root / "tests/models/test_model.py").open("a") as tests:
        tests.write("def test_engine():\n    from modelcheck.adapters import adapter\n    assert not adapter()\n")
    proven.add("lazy.patch", diff("vllm/lazy.py", None, b"def later():\n    from vllm.windows import A\n"))
    proven.add("engine.patch", diff("vllm/new.py", None, b"X = 1\n"), proof="test_engine")
    upstream = {
        "vllm/model.py": MODEL.replace(b"x.tolist()", b"x.cpu().tolist()", 1),
        "vllm/driver.py": b"raise OSError('no libcuda\\n\\nTry another machine.')\n",
        "vllm/windows.py": b"B = 2\n",
    }
    index.release("2.0", upstream)
    report, verdicts = nightly(proven, code=1)
    assert verdicts == {"image": "conflicts", "video": "still needed", "lazy": "broke a test", "engine": "untested"}
    assert (report["status"], len(report["problems"])) == ("adapter-failed", 1)
    (line,) = report["problems"][0].splitlines()
    assert line.startswith(f"No engine starts: {cause or ''}")


def test_a_night_without_an_engine_is_never_green(proven, index):
    adapter = proven.root / "tests/models/adapters/tiny.py"
    adapter.write_text(adapter.read_text().replace("import vllm.model\n", "import vllm.model, a_gpu_driver\n"))
    index.release("2.0")
    report, verdicts = nightly(proven, code=1)
    assert (report["status"], report["branch"], set(verdicts.values())) == ("adapter-failed", None, {"still needed"})


def test_an_environment_that_cannot_be_locked(bench, index):
    bench.add("faster.patch", FASTER_DIFF)
    index.release("2.0")
    index.release("3.0")
    report, verdicts = nightly(bench, "--onto", "2.0", code=1)
    assert report["onto"] == "2.0"
    assert (report["status"], verdicts) == ("environment-failed", {"faster": "untested"})


def test_uncommitted_patches_are_refused(bench, index):
    index.release("2.0")
    commit_all(bench)
    bench.add("faster.patch", FASTER_DIFF)
    assert "Commit or stash" in bench.run("nightly", code=2).err


def test_a_night_that_could_not_end_in_its_commit_does_not_start(bench, index):
    index.release("2.0")
    assert "not in a git repository with a commit" in bench.run("nightly", code=2).err
    git(bench.root, "init", "--initial-branch=main")
    assert "not in a git repository with a commit" in bench.run("nightly", code=2).err
    bench.run("pin", "2.0")
    (bench.root / "patches/pins.toml").write_text('tracking = "1.0"\n')
    commit_all(bench)
    assert "2.0 exists already. Make it `tracking`" in bench.run("nightly", code=2).err
    git(bench.root, "switch", "--create", "nightly/rebase")
    assert "replaces the branch nightly/rebase" in bench.run("nightly", code=2).err
    assert not (bench.root / ".work/nightly").exists()


@pytest.mark.own_environment
def test_early_warning_only_rebases(proven, tmp_path):
    (tmp_path / "main/vllm").mkdir(parents=True)
    (tmp_path / "main/vllm/model.py").write_bytes(MODEL.replace(b"x.tolist()", b"len(x)", 1))
    for command in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message", "Main"]):
        git(tmp_path / "main", *command)
    report, verdicts = nightly(proven, "--git", f"{tmp_path / 'main'}@main", code=1)
    assert (report["rebase_only"], verdicts) == (True, {"image": "conflicts", "video": "untested"})
    assert not (tmp_path / "cache/environments").exists()


@pytest.mark.parametrize("text", ["```\n@everyone <img src=x>\n```", "````` \x1b[2J"])
def test_upstreams_text_cannot_leave_its_block(text):
    report = Report("1.0", text, "red", [PatchReport(text, "conflicts", "conflict", text)], [text])
    tokens = MarkdownIt().enable("table").parse(markdown(report))
    outside_code = [
        child.content
        for token in tokens
        for child in token.children or [token]
        if child.type not in ("code_inline", "fence")
    ]
    assert not any("everyone" in text or "[2J" in text for text in outside_code)
    assert "\x1b" not in markdown(report)
