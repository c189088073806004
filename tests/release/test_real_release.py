"""The releases of 0.11.0 and the default pin, made by the tool as installed outside this checkout."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest

from real_tool import commit_all, run, tool
from upkeep.tables import published_syncs
from vllm_patchset.checks.footprint import footprint
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import run_uv
from vllm_patchset.series.folder import read_names
from vllm_patchset.series.reasons import load_reasons
from vllm_patchset.series.replay import replay
from vllm_patchset.system import cache
from vllm_patchset.upstream.environment import interpreter
from vllm_patchset.wheel.candidate import stock_folder

OWN_PATCH = """\
Add a greeting

A patch of one's own.

Upstream-Status: Inappropriate it is a test
Proof: proofs/test_greeting.py::test_greeting
"""
OWN_PROOF = """
import importlib.util

def test_greeting(device):
    assert importlib.util.find_spec("vllm.greeting")
    assert importlib.import_module("vllm.greeting").TEXT == "hello"
"""


@pytest.fixture
def clone(project, tmp_path, pytestconfig):
    """A repository with the files of this one, committed or not."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=project.root).out
    for name in filter(lambda name: (project.root / name).is_file(), listing.split("\0")):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project.root / name, tmp_path / "clone" / name)
    if not pytestconfig.getoption("--release"):  # Upstream's named tests, and only the very nearest.
        for pin in (tmp_path / "clone/patches").glob("*/pin.toml"):
            pin.write_text(pin.read_text().replace("[checks]", "[checks]\nupstream_seconds = 10"))
    run("git", "init", folder=tmp_path / "clone")
    commit_all(tmp_path / "clone", "All")
    return tmp_path / "clone"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "an émpty folder").mkdir()
    yield tmp_path / "an émpty folder"
    shutil.rmtree(tmp_path / "an émpty folder/dist", ignore_errors=True)


def install(project, source, target):
    run_uv(Index(), "venv", "--python", sys.executable, target)
    limits = project.root / "scripts/constraints.txt"
    run_uv(Index(), "pip", "install", "--python", target / "bin/python", "--constraints", limits, source)
    return target / "bin/vllm-patchset"


def build_tool_wheel(clone):
    run_uv(Index(), "build", "--wheel", "--python", sys.executable, clone)
    return next(clone.glob("dist/*.whl"))


def table_rows(markdown):
    return re.findall(r"^\| `(\S+)` \| (\d+) \| (\d+) \|$", markdown, re.MULTILINE)


def check_docs(project, pin, summary):
    published = published_syncs(project).get(pin.version)
    if published is None and pin.version == project.roles()["tracking"] != project.roles()["default"]:
        return  # A pin that the nightly has just made has no section yet.
    assert table_rows(published) == re.findall(r"^(\S+) +(\d+) +(\d+)$", summary, re.MULTILINE), "Run scripts/tables."


def check_reach(pin, reach):
    """Whatever no test ran has a written reason, and no reason outlives its function."""
    assert [each for each in reach["unreached"] if each["reason"] is None] == []
    changed = {(each.file, each.name) for each in footprint(replay(pin, Index())).functions}
    assert {(file, function) for file, function, _ in load_reasons(pin.folder)} <= changed


def check_overlay(project, pin, wheel, site):
    """The delivered overlay turns the installed official wheel, here as links to it, into the delivered one."""
    stock = stock_folder(project, replay(pin, Index()), interpreter(pin, Index()), Index(), None)
    shutil.copytree(stock, site, copy_function=os.symlink)
    (overlay,) = wheel.parent.glob("*.overlay.pyz")
    assert overlay.stat().st_size < wheel.stat().st_size / 100
    run(sys.executable, "-S", overlay, "--target", site, folder=site)
    with zipfile.ZipFile(wheel) as ours:  # The overlay has hashed the binaries, which are too large to read again.
        names = [name for name in ours.namelist() if not name.endswith(("/", "/RECORD", ".so"))]
        assert [name for name in names if (site / name).read_bytes() != ours.read(name)] == []
    assert len(list(site.glob("vllm-*.dist-info"))) == 1


def check_release(project, pin, command, folder):
    result = run(command, "release", "--pin", pin.version, folder=folder)
    wheel = result.path
    assert list(folder.glob("dist/*.whl")) == [wheel]
    assert " 0 that no test runs" in result.out, result.out
    assert "has no proof" not in result.out
    assert "byte for byte" in run(command, "verify", wheel, folder=folder).out
    run("sha256sum", "--check", "SHA256SUMS", folder=wheel.parent)
    (requirements,) = wheel.parent.glob("requirements-*.txt")
    assert not re.search(r"(?m)^(pytest|datasets)==", requirements.read_text())
    options = ("--dry-run", "--require-hashes", "--target", folder / "site", "--python", interpreter(pin, Index()))
    run_uv(Index(), "pip", "install", *options, "-r", requirements)  # It fails if a dependency is missing.

    with zipfile.ZipFile(wheel) as ours, zipfile.ZipFile(Index().fetch(pin.wheel_for_this_machine())) as theirs:
        members = [{(info.filename, info.CRC, info.compress_size) for info in one.infolist()} for one in (ours, theirs)]
    changed = {name for name, _, _ in members[0] ^ members[1] if ".dist-info/" not in name}
    patched = run("git", "diff", "--name-only", "upstream", "--", "vllm", folder=folder / ".work" / pin.version).out
    assert changed == {*patched.split(), "vllm/_version.py"}
    check_overlay(project, pin, wheel, folder / "overlaid")
    check_docs(project, pin, result.out)
    report = json.loads(next(wheel.parent.glob("report-*.json")).read_text())
    assert all(about["ran"] for about in report["checks"].values())
    check_reach(pin, report["reach"])
    return report


