"""A repository that vllm-patchset 0.2.0's `init` made, with its copy of modelcheck, and a patch and proof of its own.

The archive has what that `init` wrote to tests/models/ and patches/0.11.0/, from commit 4042614. The lock is left
out: today's spares the test a third environment.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from real_tool import commit_all, tool
from vllm_patchset.series.folder import read_files
from vllm_patchset.series.origin import content, is_mergeable, load_snapshots
from vllm_patchset.series.project import Project
from vllm_patchset.series.starter import write_file
from vllm_patchset.update.run import RELEASED

PATCH = """\
Mark the projector

A patch of one's own.

Upstream-Status: Inappropriate it is a test
Proof: tests/models/test_mine.py::test_the_projector_is_marked
"""
PROOF = """
import pytest

from modelcheck.requests import Image, Request


@pytest.mark.proof
def test_the_projector_is_marked(engine, watch, device):
    gemma = engine("gemma3", pan_and_scan=True)
    with watch(gemma.model.multi_modal_projector, "forward") as calls:
        (answer,) = gemma.generate(Request("Look: ", Image(128, 96, seed=1)))
    assert (answer.finished, calls[0].log.sites) == (True, [])
    assert hasattr(gemma.model.multi_modal_projector, "MARK")
"""
CLASS = "class Gemma3MultiModalProjector(nn.Module):\n"


def keep_one_patch(folder):
    """The whole of it takes as long as a release of today's series."""
    pin = folder / "patches/0.11.0"
    (pin / "series").write_text("gemma3-crops-from-shapes.patch\n")
    for path in pin.glob("*.patch"):
        if path.name != "gemma3-crops-from-shapes.patch":
            path.unlink()


def test_it_is_told_to_update_and_then_passes(project, tmp_path, request):
    is_whole = request.config.getoption("--whole-old-repository")
    with tarfile.open(Path(__file__).with_name("data") / "init-0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if not is_whole:
        keep_one_patch(tmp_path)
    shutil.copy(project.patches / "0.11.0/requirements.txt", tmp_path / "patches/0.11.0")
    with (tmp_path / "patches/0.11.0/pin.toml").open("a") as pin:
        pin.write("\n[checks]\nupstream_seconds = 0\n")
    file = tool(tmp_path, "apply").path / "vllm/model_executor/models/gemma3_mm.py"
    file.write_text(file.read_text().replace(CLASS, f"{CLASS}    MARK = True\n"))
    commit_all(file.parent, PATCH)
    (tmp_path / "tests/models/test_mine.py").write_text(PROOF)
    tool(tmp_path, "export")
    assert "vllm-patchset update" in tool(tmp_path, "test", code=2).err

    (changed := tmp_path / "tests/models/modelcheck/mine.py").write_text("X = 1\n")
    assert "mine.py: you have changed or added it" in tool(tmp_path, "update", code=1).err
    changed.unlink()
    assert "added: patches/0.11.0/pipeline-inputs-race.patch" in tool(tmp_path, "update").out
    assert not (tmp_path / "tests/models/modelcheck").exists()
    tool(tmp_path, "lint")
    words = ["release"] if is_whole else ["test", "tests/models", "-k", "crop_counts or projector or early_stage"]
    assert f"{11 if is_whole else 3} fail on stock and pass patched" in tool(tmp_path, *words).out


@pytest.mark.parametrize("number", range(len(load_snapshots(RELEASED))))
def test_what_each_release_handed_out_updates_to_todays(project, tmp_path, number):
    snapshot = load_snapshots(RELEASED)[number]
    for path in filter(is_mergeable, snapshot):
        write_file(tmp_path / path, content(snapshot, path))
    tool(tmp_path, "update", "--add", "*")
    for version in Project(tmp_path).versions():
        assert read_files(tmp_path / "patches" / version) == read_files(project.patches / version)
    assert tool(tmp_path, "update", "--check").out.startswith("Up to date.")
