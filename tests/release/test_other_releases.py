"""A team's own patches on releases that this project does not pin, with no adapter and no budgets of its own."""

import json
import re

import pytest

from real_tool import commit_all, tool

FILE = "vllm/v1/core/block_pool.py"
FREE = "self.free_block_queue.num_free_blocks"
MESSAGE = "{}\n\nIt is a test.\n\nUpstream-Status: Inappropriate it is a test\nProof: none (it is a test)\n"


def change(folder, subject, old, new):
    file = tool(folder, "apply").path / FILE
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
    commit_all(file.parent, MESSAGE.format(subject))
    tool(folder, "export")


@pytest.mark.usefixtures("any_index")
@pytest.mark.parametrize(("version", "has_engine"), [("0.19.1", False), ("0.33.0", True), ("0.34.0", True)])
def test_a_harmless_patch_is_released_and_a_broken_backport_is_not(
    project, tmp_path, pytestconfig, version, has_engine
):
    if not pytestconfig.getoption("--other-releases"):
        pytest.skip("a third release's environment, of 9 GB: pass --other-releases")
    assert ("No engine can run" in tool(tmp_path, "-C", ".", "pin", version).err) == (not has_engine)
    tool(tmp_path, "lock")
    change(tmp_path, "Count the free blocks as an int", f"return {FREE}", f"return int({FREE})")
    tool(tmp_path, "lint")
    released = tool(tmp_path, "release")
    print(released.out)
    report = json.loads(next(tmp_path.glob("dist/report-*.json")).read_text())
    not_run = [stage for stage, about in report["checks"].items() if not about["ran"]]
    assert not_run == ([] if has_engine else ["engine", "syncs", "model_tests"])
    assert ("No engine ran" in released.out) == (not has_engine)
    assert min(report["loading"]["imported"], report["upstream_tests"]["passed"], report["reach"]["functions"]) > 0
    row = re.search(rf"(?m)^\| {re.escape(version)} .*", (project.root / "docs/checks.md").read_text())[0]
    assert (f"{len(report['syncs']['scenarios'])} scenarios" if has_engine else "no engine") in row
    released.path.unlink()

    # As a backport does that needs a module of a later release.
    lazy = "    def never_called(self):\n        from vllm.v1.token_buffer_v2 import Buffer\n\n"
    change(tmp_path, "Backport a change without the one before it", "    def get_usage", f"{lazy}    def get_usage")
    assert "`vllm.v1.token_buffer_v2`" in tool(tmp_path, "release", code=1).err
    change(tmp_path, "Import it at the top too", "\nlogger = ", "\nimport vllm.v1.token_buffer_v2\n\nlogger = ")
    assert "No module named 'vllm.v1.token_buffer_v2'" in tool(tmp_path, "release", code=1).err
    assert not list(tmp_path.glob("dist/*.whl"))
