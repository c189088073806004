import codecs
import hashlib
import os
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_vllm import wheel
from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.series.project import Project
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.pin import Pin, load_pin, render_pin
from workbench import FASTER_DIFF, Workbench


def test_pin_records_hashes_and_no_url(bench, index):
    text = (bench.folder / "pin.toml").read_text()
    data = tomllib.loads(text)
    assert (data["format"], data["revision"], data["upstream"]["commit"]) == (1, 1, "abc123def")
    for artifact in (data["sdist"], *data["wheels"]):
        assert artifact["sha256"] == hashlib.sha256(index.file(artifact["file"]).read_bytes()).hexdigest()
    assert "127.0.0.1" not in text
    assert (bench.folder / "series").read_text() == ""


@pytest.mark.parametrize(
    ("version", "message"),
    [("9.9", "has no vLLM 9.9"), ("newest", "not a version"), ("2.0", "no sdist"), ("1.0", "exists already")],
)
def test_a_version_that_cannot_be_pinned_changes_nothing(bench, index, version, message):
    index.release("2.0", with_sdist=False)
    before = bench.snapshot()
    assert message in bench.run("pin", version, code=2).err
    assert bench.snapshot() == before


def test_a_failing_index_is_exit_3_and_shows_no_password(bench, index):
    url = index.url.replace("//", "//user:secret@") + "/nothing-here"
    error = bench.run("pin", "2.0", "--index-url", url, code=3).err
    assert "404" in error
    assert "secret" not in error


def test_an_index_may_redirect(tmp_path, index):
    Workbench(tmp_path / "other").run("pin", "1.0", "--index-url", index.url.replace("/simple", "/moved/simple"))
    assert index.requests[:2] == ["/moved/simple/vllm/", "/simple/vllm/"]


def test_a_folder_serves_as_an_index(tmp_path, index):
    Workbench(tmp_path / "other").run("--index-url", (index.folder / "simple").as_uri(), "pin", "1.0")
    assert index.requests == []


def test_default_and_tracking(bench, index):
    for version in ("1.9", "1.10"):
        index.release(version)
        bench.run("pin", version)
    assert "vLLM 1.10, revision 1, default, tracking" in bench.run("list").out
    (bench.root / "patches/pins.toml").write_text('default = "1.0"\ntracking = "1.9"\n')
    assert bench.run("apply").path.name == "1.0"
    assert bench.run("apply", "--pin", "tracking").path.name == "1.9"
    assert len(bench.run("build", "--pin", "all").out.splitlines()) == 3
    (bench.root / "patches/pins.toml").write_text('default = "1.0"\ntracking = "7.0"\n')
    bench.run("apply")
    assert "`tracking` is 7.0" in bench.run("apply", "--pin", "tracking", code=2).err
    assert "The pins are 1.0, 1.9, 1.10" in bench.run("build", "--pin", "3.0", code=2).err


def test_list_shows_upstream_status(bench):
    bench.add("faster.patch", FASTER_DIFF)
    assert bench.run("list").out.splitlines()[-1].split()[:2] == ["faster.patch", "Pending"]


def test_the_project_is_found_upward_else_the_bundled_one_is_used(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(bench.folder)
    assert Project.find(None) == Project(bench.root)
    monkeypatch.chdir(tmp_path)
    assert Project.find(None).read_only
    assert Project.find(None).work == tmp_path / ".work"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "Upgrade vllm-patchset"),
        ("revision = 1", 'revision = "1"', "`revision` must be a whole number"),
        ("revision = 1", "revision = ", "line 2"),
        ('version = "1.0"', 'version = "1.1"', "the folder is named 1.0"),
        ('sha256 = "', 'sha256 = "x', "64 hexadecimal digits"),
        ('file = "', 'file = "../', "not a plain file name"),
        ("revision = 1", "revision = 0", "`revision` counts from 1"),
        ("-py3-none-any.whl", ".whl", "Invalid wheel filename"),
        ('commit = "abc123def"', f'commit = "{"1" * 40}"\ngit = "file:///fork"', "either `git` or a release's"),
    ],
)
def test_a_broken_pin_file_is_named(bench, old, new, message):
    path = bench.folder / "pin.toml"
    path.write_text(path.read_text().replace(old, new, 1))
    error = bench.run("list", code=2).err
    assert str(path) in error
    assert message in error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(bench, encoding):
    bench.add("faster.patch", FASTER_DIFF)
    expected = bench.run("build").path.name
    for name in ("series", "pin.toml"):
        text = "# café\n" + (bench.folder / name).read_text()
        (bench.folder / name).write_bytes(codecs.encode(text.replace("\n", "\r\n").rstrip(), encoding))
    assert bench.run("build").path.name == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [("\n# café\n".encode("cp1252"), "series:2: not UTF-8"), ("# Cut".encode("utf-16")[:-1], "series: broken UTF-16")],
    ids=["cp1252", "half a character"],
)
def test_a_file_in_another_encoding_is_named(bench, data, message):
    (bench.folder / "series").write_bytes(data)
    assert message in bench.run("build", code=2).err


@given(st.integers(1, 999), st.text(), st.lists(st.text()), st.binary(min_size=32, max_size=32))
def test_a_pin_reads_back_as_written(tmp_path, revision, commit, requirements, digest):
    wheels = (Artifact("vllm-1.0-py3-none-any.whl", digest.hex()),)
    pin = Pin(tmp_path / "1.0", "1.0", Artifact("vllm-1.0.tar.gz", digest.hex()), wheels, revision, commit)
    pin = Pin(**vars(pin) | {"requirements": tuple(requirements)})
    pin.folder.mkdir(exist_ok=True)
    (pin.folder / "pin.toml").write_bytes(render_pin(pin))
    assert load_pin(pin.folder) == pin


def test_the_index_comes_from_pip_or_uv(index, tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_INDEX_URL")
    (tmp_path / "uv.toml").write_text('[[index]]\nurl = "http://127.0.0.1/uv-file"\ndefault = true\n')
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://127.0.0.1/pip-file\n")
    for name, value, expected in [
        ("UV_CONFIG_FILE", tmp_path / "uv.toml", "uv-file"),
        ("PIP_CONFIG_FILE", tmp_path / "pip.conf", "pip-file"),
        ("UV_DEFAULT_INDEX", "mirror=http://127.0.0.1/uv", "uv"),
        ("PIP_INDEX_URL", "http://127.0.0.1/pip", "pip"),
    ]:
        monkeypatch.setenv(name, str(value))
        assert Index().network.main.url == f"http://127.0.0.1/{expected}"


def test_lock_then_install(bench, index):
    for name in ("helper", "pytest"):
        index.add(f"{name}-3.0-py3-none-any.whl", wheel(name, "3.0", {f"{name}.py": b"OK = 1\n"}))
    bench.run("lock")
    locked = (bench.folder / "requirements.txt").read_text()
    assert "helper==3.0 \\\n    --hash=sha256:" in locked
    assert "vllm==" not in locked
    assert "127.0.0.1" not in locked
    python = environment.interpreter(load_pin(bench.folder), Index())
    assert subprocess.check_output([python, "-c", "import helper; print(helper.OK)"]) == b"1\n"


def test_the_tool_starts_without_torch_or_the_network_stack():
    script = (
        "import sys, vllm_patchset.cli.base as base; base.cli.list_commands(None);"
        "print(sorted({'torch', 'vllm', 'httpx2', 'rich', 'numpy', 'uv', 'ruff', 'zipremove'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ) == b"[]\n"
