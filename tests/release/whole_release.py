"""Installing the tool outside this checkout, and all that must hold of a release that it makes."""

import json
import os
import re
import shutil
import sys
import zipfile

from real_tool import run
from upkeep.tables import published_syncs
from vllm_patchset.checks.footprint import footprint
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import run_uv
from vllm_patchset.series.reasons import load_reasons
from vllm_patchset.series.replay import replay
from vllm_patchset.upstream.environment import interpreter
from vllm_patchset.wheel.candidate import stock_folder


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
