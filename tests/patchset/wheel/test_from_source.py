"""Pins of git commits, and builds from source. The tiny vllm brings its own build back end, which needs no package."""

import json
import shutil

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from buildable import BACKEND, BUILDABLE, member
from fake_vllm import source_files, wheel
from workbench import FASTER_DIFF, Workbench, diff, git, read_dist_info

KERNEL = source_files("1.0")["csrc/kernel.cu"]


@pytest.fixture
def fork(tmp_path):
    """A repository with two commits and no tag."""
    folder = Workbench(tmp_path / "fork")
    folder.checkout.mkdir(parents=True)
    folder.git("init", "--initial-branch=main")
    folder.commit("First", {"README.md": b""})
    folder.commit("Second", source_files("1.0") | BUILDABLE | {".gitattributes": b""})
    return folder


def test_a_patch_to_compiled_code_is_built_and_objects_are_reused(bench, index, monkeypatch):
    index.release("2.0", BUILDABLE)
    bench.run("pin", "2.0")
    bench = Workbench(bench.root, "2.0")
    bench.add("kernel.patch", diff("csrc/kernel.cu", KERNEL, KERNEL.replace(b"1", b"2")))
    assert "--from-source" in bench.run("build", code=2).err
    log = bench.root / ".work/logs/2.0/build-cuda.log"

    first = bench.run("build", "--from-source", "--jobs=3").path
    assert first.match("vllm-2.0+patchset.1.g????????.cuda-*")
    assert b"return 2" in member(first, "vllm/_C.so")
    assert "jobs 3 index None\ncompiling" in log.read_text()
    record = json.loads(read_dist_info(first, "patchset.json"))
    assert (record["from_source"], record["files"][0]["path"]) == ({"target_device": "cuda"}, "csrc/kernel.cu")
    bench.run("verify", first, code=2)

    monkeypatch.setenv("MAX_JOBS", "5")
    bench.add("drop.patch", diff("vllm/generated.py", source_files("2.0")["vllm/generated.py"], None))
    second = bench.run("build", "--from-source").path
    assert second.name != first.name
    assert (member(second, "vllm/generated.py"), member(second, "vllm/_C.so")) == (None, member(first, "vllm/_C.so"))
    assert "jobs 5" in log.read_text()
    assert "compiling" not in log.read_text()

    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    assert ".cpu-" in bench.run("build", "--from-source").path.name
    bench.add("broken.patch", diff("csrc/kernel.cu", KERNEL.replace(b"1", b"2"), b"#error\n"))
    error = bench.run("build", "--from-source", code=1).err
    assert "kernel.cu does not compile" in error
    assert "build-cpu.log" in error
    monkeypatch.setenv("VLLM_USE_PRECOMPILED", "1")
    assert "lack the patches" in bench.run("build", "--from-source", code=2).err


def test_a_build_that_does_not_keep_the_series_files_is_refused(bench, index):
    fetching = b'    name = f"vllm-', b'    files |= {"vllm/model.py": b"", "vllm/windows.py": b""}\n    name = f"vllm-'
    index.release("2.0", BUILDABLE | {"backend.py": BACKEND.replace(*fetching)})
    bench.run("pin", "2.0")
    bench = Workbench(bench.root, "2.0")
    bench.add("faster.patch", FASTER_DIFF)
    bench.add("drop.patch", diff("vllm/windows.py", source_files("2.0")["vllm/windows.py"], None))
    bench.add("data.patch", diff("vllm/table.csv", None, b"1\n") + diff("vllm/README.md", None, b"Notes\n"))
    error = bench.run("build", "--from-source", code=1).err
    assert sorted(line.strip() for line in error.splitlines() if "changed by" in line) == [
        "vllm/model.py is overwritten by the build (changed by faster.patch)",
        "vllm/table.csv is left out of the wheel (changed by data.patch)",
        "vllm/windows.py is put back by the build (changed by drop.patch)",
    ]
    assert not list(bench.root.glob("dist/**/*.whl"))