@pytest.mark.releases("0.11.0")
def test_from_a_wheel_the_bundled_series_is_released_in_an_empty_folder(project, clone, folder, tmp_path):
    command = install(project, build_tool_wheel(clone), tmp_path / "töol venv")
    assert not list(tmp_path.glob("töol venv/lib/*/site-packages/matplotlib"))
    shutil.rmtree(clone)
    report = check_release(project, project.pin("0.11.0"), command, folder)
    assert report["model_tests"]["proven"] == read_names(project.pin("0.11.0").folder)


@pytest.mark.releases("tracking")
def test_from_a_git_url_init_starts_a_series_that_takes_a_new_patch(project, clone, folder, tmp_path):
    command = install(project, f"vllm-patchset @ git+{clone.as_uri()}", tmp_path / "töol venv")
    run(command, "init", folder=folder)
    assert not list(folder.rglob("modelcheck"))
    commit = run("git", "rev-parse", "HEAD", folder=clone).out
    assert (folder / "scripts/tool.txt").read_text().endswith(f"git+{clone.as_uri()}@{commit}")
    checkout = run(command, "apply", "--pin", "tracking", folder=folder).path
    (checkout / "vllm/greeting.py").write_text('TEXT = "hello"\n')
    commit_all(checkout, OWN_PATCH)
    (folder / "proofs").mkdir()
    (folder / "proofs/test_greeting.py").write_text(OWN_PROOF)
    run(command, "export", "--pin", "tracking", folder=folder)
    run(command, "lint", "--pin", "tracking", folder=folder)
    report = check_release(project, project.pin("tracking"), command, folder)
    assert report["model_tests"]["proven"][-1] == "add-a-greeting.patch"
    assert "test_outputs.py::test_equal_to_stock" in next(folder.glob(".work/logs/*/models-patched.log")).read_text()


def test_the_installed_counter_and_its_plugin_need_only_torch(project, clone, folder):
    run_uv(Index(), "pip", "install", "--no-deps", "-p", sys.executable, "-t", folder, build_tool_wheel(clone))
    (folder / "test_mine.py").write_text(
        "import torch\n"
        "def test_mine(sync_log):\n    torch.ones(1, device='cuda').item()\n    assert sync_log.count == 1\n"
    )
    clean = [f"--unset={name}" for name in os.environ if name.startswith(("PYTHON", "PYTEST"))]
    python = ("env", *clean, f"PYTHONPYCACHEPREFIX={cache.root() / 'bytecode'}", interpreter(project.pin(), Index()))
    assert "1 passed" in run(*python, "-m", "pytest", "test_mine.py", folder=folder).out


def test_a_planted_sync_stops_the_release(series_copy):
    file = tool(series_copy, "apply", "--pin", "0.11.0").path / "vllm/model_executor/models/qwen3_vl.py"
    lines = file.read_text().splitlines(keepends=True)
    number = lines.index("        hidden_states = hidden_states + pos_embeds\n") + 1
    lines.insert(number - 1, "        pos_embeds.sum().item()\n")
    file.write_text("".join(lines))
    commit_all(file.parent, "Plant a sync")
    tool(series_copy, "export", "--pin", "0.11.0")
    pin = series_copy / "patches/0.11.0/pin.toml"
    pin.write_text(pin.read_text().replace("[checks]", '[checks]\nscenarios = ["qwen3-vl-1-image-flash"]'))

    error = tool(series_copy, "release", "--pin", "0.11.0", code=1).err
    assert f"a new sync at vllm/model_executor/models/qwen3_vl.py:{number} in forward: 1 x item" in error
    assert not (series_copy / "dist").exists()


def test_a_race_that_stock_does_not_have_fails_the_checks(series_copy):
    """Stock's Gemma 4 waits in its encoder, which hides FlashAttention's race. Our patch does not wait."""
    folder = series_copy / "patches/0.36.0"
    (folder / "series").write_text("encoder-host-fields.patch\ngemma4-patch-counts-from-host.patch\n")
    patch = folder / "gemma4-patch-counts-from-host.patch"
    patch.write_text(patch.read_text().replace("Requires: flash-attn-image-ranges-race\n", ""))

    assert "is a faulty revision" in tool(series_copy, "release", "--pin", "0.36.0", code=1).err
    words = ("test", "--pin", "0.36.0", "--scenario", "gemma4-steps-flash-depth-2")
    error = " ".join(tool(series_copy, *words, code=1).err.split())
    assert "rewritten while its copy may be in flight: vllm/v1/attention/backends/flash_attn.py" in error
    assert not (series_copy / "dist").exists()
