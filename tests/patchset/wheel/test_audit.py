"""What a wheel says about itself, `verify`, and what `release` writes beside it."""

import hashlib
import io
import json
import subprocess
import sys
import warnings
import zipfile

import pytest
import uv
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hypothesis import given, settings
from hypothesis import strategies as st
from installer.sources import WheelFile

from fake_vllm import MODEL, source_files, wheel
from vllm_patchset.index.client import Index
from vllm_patchset.series.replay import replay
from vllm_patchset.upstream.pin import load_pin, this_machine
from vllm_patchset.upstream.requirements import for_production
from vllm_patchset.wheel.build import plan_wheel
from workbench import FASTER, read_dist_info

OFFICIAL = "vllm-1.0-py3-none-any.whl"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_the_sbom_is_valid_and_names_the_ancestor_and_the_files(patched, index):
    text = read_dist_info(patched.run("build").path, "sboms/vllm-patchset.cdx.json")
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace("SHA-256", "SHA-0")) is not None
    sbom = json.loads(text)
    (ancestor,) = sbom["metadata"]["component"]["pedigree"]["ancestors"]
    assert ancestor["purl"] == f"pkg:pypi/vllm@1.0?file_name={OFFICIAL}"
    assert ancestor["hashes"][0]["content"] == sha256(index.file(OFFICIAL).read_bytes())
    files = {file["name"]: file for file in sbom["components"]}
    assert {name: file["properties"][0]["value"] for name, file in files.items()} == {
        "vllm/_version.py": "changed",
        "vllm/a,b.py": "added",
        "vllm/model.py": "changed",
        "vllm/windows.py": "removed",
    }
    model = files["vllm/model.py"]
    hashes = [each["hashes"][0]["content"] for each in (model, *model["pedigree"]["ancestors"])]
    assert hashes == [sha256(FASTER), sha256(MODEL)]


def test_the_licence_stays_with_a_notice_of_changes(patched):
    built = patched.run("build").path
    assert read_dist_info(built, "licenses/LICENSE") == "Apache\n"
    notice = read_dist_info(built, "licenses/NOTICE.patchset")
    assert notice.endswith("added   vllm/a,b.py\nchanged vllm/model.py\nremoved vllm/windows.py\n")


