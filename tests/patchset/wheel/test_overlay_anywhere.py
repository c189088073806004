"""The overlay on other builds than the index's, after other overlays, and into another folder."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dying import run_until, steps_of
from fake_vllm import FakeIndex, sdist, wheel
from vllm_patchset.index.client import Index
from vllm_patchset.series.replay import replay
from vllm_patchset.upstream.pin import load_pin
from vllm_patchset.wheel.build import plan_wheel
from vllm_patchset.wheel.overlay.program.main import run
from vllm_patchset.wheel.overlay.program.payload import Payload
from vllm_patchset.wheel.overlay.program.stamps import restamp_module
from workbench import Workbench, diff, use_only


def stamp(version, commit="gabc"):
    text = f"__version__ = version = '{version}'\n__version_tuple__ = version_tuple = (1, 0)\ncommit_id = '{commit}'\n"
    return text.encode()


SOURCE = {
    "vllm/__init__.py": b"from vllm._version import __version__\n",
    "vllm/_version.py": stamp("1.0"),
    "vllm/a.py": b"A = 1\n",
    "vllm/b.py": b"B = 1\n",
    "vllm/gone/c.py": b"C = 1\n",
    "vllm/tuned.json": b"{}\n",
}
KERNELS = "vllm/third_party/kernels/k.py"
SHIPPED = SOURCE | {"vllm/_C.so": b"\x7fELF cuda", KERNELS: b"K = 1\n", "vllm/third_party/gemm/g.h": b"int g;\n"}
FIRST = diff("vllm/a.py", b"A = 1\n", b"A = 2\n") + diff("vllm/new/n.py", None, b"N = 1\n")
FIRST += diff("vllm/gone/c.py", b"C = 1\n", None)
EARLIER = Path(__file__).with_name("overlay-of-0.4.0.pyz")
"""What vllm-patchset 0.4.0 made of FIRST and SHIPPED."""
OFFICIAL = "vllm-1.0-py3-none-any.whl"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlays")
    index, bench, made = FakeIndex(folder / "index"), Workbench(folder / "project"), SimpleNamespace()
    index.add("vllm-1.0.tar.gz", sdist("1.0", SOURCE))
    index.add(OFFICIAL, wheel("vllm", "1.0", SHIPPED))
    with pytest.MonkeyPatch.context() as patch:
        use_only(index, patch, folder / "cache")
        bench.run("pin", "1.0")
        bench.add("first.patch", FIRST)
        made.first, made.wheel = bench.run("overlay").path, bench.run("build").path
        made.plain = bench.run("overlay", "--plain-version").path
        pin = load_pin(bench.folder)
        made.old_wheel = plan_wheel(replay(pin, Index()), Index(), pin.wheels[0], 1).write(folder)
        file = bench.folder / "first.patch"
        file.write_bytes(file.read_bytes().replace(b"Change first", b"Reworded"))
        made.reworded = bench.run("overlay", "--out", folder / "reworded").path
        (bench.folder / "series").write_text("")
        bench.add("second.patch", diff("vllm/b.py", b"B = 1\n", b"B = 2\n"))
        bench.add("kernels.patch", diff(KERNELS, b"K = 1\n", b"K = 2\n"))
        made.second = bench.run("overlay").path
    index.close()
    return made


def install(site, version="1.0", changes=(), **options):
    files = {name: data for name, data in (SHIPPED | dict(changes)).items() if data is not None}
    (archive := site.with_suffix(".whl")).write_bytes(wheel("vllm", version, files, **options))
    shutil.rmtree(site, ignore_errors=True)
    zipfile.ZipFile(archive).extractall(site)
    return site


@pytest.fixture
def site(tmp_path):
    return install(tmp_path / "site")


@pytest.fixture
def overlay(site, capsys):
    def call(file, *words, code=0, target=site):
        found = run(file, ["--target", str(target), *map(str, words)])
        printed = capsys.readouterr()
        assert found == code, printed
        return printed

    return call


def snapshot(site):
    paths = (path for path in site.rglob("*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(site)): path.is_file() and path.read_bytes() for path in paths}


def python(*words, path):
    variables = {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run([sys.executable, "-S", *words], env=variables, cwd="/", capture_output=True, text=True)


def seen(*path):
    code = "import importlib.metadata as m, vllm.a; print(m.version('vllm'), vllm.__version__, vllm.a.A)"
    done = python("-c", code, path=path)
    return done.stdout.split() or done.stderr


def version(file):
    return file.name.removeprefix("vllm-").removesuffix(".overlay.pyz")


def test_any_overlay_lists_replaces_and_undoes_another(made, site, overlay, tmp_path):
    stock = snapshot(site)
    assert overlay(made.first, "--list").out == ""
    overlay(made.second, target=(fresh := install(tmp_path / "fresh")))
    overlay(made.first)
    assert overlay(made.second, "--list").out == "first.patch\n"
    assert f"can turn into {version(made.second)}" in overlay(made.second, "--check").out
    overlay(made.second)
    assert snapshot(site) == snapshot(fresh)
    assert overlay(made.first, "--list").out == "second.patch\nkernels.patch\n"
    overlay(made.first, "--undo")
    assert snapshot(site) == stock


def test_an_overlay_of_an_earlier_release_is_listed_replaced_and_undone(made, site, overlay):
    stock = snapshot(site)
    for words in (["--undo"], []):
        assert python(EARLIER, "--target", site, path=[]).returncode == 0
        assert overlay(made.first, "--list").out == "first.patch\n"  # It changes the same files in the same way.
        assert "unnamed, changes vllm/a.py\n" in overlay(made.second, "--list").out
        overlay(made.second, *words)
        assert (snapshot(site) == stock) == bool(words)
    assert seen(site) == [version(made.second), version(made.second), "1"]
    overlay(made.second, "--undo")
    assert snapshot(site) == stock


def test_the_bundled_series_of_earlier_releases_are_known_by_their_versions(made, site, overlay):
    python(EARLIER, "--target", site, path=[])
    (record,) = site.glob("*/patchset.json")
    record.write_text(record.read_text().replace(record.parent.stem[5:], "0.35.0+patchset.4.g8d11a9ac"))
    names = overlay(made.second, "--list").out.split()
    assert (len(names), "gemma4-patch-counts-from-host.patch" in names) == (18, True)


def test_a_wheel_is_listed_but_not_replaced(made, site, overlay):
    for archive in (made.old_wheel, made.wheel):
        shutil.rmtree(site)
        zipfile.ZipFile(archive).extractall(site)
        assert overlay(made.first, "--list").out == "first.patch\n"
        assert "a patched wheel was installed" in overlay(made.second, code=1).err
    assert "already holds" in overlay(made.reworded).out
    (site / "vllm/b.py").write_text("B = 3\n")
    assert "changed  vllm/b.py" in overlay(made.first, code=1).err


@pytest.mark.parametrize("name", ["vllm/a.py", "vllm/gone/c.py", "vllm/new/n.py"])
def test_an_edit_to_another_overlays_files_is_not_lost_or_listed_as_a_patch(made, site, overlay, name):
    overlay(made.first)
    (site / name).parent.mkdir(exist_ok=True)
    (site / name).write_text("MINE = 1\n")
    before = snapshot(site)
    for words in ([], ["--undo"], ["--list"]):
        assert f"changed  {name}" in overlay(made.second, *words, code=1).err
    assert snapshot(site) == before


@pytest.mark.parametrize("text", [None, "{", "{}", "[]"])
def test_another_overlay_whose_record_is_damaged_is_left_as_it_is(made, site, overlay, text):
    overlay(made.first)
    (record,) = site.glob("*/patchset.json")
    record.unlink() if text is None else record.write_text(text)
    before = snapshot(site)
    for words in ([], ["--undo"], ["--list"]):
        assert "patchset.json is missing or damaged" in overlay(made.second, *words, code=1).err
    assert snapshot(site) == before


def test_a_reworded_overlay_of_the_same_version_replaces_the_records(made, site, overlay):
    stock = snapshot(site)
    assert made.first.name == made.reworded.name
    overlay(made.first)
    assert "now holds" in overlay(made.reworded).out
    assert "Reworded" in next(site.glob("*/patchset.json")).read_text()
    overlay(made.first, "--undo")
    assert snapshot(site) == stock


def test_a_replacement_that_is_killed_never_leaves_stock_or_a_mixture(made, site, overlay, tmp_path):
    def action():
        return run(made.second, ["--target", str(site)])

    overlay(made.first)
    start, old, steps, new = shutil.copytree(site, tmp_path / "start"), snapshot(site), steps_of(action), snapshot(site)
    for step in range(0, len(steps), 19):
        shutil.rmtree(site)
        shutil.copytree(start, site)
        run_until(step, signal.SIGKILL, action)
        found = {name: data for name, data in snapshot(site).items() if not name.startswith(".")}
        assert found in (old, new) or b"raise ImportError" in found["vllm/__init__.py"]
        overlay(made.second)
        assert snapshot(site) == new


BUILDS = {
    "1.0": {"vllm/_C.so": b"\x7fELF image", "vllm/_version.py": stamp("1.0", "gdef")},
    "1.0+cu129": {},
    "1.0+cpu": {"vllm/_C.so": None, "vllm/_C_AVX2.so": b"\x7fELF", KERNELS: None, "vllm/third_party/gemm/g.h": None},
    "1.0+rocm": {"vllm/_version.py": stamp("1.0+rocm"), KERNELS: b"K = 7\n", "vllm/third_party/kernels/amd.py": b""},
    "1.1.dev0+gdef.d20260101": {"vllm/_version.py": stamp("1.1.dev0+gdef.d20260101", "gdef")},
}


@pytest.mark.parametrize("build", BUILDS)
def test_another_build_needs_the_flag_and_keeps_what_is_its_own(made, site, overlay, build):
    install(site, build, BUILDS[build], requires=["torch==9+own"], tag="cp312-abi3-linux_aarch64")
    before, label = snapshot(site), "".join(f".{label}" for label in build.split("+")[1:])
    assert "--other-binaries allows that" in overlay(made.first, code=1).err
    assert snapshot(site) == before
    for file in (made.plain, made.first):
        overlay(file, "--other-binaries")
        assert "already holds" in overlay(file, "--other-binaries").out
        stamped = b"+" in before["vllm/_version.py"]
        attribute = (build if stamped else "1.0") if file == made.plain else version(file) + (label if stamped else "")
        assert seen(site) == [version(file) + label, attribute, "2"]
    after, records = snapshot(site), f"vllm-{version(made.first)}{label}.dist-info"
    assert (b"torch==9+own" in after[f"{records}/METADATA"], b"aarch64" in after[f"{records}/WHEEL"]) == (True, True)
    assert after["vllm/_version.py"].splitlines()[-1] == before["vllm/_version.py"].splitlines()[-1]
    assert all(after.get(name) == data for name, data in BUILDS[build].items() if name != "vllm/_version.py")
    assert overlay(made.second, "--list").out == "first.patch\n"
    overlay(made.second, "--undo")
    assert snapshot(site) == before


def test_each_file_that_another_build_lacks_or_has_otherwise_is_noted(made, site, overlay):
    install(site, "1.0+cpu", {"vllm/_C.so": None, KERNELS: b"K = 7\n"})
    notes = overlay(made.first, "--other-binaries").err
    assert "vllm/_C.so is not in this build" in notes
    assert f"{KERNELS} comes from another build, and is not the file that was tested" in notes


@pytest.mark.parametrize(
    ("build", "changes", "message"),
    [
        ("1.0+cpu", {"vllm/a.py": b"A = 9\n"}, "changed  vllm/a.py"),
        ("1.0+cpu", {"vllm/gone/c.py": None}, "missing  vllm/gone/c.py"),
        ("1.0+cpu", {"vllm/tuned.json": b"[]\n"}, "changed  vllm/tuned.json"),
        ("1.0+cpu", {"vllm/fork.py": b""}, "added    vllm/fork.py"),
        ("1.0+cpu", {"vllm/_version.py": b"import os\n"}, "changed  vllm/_version.py"),
        ("1.0+rocm", {KERNELS: b"K = 7\n"}, "a file that vLLM's build fetches"),
        ("1.1", {}, "holds vllm 1.1,"),
        ("1.1.dev3+gdef", {}, "Install that one first"),
    ],
)
def test_the_flag_takes_no_other_source(made, site, overlay, build, changes, message):
    before = snapshot(install(site, build, changes))
    assert message in overlay(made.second, "--other-binaries", code=1).err
    assert snapshot(site) == before


@pytest.mark.parametrize("name", [KERNELS, "vllm/_C.so", "vllm/_version.py"])
def test_the_flag_takes_no_file_that_was_changed_or_removed_after_installing(made, site, overlay, name):
    (site / name).write_bytes(stamp("1.0", "gmine"))
    assert f"changed  {name}" in overlay(made.first, "--other-binaries", code=1).err
    (site / name).unlink()
    assert f"missing  {name}" in overlay(made.first, "--other-binaries", code=1).err


@given(st.lists(st.from_regex(r"[a-z0-9]{1,6}(\.[a-z0-9]{1,6}){0,2}", fullmatch=True), max_size=3))
def test_a_stamp_can_be_replaced_and_removed(labels):
    module = stamp("1.0")
    for label in labels:
        exec(module := restamp_module(module, f"1.0+{label}"), found := {})
        assert (found["__version__"], found["version_tuple"]) == (f"1.0+{label}", (1, 0, label))
    assert restamp_module(module, "1.0") == stamp("1.0")


def test_into_leaves_a_read_only_installation_alone_and_can_be_run_again(made, site, overlay, tmp_path):
    assert seen(site)[2] == "1"  # This also leaves bytecode.
    before, copy = snapshot(site), tmp_path / "volume/patched"
    assert "can make" in overlay(made.first, "--into", copy, "--check").out
    assert not copy.parent.exists()
    script = 'mount --bind -o ro "$1" "$1" && PYTHONPATH="$3:$1" "$0" -S "$2" --into "$3"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, site, made.first, copy]
    for expected in ("now holds", "already holds"):
        done = subprocess.run(command, capture_output=True, text=True)
        assert expected in done.stdout, done.stderr
        assert seen(copy, site) == [version(made.first), version(made.first), "2"]
    assert "No module named 'vllm.gone'" in python("-c", "import vllm.gone.c", path=[copy, site]).stderr
    assert python(made.second, "--list", path=[copy, site]).stdout == "first.patch\n"
    (copy / "mine.txt").touch()
    overlay(made.second, "--into", copy)
    assert seen(copy, site) == [version(made.second), version(made.second), "1"]
    assert (copy / "mine.txt").exists()
    assert snapshot(site) == before
    overlay(made.second)
    assert snapshot(copy / "vllm") == snapshot(site / "vllm")
    overlay(made.first, "--into", tmp_path / "from-patched")
    shutil.rmtree(site)
    assert seen(tmp_path / "from-patched")[2] == "2"


def test_into_overwrites_nothing_that_it_did_not_write(made, site, overlay, tmp_path):
    other, copy = install(tmp_path / "other"), tmp_path / "copy"
    overlay(made.first, "--into", copy)
    (copy / "vllm/mine.json").touch()
    before = snapshot(tmp_path)
    for folder, message in ((site / "vllm/x", "part of"), (site, "part of"), (other, "no copy"), (copy, "mine.json")):
        assert message in overlay(made.second, "--into", folder, code=1).err
    assert snapshot(tmp_path) == before


def test_into_writes_nothing_through_a_link(made, overlay, tmp_path):
    overlay(made.first, "--into", copy := tmp_path / "copy")
    (copy / "vllm").symlink_to((copy / "vllm").rename(tmp_path / "shared"))
    before = snapshot(tmp_path)
    assert "copy/vllm is a link or a file" in overlay(made.second, "--into", copy, code=1).err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "message"), [("ro", "Read-only file system: '{}'"), ("size=4k", "The copy needs 0 MB: '{}'")]
)
def test_into_checks_the_volume_before_it_copies(made, site, tmp_path, options, message):
    (volume := tmp_path / "volume").mkdir()
    script = f'mount -t tmpfs -o {options} none "$3"; echo >"$3/ballast"; '
    script += '"$0" -S "$2" --target "$1" --into "$3/patched" --check'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, site, made.first, volume]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, message.format(volume) in done.stderr) == (3, True), done.stderr


@pytest.mark.parametrize("is_first", [True, False])
def test_a_copy_that_is_killed_is_whole_or_does_not_import(made, site, overlay, tmp_path, is_first):
    def action():
        return run(made.second, ["--target", str(site), "--into", str(copy)])

    copy, start = tmp_path / "copy", tmp_path / "start"
    start.mkdir() if is_first else overlay(made.first, "--into", start)
    shutil.copytree(start, copy)
    old, steps, new, guarded = snapshot(copy), steps_of(action), snapshot(copy), 0
    for step in range(0, len(steps), 11):
        shutil.rmtree(copy)
        shutil.copytree(start, copy)
        run_until(step, signal.SIGKILL, action)
        if b"raise ImportError" in snapshot(copy).get("vllm/__init__.py", b""):
            guarded += 1
            assert "was stopped" in overlay(made.first, "--list", code=1, target=copy).err
        else:
            assert snapshot(copy / "vllm") in [{k[5:]: v for k, v in s.items() if k[:5] == "vllm/"} for s in (old, new)]
        overlay(made.second, "--into", copy)
        assert {name: data for name, data in snapshot(copy).items() if "copying" not in name} == new
    assert guarded


def test_the_overlay_knows_what_the_build_has_made(made):
    assert Payload.read(made.first).built == SHIPPED.keys() - SOURCE.keys()
