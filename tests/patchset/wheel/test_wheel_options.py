"""The patches that a wheel names, --plain-version, files that only the official wheel has, and other processors."""

import json
import subprocess
import sys
import zipfile

import pytest

from buildable import BUILDABLE, member
from fake_vllm import MODEL, sdist, source_files, wheel
from vllm_patchset.index.client import Index
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay
from vllm_patchset.upstream.pin import load_pin, this_machine
from vllm_patchset.upstream.requirements import has_cuda_torch, read_lock
from vllm_patchset.wheel.build import plan_wheel
from workbench import FASTER_DIFF, Workbench, diff, read_dist_info


def patches_of(built):
    return json.loads(read_dist_info(built, "patchset.json"))["patches"]


def test_the_record_and_the_sbom_name_each_patch_that_reaches_the_wheel(patched):
    patched.add("docs.patch", diff("docs/index.md", b"# Docs\n", b"# More\n"))
    patched.add("limit.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"LIMIT = 1", b"LIMIT = 2")))
    named = patches_of(built := patched.run("build").path)
    names = ["faster.patch", "drop.patch", "limit.patch"]
    assert [(each["name"], each["subject"]) for each in named] == [(name, f"Change {name}") for name in names]
    pedigree = json.loads(read_dist_info(built, "sboms/vllm-patchset.cdx.json"))["metadata"]["component"]["pedigree"]
    assert [(it["name"], it["description"], it["id"]) for each in pedigree["patches"] for it in each["resolves"]] == [
        (each["name"], each["subject"], f"sha256:{each['sha256']}") for each in named
    ]
    (patched.folder / "series").write_text("limit.patch\n")
    assert patches_of(patched.run("build").path) == named[2:]  # The other patch to its file does not count.
    file = patched.folder / "limit.patch"
    file.write_bytes(file.read_bytes().replace(b"LIMIT = 2", b"LIMIT = 3"))
    assert patches_of(patched.run("build").path)[0]["sha256"] != named[2]["sha256"]


def test_a_new_subject_keeps_the_version_and_verifies_but_a_false_name_does_not(patched, tmp_path):
    built, file = patched.run("build").path, patched.folder / "faster.patch"
    file.write_bytes(file.read_bytes().replace(b"Change faster.patch", b"Square at once"))
    again = patched.run("build", "--out", tmp_path / "again").path
    assert (again.name, patches_of(again)[0]["subject"]) == (built.name, "Square at once")
    assert "another subject than the series does: 'Change faster.patch'" in patched.run("verify", built).err
    file.rename(file.with_name("other.patch"))
    (patched.folder / "series").write_text("other.patch\ndrop.patch\n")
    assert "patchset.json" in patched.run("verify", built, code=1).out


def test_a_wheel_of_the_second_format_verifies(patched, tmp_path):
    pin = load_pin(patched.folder)
    old = plan_wheel(replay(pin, Index()), Index(), pin.wheels[0], wheel_format=2).write(tmp_path)
    assert "patches" not in read_dist_info(old, "patchset.json") + read_dist_info(old, "sboms/vllm-patchset.cdx.json")
    assert "byte for byte" in patched.run("verify", old).out


CONFIG = b"def key():\n    from vllm import (\n        __version__ as v,\n    )  # \xc3\xa9\n    return v\n\n\nX = 1\n"
COMPILING = {
    "vllm/config/vllm.py": CONFIG,
    "vllm/compilation/aot.py": b"import vllm\n\n\ndef key():\n    return '\xc3\xa9'[1:] + vllm.__version__.lower()\n",
}


def pinned(bench, version):
    bench.run("pin", version)
    return Workbench(bench.root, version)


@pytest.mark.parametrize("options", [[], ["--from-source"]])
def test_a_plain_version_stays_out_of_the_keys_of_compiled_graphs(bench, index, tmp_path, options):
    index.release("2.0", COMPILING | BUILDABLE)
    bench = pinned(bench, "2.0")
    bench.add("x.patch", diff("vllm/config/vllm.py", CONFIG, CONFIG.replace(b"X = 1", b"X = 2")))
    built = bench.run("build", "--plain-version", *options).path
    zipfile.ZipFile(built).extractall(tmp_path / "site")
    code = "import importlib.metadata as m, vllm.config.vllm as c, vllm.compilation.aot as a, vllm\n"
    code += "print(vllm.__version__, m.version('vllm'), c.key(), a.key(), c.X)"
    printed = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path / "site", text=True)
    assert printed.split() == ["2.0", *[built.name.split("-")[1]] * 3, "2"]
    assert member(built, "vllm/config/vllm.py").count(b"\n") == CONFIG.count(b"\n")
    if not options:
        assert bench.run("build").path.name != built.name
        assert "byte for byte" in bench.run("verify", built).out