def rewritten(path, edit):
    """The wheel packed anew after `edit(members)`, with a RECORD to match."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}
        info = {name: archive.read(name) for name in archive.namelist() if ".dist-info/" in name}
    edit(members)
    path.write_bytes(wheel("vllm", path.name.split("-")[1], members, dist_info=info))
    with WheelFile.open(path) as source:
        source.validate_record()
    return path


def test_verify_accepts_the_wheel_under_any_name(patched, tmp_path):
    built = patched.run("build").path
    assert "byte for byte" in patched.run("verify", built).out
    assert "byte for byte" in patched.run("verify", built.rename(tmp_path / "download")).out


def test_verify_refuses_another_packages_wheel(bench, tmp_path):
    (other := tmp_path / "other-1.0-py3-none-any.whl").write_bytes(wheel("other", "1.0", {}))
    assert f"{other} is not a wheel of vLLM" in bench.run("verify", other, code=2).err


def test_verify_accepts_a_wheel_of_the_first_format(patched, tmp_path):
    pin = load_pin(patched.folder)
    old = plan_wheel(replay(pin, Index()), Index(), pin.wheels[0], wheel_format=1).write(tmp_path)
    assert not any("sboms" in name for name in zipfile.ZipFile(old).namelist())
    patched.run("verify", old)


def test_verify_names_each_member_even_if_record_was_rewritten(patched):
    def edit(members):
        members |= {"vllm/_C.so": members["vllm/_C.so"][::-1], "vllm/model.py": MODEL, "start.pth": b"import os"}
        del members["vllm/generated.py"]

    built = rewritten(patched.run("build").path, edit)
    assert [line.split() for line in patched.run("verify", built, code=1).out.splitlines()] == [
        ["added", "start.pth"],
        ["changed", f"vllm-{built.name.split('-')[1]}.dist-info/RECORD"],
        ["changed", "vllm/_C.so"],
        ["removed", "vllm/generated.py"],
        ["changed", "vllm/model.py"],
    ]


def repacked(path, edit):
    stream = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(stream, "w") as new, warnings.catch_warnings(action="ignore"):
        for info in reversed(old.infolist()):
            new.writestr(zipfile.ZipInfo(info.filename), old.read(info))
            new.filelist[-1].external_attr = info.external_attr
        edit(new)
    path.write_bytes(stream.getvalue())
    return path


@pytest.mark.parametrize(
    ("edit", "finding"),
    [
        (lambda new: None, None),
        (lambda new: new.writestr("vllm/model.py", FASTER), "it is there 2 times"),
        (lambda new: setattr(new.getinfo("vllm/model.py"), "external_attr", 0o100755 << 16), "it is executable"),
        (lambda new: (new.writestr("vllm/unlisted.py", b""), new.filelist.pop()), "belong to no listed member"),
    ],
)
def test_verify_looks_at_the_archive_too(patched, edit, finding):
    result = patched.run("verify", repacked(patched.run("build").path, edit), code=1 if finding else 0)
    assert (finding or "member for member") in result.out


def test_verify_refuses_stock_and_another_series(patched, index):
    assert "changed  vllm/model.py" in patched.run("verify", index.file(OFFICIAL), code=1).out
    built = patched.run("build").path
    (patched.folder / "series").write_text("faster.patch\n")
    out = patched.run("verify", built, code=1).out
    assert "the series gives version" in out
    assert "removed  vllm/windows.py" in out
    assert "cannot be read as a wheel" in patched.run("verify", patched.folder / "series", code=2).err


def test_damage_anywhere_gets_a_verdict_and_no_traceback(patched, tmp_path):
    built = patched.run("build").path
    whole, damaged = built.read_bytes(), tmp_path / built.name

    @settings(max_examples=60)
    @given(st.integers(0, len(whole) - 1) | st.integers(len(whole) - 900, len(whole) - 1), st.integers(1, 255))
    def check(at, flip):
        damaged.write_bytes(whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :])
        result = patched.run("verify", damaged, code=(0, 1, 2))
        assert "byte for byte" not in result.out
        if result.code == 0:  # Only a date or the like was hit.
            with zipfile.ZipFile(damaged) as one, zipfile.ZipFile(built) as other:
                assert {name: one.read(name) for name in one.namelist()} == {n: other.read(n) for n in other.namelist()}

    check()


@pytest.mark.parametrize("installer", [[sys.executable, "-m", "pip"], [uv.find_uv_bin(), "pip"]], ids=["pip", "uv"])
def test_the_requirements_file_installs_this_wheel_and_no_other(locked, index, tmp_path, installer):
    built = locked.run("release").path
    moved = built.parent.rename(tmp_path / "else where")
    subprocess.run(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=moved, check=True, capture_output=True)
    assert len((moved / "SHA256SUMS").read_text().splitlines()) == len(list(moved.iterdir())) - 1 == 5
    python = ["--no-cache-dir"] if installer[0] == sys.executable else ["--no-cache", "--python", sys.executable]
    command = [*installer, "install", "--require-hashes", f"--index-url={index.url}", *python]
    command += ["-r", *moved.glob("requirements-*.txt"), "-t"]
    subprocess.run([*command, tmp_path / "site"], cwd="/", check=True)
    installed = {path.name.split("-")[0] for path in tmp_path.glob("site/*.dist-info")}
    assert installed == {"vllm", "helper", "pluggy", "iniconfig", "packaging", "pygments"}  # Not pytest.
    assert b"tolist" not in (tmp_path / "site/vllm/model.py").read_bytes()
    repacked(moved / built.name, lambda new: None)
    assert b"hash" in subprocess.run([*command, tmp_path / "other"], cwd="/", capture_output=True).stderr.lower()
    assert not (tmp_path / "other/vllm").exists()


def test_a_lock_without_reasons_is_kept_whole():
    locked = "a==1 \\\n    --hash=sha256:0\npytest==2 ; os_name == 'posix' \\\n    --hash=sha256:1\n"
    assert for_production("# A heading.\n" + locked) == locked


def test_other_platforms_are_built_and_marked_untested(proven, index):
    index.release("1.1", tags=[f"cp38-abi3-linux_{this_machine()}", "cp38-abi3-manylinux_2_28_riscv64"])
    proven.run("rebase", "--onto", "1.1")
    newer = proven.on("1.1")
    newer.run("lock")
    assert "only for" in newer.run("build", "--platform=vax", code=2).err
    proven.run("lock", "--pin=1.0")
    earlier = proven.run("release", "--pin=1.0").path

    result = newer.run("release", "--platform=all")
    (other,) = (newer.root / "dist/untested").iterdir()
    assert f"untested, as it cannot run on this processor: {other}" in result.out
    report = json.loads(next(newer.root.glob("dist/report-1.1*.json")).read_text())
    assert report["wheels"] == [
        {"file": result.path.name, "sha256": sha256(result.path.read_bytes()), "tested": True},
        {"file": f"untested/{other.name}", "sha256": sha256(other.read_bytes()), "tested": False},
    ]
    assert report["model_tests"]["proven"] == ["image.patch", "video.patch"]
    sums = (newer.root / "dist/SHA256SUMS").read_text()
    assert all(path.name in sums for path in (earlier, other, result.path))
    assert "riscv64" in newer.run("verify", other).out
    assert newer.run("build", "--platform=riscv64").path.read_bytes() == other.read_bytes()
    newer.run("verify", other.rename(other.with_name(result.path.name)), code=1)


def test_a_wheel_that_reaches_outside_is_refused(bench, index):
    index.release("2.0", tags=[])
    index.add("vllm-2.0-py3-none-any.whl", wheel("vllm", "2.0", source_files("2.0") | {"../outside": b""}))
    bench.run("pin", "2.0")
    assert "outside its folder" in bench.run("build", code=2).err
