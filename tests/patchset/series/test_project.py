"""Running the tool where there is no project of one's own."""

import pytest

from vllm_patchset import cli
from vllm_patchset.series.project import Project
from workbench import FASTER_DIFF, Workbench


@pytest.mark.parametrize("words", ["pin 2.0", "import fix.diff", "export", "rebase --onto 2.0", "nightly", "update"])
def test_the_bundled_series_is_never_written_to(bench, index, tmp_path, monkeypatch, capsys, words):
    index.release("2.0")
    (tmp_path / "fix.diff").write_bytes(FASTER_DIFF)
    monkeypatch.setattr(Project, "bundled", classmethod(lambda cls: cls(bench.root, read_only=True)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["vllm-patchset", *words.split()])
    before = bench.snapshot()
    assert cli.run() == 2
    assert "read-only. Start your own with `vllm-patchset init`" in capsys.readouterr().err
    assert bench.snapshot() == before


def test_a_folder_without_a_pin_says_how_to_start_one(tmp_path):
    assert "holds no pin. Start one with `vllm-patchset pin VERSION`" in Workbench(tmp_path).run("apply", code=2).err
