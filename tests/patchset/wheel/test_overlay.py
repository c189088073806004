"""The overlay, on the tiny vllm as pip and uv install it."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import uv

from fake_vllm import MODEL, wheel
from overlaid import OFFICIAL, PATCHED, SCRIPT, SHIPPED, compile_all, contents, python_in, snapshot, unpacked
from vllm_patchset.wheel.overlay import program
from vllm_patchset.wheel.overlay.program.payload import digest_of
from vllm_patchset.wheel.overlay.program.site import parse_record


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installed_vllm_becomes_the_wheel_and_its_installer_can_remove_it(built, tmp_path, installer):
    venv.create(tmp_path / "env", symlinks=True)
    python, (site,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/python*/site-packages")
    variables = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull, "UV_PYTHON": str(python)}
    pip = [sys.executable, "-m", "pip", "--python", python, "--no-cache-dir", "--disable-pip-version-check"]
    command = {"pip": pip, "uv": [uv.find_uv_bin(), "--no-config", "--cache-dir", tmp_path / "uv", "pip"]}[installer]

    def call(*words):
        done = subprocess.run(words, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    linking = ["--link-mode=hardlink"] if installer == "uv" else []
    call(*command, "install", "--no-index", *linking, built.official, built.helper)
    assert (site / "vllm/model.py").stat().st_nlink == (2 if linking else 1)
    before, cached = snapshot(site), snapshot(tmp_path / "uv")

    assert f"now holds vllm {built.version}" in call(python, built.overlay)
    ours = {name: data for name, data in contents(site).items() if not name.startswith("helper")}
    assert ours == contents(unpacked(built.wheel, tmp_path / "wheel"))
    rows = parse_record((site / f"vllm-{built.version}.dist-info/RECORD").read_bytes())
    assert rows.keys() >= {name for name, found in snapshot(site).items() if found and name.startswith("vllm")}
    assert [name for name, row in rows.items() if row[0] not in ("", digest_of([(site / name).read_bytes()]))] == []
    versions = "import importlib.metadata as m, vllm; print(m.version('vllm'), vllm.__version__)"
    assert call(python, "-c", versions).split() == [built.version] * 2

    call(python, built.overlay, "--undo")
    assert snapshot(site) == before
    call(python, built.overlay)
    assert snapshot(tmp_path / "uv") == cached
    call(*command, "check")
    call(*command, "uninstall", *([] if linking else ["--yes"]), "vllm")
    assert list(tmp_path.glob("env/**/vllm*")) == []


def test_a_second_run_and_check_change_nothing(built, site, overlay):
    assert built.overlay.name == f"vllm-{built.version}.overlay.pyz"
    for words, other in (([], ["--undo"]), (["--undo"], [])):
        before = snapshot(site)
        assert "can turn into" in overlay("--check", *words)
        assert "already holds" in overlay(*other)
        assert snapshot(site) == before
        overlay(*words)
        assert snapshot(site) != before


def test_stale_bytecode_goes_in_both_directions_and_the_rest_stays(built, site, overlay):
    probe = "import vllm.model as m, vllm; print(vllm.__version__, m.LIMIT)"
    compile_all(site)
    (foreign := site / "vllm/__pycache__/model.cpython-39.opt-1.pyc").write_bytes(b"Another Python's")
    overlay()
    assert python_in(site, probe).stdout.split() == [built.version, "2"]
    assert "No module named 'vllm.old'" in python_in(site, "import vllm.old").stderr
    assert not foreign.exists()
    assert list(site.glob("vllm/__pycache__/windows.*"))
    compile_all(site)
    overlay("--undo")
    assert python_in(site, probe).stdout.split() == ["1.0", "1"]
    assert not (site / "vllm/new").exists()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("vllm/model.py", MODEL + b"# Mine\n", "changed  vllm/model.py"),
        ("vllm/model.py", PATCHED, "changed  vllm/model.py"),
        ("vllm/windows.py", b"A = 2\n", "changed  vllm/windows.py"),
        ("vllm/_C.so", b"\x7fELF damaged", "changed  vllm/_C.so"),
        ("vllm/windows.py", None, "missing  vllm/windows.py"),
        ("vllm/mine.py", b"", "added    vllm/mine.py"),
        ("vllm/new", b"Where the series has a folder", "added    vllm/new"),
        ("vllm-1.0.dist-info/RECORD", None, "RECORD is missing"),
        ("vllm-1.0.dist-info/WHEEL", b"Tag: cp38-abi3-linux_riscv64\n", "--platform CPU"),
        ("vllm-0.9.dist-info/METADATA", b"", "vllm-0.9.dist-info and vllm-1.0.dist-info"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_the_official_ones_are_refused(site, overlay, name, data, message):
    (site / name).parent.mkdir(exist_ok=True)
    (site / name).unlink() if data is None else (site / name).write_bytes(data)
    before = snapshot(site)
    for words in ([], ["--check"], ["--other-binaries"]):
        assert message in overlay(*words, code=1)
    assert snapshot(site) == before


def test_another_version_or_none_is_refused(site, overlay):
    info = site / "vllm-1.0.dist-info"
    for name, message in (
        ("vllm-1.1.dist-info", f"holds vllm 1.1, and this overlay is for {OFFICIAL}"),
        ("vllm-1.0+cpu.dist-info", "holds vllm 1.0+cpu"),
        ("vllm-1.0+patchset.1.g00000000.dist-info", "a patched wheel was installed"),
        ("other-1.0.dist-info", "No wheel of vLLM is installed"),
    ):
        info = info.rename(site / name)
        before = snapshot(site)
        assert message in overlay(code=1)
        assert snapshot(site) == before


def test_tuned_settings_stay_and_binaries_of_another_build_need_a_flag(site, overlay, tmp_path):
    (other := tmp_path / "other.whl").write_bytes(
        wheel("vllm", "1.0", SHIPPED | {"vllm/_C.so": b"B"}, ["helper"], SCRIPT)
    )
    unpacked(other, site)
    (site / "vllm/configs/mine.json").write_bytes(b"{}")
    before = snapshot(site)
    assert "--other-binaries allows that" in overlay(code=1)
    printed = overlay("--other-binaries")
    assert "vllm/_C.so was compiled separately" in printed
    assert "vllm/configs/mine.json is not from the wheel" in printed
    assert (site / "vllm/model.py").read_bytes() == PATCHED
    overlay("--undo", "--other-binaries")
    assert snapshot(site) == before


@pytest.mark.parametrize(
    ("pattern", "message"), [("vllm/model.py", "changed  vllm/model.py"), ("*/overlay-undo.zip", "is damaged")]
)
def test_undo_loses_no_later_edit_and_restores_nothing_damaged(site, overlay, pattern, message):
    overlay()
    (path,) = site.glob(pattern)
    path.write_bytes(path.read_bytes()[:-30])
    before = snapshot(site)
    assert message in overlay("--undo", code=1)
    assert snapshot(site) == before


def test_the_patched_wheel_needs_no_overlay_and_cannot_be_undone(built, site, overlay):
    shutil.rmtree(site)
    unpacked(built.wheel, site)
    assert "already holds" in overlay()
    assert "Install the official vllm 1.0 instead" in overlay("--undo", code=1)


def test_a_python_without_vllm_is_told_so(built):
    done = subprocess.run([sys.executable, "-IS", built.overlay], capture_output=True, text=True)
    assert (done.returncode, "has no vLLM. Use the Python that serves" in done.stderr) == (1, True), done.stderr


def test_a_files_name_sends_no_escape_to_the_terminal(site, overlay):
    (site / "vllm/a\x1b[2K.json").touch()
    assert "vllm/a\\x1b[2K.json is not from the wheel" in overlay()


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_uv_project_is_refused_and_the_advice_works(built, tmp_path, elsewhere):
    (app := tmp_path / "app").mkdir()
    (app / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\ndependencies = ["vllm==1.0"]\n')
    (app / "uv.toml").write_text(f"no-index = true\nfind-links = ['{built.official.parent}', '{built.helper.parent}']")
    variables = {"PATH": os.environ["PATH"], "UV_PYTHON": sys.executable, "UV_CACHE_DIR": str(tmp_path / "uv")}
    variables |= {"UV_OFFLINE": "1"} | ({"UV_PROJECT_ENVIRONMENT": str(tmp_path / "env")} if elsewhere else {})

    def call(*words, code=0, **more):
        command = [uv.find_uv_bin(), "--quiet", *words]
        done = subprocess.run(command, env=variables | more, cwd=app, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return (done.stdout + done.stderr).strip()

    limit = "run", "python", "-c", "from vllm.model import LIMIT; print(LIMIT)"
    assert f"`uv add path/to/{built.wheel.name}`" in call("run", "python", built.overlay, code=1)
    call("run", "python", built.overlay, UV_NO_SYNC="1")
    assert call(*limit, UV_NO_SYNC="1") == "2"
    call("run", "--no-sync", "python", built.overlay, "--check", code=1)
    assert call(*limit) == "1"  # This is what the refusal is for.
    call("add", built.wheel)
    assert call(*limit) == "2"
    assert "already holds" in call("run", "python", built.overlay)


def test_the_program_keeps_to_python_3_9_and_its_library(tmp_path):
    """vLLM 0.11.0 runs on 3.9. ty knows each version's syntax and library, and the empty environment has no package."""
    venv.create(tmp_path / "env", symlinks=True)
    shutil.copytree(Path(program.__file__).parent, tmp_path / "vllm_overlay")
    command = [sys.executable, "-m", "ty", "check", "--python-version=3.9", "--python=env", "--ignore=deprecated"]
    done = subprocess.run([*command, "vllm_overlay"], cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