def test_a_plain_version_is_refused_where_the_keys_cannot_be_told_apart(bench, index):
    index.release("2.0", COMPILING | {"vllm/config/vllm.py": b"from vllm.elsewhere import key\n"})
    assert "could load stock's compiled graphs" in pinned(bench, "2.0").run("build", "--plain-version", code=2).err


def test_a_plain_version_is_refused_where_the_label_would_break_a_file(bench, index):
    index.release("2.0", COMPILING | {"vllm/compilation/aot.py": b"import vllm\n\nvllm.__version__ = 'mine'\n"})
    error = pinned(bench, "2.0").run("build", "--plain-version", code=2).err
    assert "cannot put the label into vllm/compilation/aot.py" in error


KERNELS, STAGES = "vllm/third_party/kernels.py", b"STAGES = 4\n\n\nWARPS = 8\n\n\n\nBLOCK = 1\n"


def publish(index, version, kernels):
    source = source_files(version) | BUILDABLE | {".gitignore": b"/vllm/third_party/\n"}
    index.add(f"vllm-{version}.tar.gz", sdist(version, source))
    shipped = {path: data for path, data in source.items() if path.startswith("vllm/")} | {KERNELS: kernels}
    index.add(f"vllm-{version}-py3-none-any.whl", wheel("vllm", version, shipped))


def test_a_file_that_only_the_wheel_has_is_imported_exported_and_rebased(bench, index, tmp_path):
    publish(index, "2.0", STAGES)
    publish(index, "2.1", STAGES.replace(b"BLOCK = 1", b"BLOCK = 16"))
    bench, fewer = pinned(bench, "2.0"), STAGES.replace(b"= 4", b"= 2")
    assert member(bench.run("build", "--from-source").path, KERNELS) is None  # That build fetches its own.
    (tmp_path / "stages.diff").write_bytes(diff(KERNELS, STAGES, fewer))
    bench.run("import", tmp_path / "stages.diff")
    bench.run("apply")
    (bench.checkout / KERNELS).write_bytes(wanted := fewer.replace(b"= 8", b"= 6"))
    bench.git("commit", "--all", "--message", "Use fewer warps")
    bench.run("export")
    built = bench.run("build").path
    assert member(built, KERNELS) == wanted
    bench.run("verify", built)
    bench.run("rebase", "--pin=2.0", "--onto=2.1")
    assert member(bench.run("build", "--pin=2.1").path, KERNELS) == wanted.replace(b"BLOCK = 1", b"BLOCK = 16")


def test_which_pins_give_a_torch_with_cuda():
    pins = {pin.version: read_lock(pin) for pin in Project.bundled().pins("all")}
    lacking = [(it, cpu) for it in pins for cpu in ("x86_64", "aarch64") if not has_cuda_torch(pins[it], cpu)]
    assert lacking == [("0.11.0", "aarch64")]


def test_no_requirements_are_delivered_that_the_wheel_cannot_load(proven, index):
    index.release("1.1", tags=[])
    files = {path: data for path, data in source_files("1.1").items() if path.startswith("vllm/")}
    files["vllm/_C.so"] = b"\x7fELF\0libc.so.6\0libtorch_cuda.so\0"
    index.add(f"vllm-1.1-cp38-abi3-linux_{this_machine()}.whl", wheel("vllm", "1.1", files, ["helper"]))
    proven.run("rebase", "--onto=1.1")
    proven.run("lock", "--pin=1.1")
    Workbench(proven.root, "1.1").add("faster.patch", FASTER_DIFF)
    result = proven.run("release", "--pin=1.1")
    assert "no requirements file is delivered" in result.err
    assert list(result.path.parent.glob("requirements*")) == []