def test_a_build_that_cannot_start_or_takes_another_version_gives_no_wheel(bench, index, monkeypatch):
    index.release("2.0", BUILDABLE)
    bench.run("pin", "2.0")
    bench = bench.on("2.0")
    ignoring = BACKEND.replace(b'os.environ["SETUPTOOLS_SCM_PRETEND_VERSION"]', b'"2.0"')
    bench.add("version.patch", diff("backend.py", BACKEND, ignoring))
    assert "ignored SETUPTOOLS_SCM_PRETEND_VERSION=2.0+patchset" in bench.run("build", "--from-source", code=1).err
    bench.add("toml.patch", diff("pyproject.toml", BUILDABLE["pyproject.toml"], b"[build-system\n"))
    assert "pyproject.toml is not valid TOML" in bench.run("build", "--from-source", code=2).err
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cuda 13")
    assert "'cuda 13' is not a target device" in bench.run("build", "--from-source", code=2).err
    assert not list(bench.root.glob("dist/**/*.whl"))


def test_a_pin_of_a_commit_has_no_overlay_and_nothing_to_verify_against(tmp_path, index, fork):
    bench = Workbench(tmp_path / "mine", "3.0")
    bench.run("pin", "3.0", "--git", fork.checkout)
    assert "no official wheel for an overlay to change" in bench.run("overlay", code=2).err
    (built := tmp_path / "vllm-3.0-py3-none-any.whl").write_bytes(wheel("vllm", "3.0", {}))
    assert "no official wheel to compare with" in bench.run("verify", built, code=2).err


def test_a_series_moves_to_a_commit_and_is_released_from_it(proven, fork):
    commit = fork.git("rev-parse", "HEAD")
    proven.run("rebase", "--onto", f"{fork.checkout}@main", "--as", "1.0.post1")
    proven = proven.on("1.0.post1")
    assert f'commit = "{commit}"' in (proven.folder / "pin.toml").read_text()
    assert commit in proven.run("list").out
    assert "Pass --from-source" in proven.run("build", code=2).err
    proven.run("lock")
    result = proven.run("release", "--from-source")
    assert "2 fail on stock and pass patched" in result.out
    assert not list(result.path.parent.glob("*.pyz"))  # An overlay carries no binaries.
    sbom = read_dist_info(result.path, "sboms/vllm-patchset.cdx.json")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom) is None
    assert commit in sbom


def test_a_pin_keeps_its_commit_when_the_branch_moves(tmp_path, index, fork):
    bench = Workbench(tmp_path / "mine", "3.0")
    fork.git("tag", "--annotate", "--message=A tag", "ready")
    bench.run("pin", "3.0", "--git", f"{fork.checkout}@ready")
    assert fork.git("rev-parse", "HEAD") in (bench.folder / "pin.toml").read_text()
    fork.commit("Third", {"vllm/model.py": b"GONE = 1\n"})
    shutil.rmtree(tmp_path / "cache")
    bench.add("faster.patch", FASTER_DIFF)
    checkout = bench.run("apply").path
    assert git(checkout, "rev-list", "--count", "HEAD") == "2"
    git(checkout, "fsck")
    shutil.rmtree(fork.checkout)
    bench.run("export", "--check")
    bench.run("lint")
    assert index.requests == []


def test_bad_git_pins(tmp_path, index, fork):
    bench = Workbench(tmp_path / "mine", "3.0")
    assert "no branch or tag" in bench.run("pin", "3.0", "--git", f"{fork.checkout}@absent", code=2).err
    assert "Cannot fetch" in bench.run("pin", "3.0", "--git", f"{fork.checkout}@{'1' * 40}", code=2).err
    assert "cannot name a pin" in bench.run("pin", "main", "--git", fork.checkout, code=2).err
    bench.run("pin", "3.0", "--git", fork.checkout)
    path, commit = bench.folder / "pin.toml", fork.git("rev-parse", "HEAD")
    path.write_text(path.read_text().replace(commit, commit[:9]))
    assert "all 40 hexadecimal digits" in bench.run("apply", code=2).err
    (fork.checkout / "vllm/link").symlink_to("../../secret")
    fork.commit("A link", {})
    assert "link to outside" in bench.run("pin", "4.0", "--git", fork.checkout, code=2).err


def test_a_pin_stores_no_password(tmp_path, index, fork, monkeypatch):
    url = "http://user:s3cret@127.0.0.1:1/vllm.git"
    (tmp_path / "gitconfig").write_text(f'[url "{fork.checkout.as_uri()}"]\ninsteadOf = {url}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    bench = Workbench(tmp_path / "mine", "3.0")
    result = bench.run("pin", "3.0", "--git", f"{url}@main")
    assert 'git = "http://127.0.0.1:1/vllm.git"' in (bench.folder / "pin.toml").read_text()
    assert "s3cret" not in result.err
    assert [path for path in tmp_path.glob("cache/**/*") if path.is_file() and b"s3cret" in path.read_bytes()] == []
