import io

from fake_vllm import MODEL
from vllm_patchset.series.folder import read_series
from workbench import FASTER, FASTER_DIFF, diff

NEW_FILE = diff("vllm/new.py", None, b"X = 1\n")


def test_a_bare_diff_gets_a_header_that_lint_only_warns_about(bench, tmp_path):
    (tmp_path / "My fix (2).diff").write_bytes(FASTER_DIFF)
    bench.run("import", tmp_path / "My fix (2).diff")
    assert (bench.folder / "series").read_text() == "My-fix-2.patch\n"
    assert "\nUpstream-Status: Pending\nProof: none (" in (bench.folder / "My-fix-2.patch").read_text()
    warnings = bench.run("lint").out
    assert warnings.startswith("warning: ")
    assert "My-fix-2.patch has `Proof: none`" in warnings
    bench.run("apply")
    bench.run("export", "--check")


def test_a_mailbox_keeps_its_authors_and_messages(bench, tmp_path):
    bench.run("apply")
    subject = "Use a power, with a subject so long that git folds it over two lines of the mail: ünïcode"
    for author, message, files in [
        (
            "Åse, First <first@example.invalid>",
            f"{subject}\n\nWhy.\n\n- a list\n\nProof: none (mine)",
            {"vllm/model.py": FASTER},
        ),
        ("Second <second@example.invalid>", "Add a file\n\nBecause.", {"vllm/new.py": b"X = 1\n"}),
    ]:
        bench.commit(message, files)
        bench.git("commit", "--amend", "--no-edit", "--author", author)
    (tmp_path / "two.mbox").write_text(bench.git("format-patch", "--stdout", "--cover-letter", "upstream") + "\n")
    expected = bench.git("log", "--format=%an %ae %aI %s %T", "upstream..")

    bench.run("import", tmp_path / "two.mbox")
    assert (bench.folder / "series").read_text() == "two-1.patch\ntwo-2.patch\n"
    bench.run("apply", "--force")
    assert bench.git("log", "--format=%an %ae %aI %s %T", "upstream..") == expected
    assert bench.git("log", "-1", "--format=%b", "HEAD~").startswith("Why.\n\n- a list\n\nProof: none (mine)\n")


def test_all_or_none(bench, tmp_path):
    (tmp_path / "good.diff").write_bytes(NEW_FILE)
    (tmp_path / "bad.diff").write_bytes(diff("vllm/model.py", FASTER, MODEL))
    before = bench.snapshot()
    assert "bad.diff:3" in bench.run("import", tmp_path / "good.diff", tmp_path / "bad.diff", code=1).err
    assert "No such file" in bench.run("import", tmp_path / "good.diff", tmp_path / "absent.diff", code=2).err
    assert bench.snapshot() == before


def test_a_diff_that_puts_back_the_line_that_it_removes_is_refused(bench, tmp_path):
    (tmp_path / "same.diff").write_bytes(FASTER_DIFF.replace(b"radius**2", b"radius * radius"))
    before = bench.snapshot()
    assert "same.diff:1: this patch changes nothing" in bench.run("import", tmp_path / "same.diff", code=2).err
    assert bench.snapshot() == before


def test_each_file_stands_on_those_before_it_and_overwrites_none(bench, tmp_path):
    bench.add("fix.patch", FASTER_DIFF)
    before = (bench.folder / "fix.patch").read_bytes()
    (tmp_path / "fix.diff").write_bytes(NEW_FILE)
    (bench.folder / "here.patch").write_bytes(diff("vllm/new.py", b"X = 1\n", b"X = 2\n"))
    bench.run("import", tmp_path / "fix.diff", bench.folder / "here.patch")
    assert (bench.folder / "series").read_text().split() == ["fix.patch", "fix-2.patch", "here.patch"]
    assert (bench.folder / "fix.patch").read_bytes() == before


def test_standard_input_with_a_status_and_a_directory(bench, monkeypatch):
    def run(*options, code=0):
        text = "Upstream-Status: Pending\n" + diff("new.py", None, b"X = 1\n").decode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
        return bench.run("import", *options, "-", code=code).err

    assert "--directory" in run(code=2)
    assert "Submitted <url>" in run("--directory", "vllm", "--status", "Submitted", code=2)
    assert "its status was `Pending`" in run("--directory", "vllm", "--status", "Inappropriate ours alone")
    (patch,) = read_series(bench.folder)
    assert (patch.name, patch.diffs[0].path) == ("change-vllm-new.py.patch", "vllm/new.py")
    assert patch.message.trailers("Upstream-Status") == ["Inappropriate ours alone"]


def test_a_message_with_a_rule_and_a_quoted_diff_survives_git_am_and_export(bench, tmp_path):
    bench.run("apply")
    message = f"Add a file\n\nOnly in eager mode: it stalls.\n\n---\n\nTry:\n\n{FASTER_DIFF.decode()}\n\nAcked-by: Bo"
    bench.commit(message, {"vllm/new.py": b"X = 1\n"})
    (tmp_path / "fix.patch").write_text(bench.git("format-patch", "--stdout", "upstream") + "\n")
    assert "quotes a diff" in bench.run("import", tmp_path / "fix.patch").err
    bench.run("apply", "--force")
    bench.run("export", "--check")
    bench.git("reset", "--hard", "upstream")
    bench.git("am", bench.folder / "fix.patch")
    assert bench.git("diff", "--name-only", "upstream") == "vllm/new.py"
    assert bench.git("log", "-1", "--format=%(trailers:key=Acked-by)") == "Acked-by: Bo"
    assert "> +    squared = radius**2" in bench.git("log", "-1", "--format=%b")
