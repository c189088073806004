import pytest

from workbench import FASTER_DIFF, HEADER, diff, git

PROVEN = HEADER.replace("none (a fixture)", "tests/test_mine.py::TestSpeed::test_it[1]")


@pytest.fixture
def sound(bench):
    (bench.root / "tests").mkdir()
    (bench.root / "tests/test_mine.py").write_text("class TestSpeed:\n    def test_it(self): ...\n")
    bench.add("faster.patch", FASTER_DIFF, PROVEN)
    assert bench.run("lint").out == ""
    return bench


def test_every_problem_is_reported_at_once(sound):
    def new(name, text=b"X = 1\n"):
        return diff(f"vllm/{name}.py", None, text)

    def mail(body):
        return f"From {'1' * 40} Mon Sep 17 00:00:00 2001\n{PROVEN}".encode() + body

    sound.add("copy.patch", FASTER_DIFF, PROVEN)
    sound.add("mute.patch", new("a"), PROVEN.replace("It stalls, and this is safe.", ""))
    sound.add("status.patch", new("b"), PROVEN.replace("Pending", "Submitted"))
    sound.add("unproven.patch", new("c"), HEADER.replace("Proof: none (a fixture)\n", ""))
    sound.add("no-test.patch", new("d"), PROVEN.replace("test_it", "test_other"))
    sound.add("no-file.patch", new("e"), PROVEN.replace("test_mine", "test_theirs"))
    sound.add("bad-test.patch", new("h"), PROVEN.replace("test_mine", "test_broken"))
    (sound.root / "tests/test_broken.py").write_text("def (\n")
    sound.add("two.patch", mail(new("i")) + mail(new("j")), header="")
    sound.add("syntax.patch", new("f", b"def (\n"), PROVEN)
    sound.add("cut.patch", FASTER_DIFF[:-40], PROVEN)
    (sound.folder / "stray.patch").write_bytes(new("g"))
    (sound.folder / "budgets.toml").write_text("[[site]]\n")
    with (sound.folder / "series").open("a") as series:
        series.write("absent.patch\nmute.patch\n")
    lines = sound.run("lint", code=1).out.splitlines()
    expected = [
        ("copy.patch", "duplicate of faster.patch"),
        ("mute.patch", "gives no reason"),
        ("mute.patch", "more than once"),
        ("status.patch", "Upstream-Status"),
        ("unproven.patch", "needs `Proof:`"),
        ("no-test.patch", "names no test"),
        ("no-file.patch", "names no test"),
        ("bad-test.patch", "the proof's file does not parse"),
        ("two.patch", "a mailbox of 2 patches"),
        ("syntax.patch", "vllm/f.py does not parse"),
        ("cut.patch", "cut off"),
        ("stray.patch", "not in `series`"),
        ("absent.patch", "does not exist"),
        ("budgets.toml", "`file` must be"),
    ]
    assert [pair for pair in expected if not any(all(part in line for part in pair) for line in lines)] == []
    assert len(lines) == len(expected)


def test_budgets_that_leave_a_limit_in_doubt_are_errors(bench):
    site = '[[site]]\nfile = "vllm/model.py"\nfunction = "area"\nreason = "It must."\nmax = { video = 1 }\n'
    for text, cause in {
        f"scenarios = []\n{site}{site}": "number 2: area is listed twice for video",
        site: "has no list of `scenarios`",
    }.items():
        (bench.folder / "budgets.toml").write_text(text)
        assert cause in bench.run("lint", code=1).out


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def released(sound):
    (sound.root / "CHANGELOG.md").write_text("# Changelog\n\n## vLLM 1.0 series, revision 1\n")
    git(sound.root, "init")
    git(sound.root, "add", ".")
    git(sound.root, "commit", "--message", "Release")
    return sound


def test_a_changed_series_needs_a_revision_and_an_entry(released):
    edit(released.folder / "faster.patch", "It stalls", "Reworded")
    released.run("lint")
    edit(released.folder / "faster.patch", "**2", "**2.0")
    assert "raise `revision` to 2" in released.run("lint", code=1).out
    edit(released.folder / "pin.toml", "revision = 1", "revision = 2")
    assert "CHANGELOG.md" in released.run("lint", code=1).out
    edit(released.root / "CHANGELOG.md", "\n\n", "\n\n## vLLM 1.0 series, revision 2\n\n")
    released.run("lint")


def test_the_last_release_is_the_latest_tag_or_the_given_base(released):
    git(released.root, "tag", "v1")
    edit(released.folder / "faster.patch", "**2", "**2.0")
    git(released.root, "commit", "--all", "--message", "Slip it in")
    assert "since v1" in released.run("lint", code=1).out
    released.run("lint", "--base", "HEAD")
    assert "names no commit" in released.run("lint", "--base", "nowhere", code=2).err


def test_a_pin_that_was_never_released_needs_no_new_revision(sound):
    (sound.root / "CHANGELOG.md").write_text("# Changelog\n\n## vLLM 1.0.1 and 11.0 series\n")
    git(sound.root, "init")
    git(sound.root, "add", ".")
    git(sound.root, "commit", "--message", "Start")
    edit(sound.folder / "faster.patch", "**2", "**2.0")
    assert sound.run("lint").out == ""
    git(sound.root, "tag", "v1")
    assert "raise `revision` to 2" in sound.run("lint", code=1).out
