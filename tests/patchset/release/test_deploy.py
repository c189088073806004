"""The `overlay` command, and what `release` delivers for a deployment."""

import hashlib
import json
import re
import subprocess
import sys
import zipfile

from vllm_patchset.upstream.pin import this_machine
from workbench import FASTER_DIFF, HEADER, Workbench, diff


def apply(overlay, official, site):
    with zipfile.ZipFile(official) as archive:
        archive.extractall(site)
    return subprocess.run([sys.executable, "-S", overlay, "--target", site], capture_output=True, text=True)


def test_release_delivers_the_overlay_and_lists_its_patches(locked, index, tmp_path):
    locked.add("faster.patch", FASTER_DIFF, HEADER.replace("Pending", "Backport from 1.1"))
    result = locked.run("release")
    dist, version = result.path.parent, result.path.name.split("-")[1]
    overlay = dist / f"vllm-{version}.overlay.pyz"
    assert overlay.read_bytes() == locked.run("overlay", "--out", tmp_path / "again").path.read_bytes()
    assert apply(overlay, index.file("vllm-1.0-py3-none-any.whl"), tmp_path / "site").returncode == 0
    assert b"tolist" not in (tmp_path / "site/vllm/model.py").read_bytes()

    digest = hashlib.sha256(overlay.read_bytes()).hexdigest()
    assert f"{digest}  {overlay.name}\n" in (dist / "SHA256SUMS").read_text()
    report = json.loads((dist / f"report-{version}.json").read_text())
    assert report["overlay"] == {"file": overlay.name, "sha256": digest}
    patches = [
        ("image.patch", "Change image.patch", "Pending"),
        ("video.patch", "Change video.patch", "Pending"),
        ("faster.patch", "Change faster.patch", "Backport from 1.1"),
    ]
    assert [(each["name"], each["subject"], each["status"]) for each in report["patches"]] == patches
    for text in (result.out, (dist / f"report-{version}.txt").read_text()):
        assert re.findall(r"(?m)^ +(\S+\.patch)  +(Change \S+)  +(.+)$", text) == patches


def test_each_processor_has_its_own_overlay(index, tmp_path):
    ours, other = (f"cp38-abi3-linux_{machine}" for machine in (this_machine(), "riscv64"))
    index.release("1.1", tags=[ours, other])
    bench = Workbench(tmp_path / "project", "1.1")
    bench.run("pin", "1.1")
    bench.add("faster.patch", FASTER_DIFF)
    assert len(bench.run("overlay", "--platform=all").out.splitlines()) == 2
    (overlay,) = bench.root.glob("dist/untested/vllm-1.1+*.riscv64.overlay.pyz")
    assert apply(overlay, index.file(f"vllm-1.1-{other}.whl"), tmp_path / "theirs").returncode == 0
    refused = apply(overlay, index.file(f"vllm-1.1-{ours}.whl"), tmp_path / "ours")
    assert (refused.returncode, "--platform CPU" in refused.stderr) == (1, True)


def test_a_series_that_needs_a_compiler_has_no_overlay(bench):
    bench.add("kernel.patch", diff("csrc/kernel.cu", b"int kernel() { return 1; }\n", b"int kernel() { return 2; }\n"))
    assert "csrc/kernel.cu is compiled code" in bench.run("overlay", code=2).err
    assert not (bench.root / "dist").exists()
