"""`scripts/tables`. tests/release holds the published counts to the real ones."""

import pytest

import faked_tool
from fake_vllm import MODEL
from upkeep import PROJECT, tables
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import CheckFailed
from workbench import diff


@pytest.mark.parametrize("version", sorted(tables.published_syncs(PROJECT)))
def test_the_page_lists_each_pins_patches(version):
    section = tables.pin_section(PROJECT.pin(version), tables.published_syncs(PROJECT)[version])
    assert section in (PROJECT.root / tables.COUNTS).read_text(), "Run scripts/tables."


def test_a_new_patch_needs_only_its_changelog_entry(locked):
    (page := locked.root / tables.COUNTS).parent.mkdir()
    page.write_text(f"Mine\n\n{tables.MARK}## vLLM 0.9\n\nGone.\n")
    (locked.root / "CHANGELOG.md").write_text("## vLLM 1.0 series, revision 2\n\n## vLLM 1.0.1 series, revision 7\n")
    project = Project(locked.root)
    with faked_tool.installed_with(locked.harness):
        tables.write_tables(project, ["default"])
        text = page.read_text()
        assert text.startswith(f"Mine\n\n{tables.MARK}## vLLM 1.0\n")
        assert "| `video` | Change video.patch | Pending |" in text
        assert " | 0 |\n" in tables.published_syncs(project)["1.0"] + "\n"
        assert project.pin().revision == 2
        assert "video.patch" in (locked.folder / "budgets.toml").read_text()
        tables.write_counts(project, {})
        assert page.read_text() == text

        locked.add("slow.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"pi * squared", b"pi * squared.item()")))
        with pytest.raises(CheckFailed, match="sync more than on stock"):
            tables.write_tables(project, ["default"])
