"""A wheel is what its name and `verify` lead one to expect, or the tool says how it is not."""

import zipfile
from dataclasses import replace

from fake_vllm import sdist, source_files, wheel
from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.series.new_pin import latest_release, write_empty_pin
from vllm_patchset.system.files import sha256_of
from vllm_patchset.upstream.pin import load_pin
from workbench import FASTER_DIFF, diff


def test_a_build_says_what_it_lacks(bench):
    assert "series of vLLM 1.0 is empty" in bench.run("build").err
    assert "series of vLLM 1.0 is empty" in bench.run("release", code=2).err  # It has no lock, and stops there.
    bench.add("docs.patch", diff("docs/index.md", b"# Docs\n", b"# Ours\n"))
    assert "changes no file that goes into the wheel" in bench.run("build").err
    bench.add("faster.patch", FASTER_DIFF)
    assert "warning" not in bench.run("build").err
    (bench.folder / "series").write_text("faster.patch\n# No line ending here.docs.patch\n")
    assert "docs.patch is not in `series`" in bench.run("build").err


def test_verify_compares_whole_modes_and_folders(bench, index, tmp_path):
    index.release("2.0", tags=[])
    files = {"vllm/empty/": b"", "vllm/configs/": b"", "vllm/__init__.py": b"", "vllm/a.py": b"", "vllm/b.py": b""}
    index.add("vllm-2.0-py3-none-any.whl", wheel("vllm", "2.0", files))
    bench.run("pin", "2.0")
    built = bench.run("build").path
    modes = {"vllm/__init__.py": 0o100666, "vllm/a.py": 0o104644, "vllm/configs/": 0o40777}
    with zipfile.ZipFile(built) as old, zipfile.ZipFile(tmp_path / built.name, "w") as new:
        for info in old.infolist():
            data = old.read(info)
            info.external_attr = modes.get(info.filename, info.external_attr >> 16) << 16
            info.create_system = 0 if info.filename == "vllm/b.py" else info.create_system
            if info.filename != "vllm/empty/":
                new.writestr(info, data)
        new.writestr("flash_attn/", b"")
    lines = bench.run("verify", tmp_path / built.name, code=1).out.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["added", "flash_attn/"],
        *(["changed", f"vllm/{name}"] for name in ("__init__.py", "a.py", "b.py", "configs/")),
        ["removed", "vllm/empty/"],
    ]
    assert "mode 100666, and should be a plain file with mode 100644" in lines[1]


def test_a_local_version_is_refused_and_a_stored_one_still_verifies(bench, index):
    version, files = "1.1+corp.1", source_files("1.1")
    names = f"vllm-{version}.tar.gz", f"vllm-{version}-py3-none-any.whl"
    index.add(names[0], sdist(version, files))
    index.add(names[1], wheel("vllm", version, files))
    for words in (["pin", version], ["rebase", "--onto", version]):
        assert "takes the place of +corp.1" in bench.run(*words, code=2).err
    assert latest_release(Index()) == "1.0"

    source, official = (Artifact(name, sha256_of(index.file(name))) for name in names)
    folder = bench.folder.with_name(version)
    write_empty_pin(replace(load_pin(bench.folder), folder=folder, version=version, sdist=source, wheels=(official,)))
    built = bench.run("build")
    assert "will not show the +corp.1" in built.err
    assert "byte for byte" in bench.run("verify", built.path).out
