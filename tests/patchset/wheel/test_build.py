import hashlib
import json
import re
import shutil
import subprocess
import sys
import types
import zipfile

import pytest
import uv
from installer.sources import WheelFile

from fake_vllm import MODEL, source_files
from workbench import FASTER, diff

OFFICIAL = "vllm-1.0-py3-none-any.whl"


def raw_members(path):
    """Each member's mode and compressed bytes, with the version taken out of its name."""
    data, members = path.read_bytes(), {}
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            start = info.header_offset + 30 + len(info.filename.encode())
            name = re.sub(r"^vllm-.*\.dist-info", "INFO", info.filename)
            stored = archive.read(info) if name.startswith("INFO") else data[start : start + info.compress_size]
            members[name] = info.external_attr, stored
    return members


def test_only_patched_files_version_and_records_differ(patched, index):
    wheel = patched.run("build").path
    assert wheel.parent == patched.root / "dist/untested"
    assert re.fullmatch(r"vllm-1\.0\+patchset\.1\.g[0-9a-f]{8}-py3-none-any\.whl", wheel.name)
    ours, theirs = raw_members(wheel), raw_members(index.file(OFFICIAL))
    assert {name for name in ours | theirs if ours.get(name) != theirs.get(name)} == {
        *("vllm/model.py", "vllm/a,b.py", "vllm/windows.py", "vllm/_version.py"),
        *("INFO/METADATA", "INFO/RECORD", "INFO/patchset.json"),
        *("INFO/sboms/vllm-patchset.cdx.json", "INFO/licenses/NOTICE.patchset"),
    }
    with WheelFile.open(wheel) as source:
        source.validate_record()


def test_the_record_names_the_official_wheel_and_each_changed_file(patched, index):
    with WheelFile.open(patched.run("build").path) as source:
        record = json.loads(source.read_dist_info("patchset.json"))

    def sha256(data):
        return hashlib.sha256(data).hexdigest()

    assert record["upstream"]["wheel"] == {"file": OFFICIAL, "sha256": sha256(index.file(OFFICIAL).read_bytes())}
    assert [(file["path"], file["official_sha256"], file["patched_sha256"]) for file in record["files"]] == [
        ("vllm/a,b.py", None, sha256(b"X = 1\n")),
        ("vllm/model.py", sha256(MODEL), sha256(FASTER)),
        ("vllm/windows.py", sha256(source_files("1.0")["vllm/windows.py"]), None),
    ]


@pytest.mark.parametrize("installer", [[sys.executable, "-m", "pip"], [uv.find_uv_bin(), "pip"]], ids=["pip", "uv"])
def test_the_wheel_installs_and_reports_its_version(patched, tmp_path, installer):
    wheel, target = patched.run("build").path, tmp_path / "site"
    python = [] if installer[0] == sys.executable else ["--python", sys.executable]
    subprocess.run([*installer, "install", "-q", "--no-deps", "--no-index", *python, "-t", target, wheel], check=True)
    script = "import vllm, importlib.metadata as m; print(vllm.__version__, m.version('vllm'), vllm.__version_tuple__)"
    version = wheel.name.split("-")[1]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=target, text=True)
    assert printed == f"{version} {version} (1, 0, '{version[4:]}')\n"
    assert (target / "vllm/vllm-rs").stat().st_mode & 0o100


def test_the_version_follows_contents_not_words(patched, tmp_path):
    first = patched.run("build").path
    patch = patched.folder / "faster.patch"
    patch.write_bytes(patch.read_bytes().replace(b"It stalls", b"Reworded"))
    patched.add("docs.patch", diff("docs/index.md", b"# Docs\n", b"# More\n"))
    again = patched.run("build", "--out", tmp_path / "elsewhere").path
    assert (again.name, again.read_bytes()) == (first.name, first.read_bytes())
    patch.write_bytes(patch.read_bytes().replace(b"radius**2", b"radius**3"))
    changed = patched.run("build").path
    patched.add("mode.patch", b"diff --git a/vllm/model.py b/vllm/model.py\nold mode 100644\nnew mode 100755\n")
    assert len({first.name, changed.name, patched.run("build").path.name}) == 3


def test_a_warm_cache_needs_no_index(patched, index):
    patched.run("build")
    index.requests.clear()
    patched.run("build")
    patched.run("apply")
    assert index.requests == []


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("csrc/kernel.cu", "is compiled code"),
        ("setup.py", "steers the build"),
        ("vllm/generated.py", "differs between the sdist and the official wheel"),
        ("vllm/_version.py", "is written by the build"),
    ],
)
def test_what_a_repack_cannot_carry_is_refused(bench, path, why):
    old = source_files("1.0")[path]
    bench.add("deep.patch", diff(path, old, old + b"\n"))
    error = bench.run("build", code=2).err
    assert re.search(f"{path} .*{why}.*deep.patch", error)
    assert not (bench.root / "dist").exists()


def test_a_wrong_hash_is_refused_and_not_cached(bench, index, tmp_path):
    good = index.file(OFFICIAL).read_bytes()
    index.file(OFFICIAL).write_bytes(good + b"!")
    error = bench.run("build", code=1).err
    assert hashlib.sha256(good).hexdigest() in error
    assert hashlib.sha256(good + b"!").hexdigest() in error
    assert list(tmp_path.glob("cache/**/*.whl")) == list(bench.root.glob("dist/**/*.whl")) == []


@pytest.mark.parametrize("warm", [False, True])
def test_too_little_disk_is_exit_3(bench, monkeypatch, tmp_path, warm):
    if warm:
        bench.run("build", "--out", tmp_path / "first")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=100))
    assert "Too little disk space" in bench.run("build", code=3).err
    assert not (bench.root / "dist").exists()
