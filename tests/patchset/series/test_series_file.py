"""No name and no line ending makes `series` skip a patch."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vllm_patchset.series.folder import read_files, read_names, write_series
from vllm_patchset.system.errors import BadInput

_ENDINGS = st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", "\n\r", "\f", "\x85", "\u2028"])
_LINES = st.sampled_from(["{}", "  {}\t", "{}  # Why.", "# Why.", ""])


@settings(max_examples=60)
@given(st.lists(st.tuples(_LINES, _ENDINGS)), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_line_ending_gives_every_name_and_takes_one_more(tmp_path, lines, encoding):
    text = "".join(line.format(f"{number}.patch") + ending for number, (line, ending) in enumerate(lines))
    names = [f"{number}.patch" for number, (line, _) in enumerate(lines) if "{}" in line]
    for path in tmp_path.iterdir():
        path.unlink()
    (tmp_path / "series").write_bytes(text.rstrip().encode(encoding))
    assert read_names(tmp_path) == names
    write_series(tmp_path, dict.fromkeys([*names, "new.patch"], b""))
    assert read_names(tmp_path) == [*names, "new.patch"]
    assert (tmp_path / "series").read_text().count("# Why.") == text.count("# Why.")


@settings(max_examples=60)
@example("#4711.patch")
@given(st.text("a.#é \t\r\x85\ufeff/\\", max_size=4))
def test_a_name_reads_back_or_is_refused(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("pin")
    (folder / "series").write_text("")
    try:
        write_series(folder, {name: b"text"})
    except BadInput:
        assert [path.name for path in folder.iterdir()] == ["series"]
        assert not name.isalpha()
    else:
        assert read_files(folder) == {name: b"text"}


def test_a_stored_name_that_reads_as_a_comment_is_refused(tmp_path):
    (tmp_path / "series").write_text("#off.patch\n#4711.patch  # Why.\n")
    (tmp_path / "off.patch").write_text("")
    assert read_names(tmp_path) == []
    (tmp_path / "#4711.patch").write_text("")
    with pytest.raises(BadInput, match=r"series:2: #4711\.patch is a file here"):
        read_names(tmp_path)


def test_export_gives_each_commit_a_file_of_its_own_or_refuses(bench):
    bench.run("apply")
    for name, message in [("#4711.patch", "such as 4711.patch"), ("my fix.patch", "no space or slash")]:
        bench.commit(f"Add\n\nPatch-File: {name}", {"vllm/new.py": b"X = 1\n"})
        assert message in bench.run("export", code=2).err
        bench.git("reset", "--hard", "upstream")
    for number in range(2):  # A pin's folder has no such file yet, and may get one.
        bench.commit("Add\n\nPatch-File: budgets.toml", {f"vllm/new{number}.py": b"X = 1\n"})
    bench.run("export")
    assert read_names(bench.folder) == ["budgets.toml.patch", "budgets.toml-2.patch"]
