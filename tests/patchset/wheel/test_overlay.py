"""The overlay, on the tiny vllm as pip and uv install it."""

import errno
import itertools
import os
import py_compile
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import uv

from dying import run_until, steps_of
from fake_vllm import MODEL, FakeIndex, source_files, wheel
from vllm_patchset.wheel.overlay import program
from vllm_patchset.wheel.overlay.program.edits import plan_patching
from vllm_patchset.wheel.overlay.program.main import run
from vllm_patchset.wheel.overlay.program.payload import Payload, digest_of
from vllm_patchset.wheel.overlay.program.site import parse_record
from vllm_patchset.wheel.overlay.program.swap import swap
from workbench import Workbench, diff, use_only

PATCHED = MODEL.replace(b"LIMIT = 1", b"LIMIT = 2")
SOURCE = {"vllm/old/__init__.py": b"OLD = 1\n", "vllm/table": b"a file\n"}
SHIPPED = {path: data for path, data in (source_files("1.0") | SOURCE).items() if path.startswith("vllm/")}
BINARY = {"vllm/_C.so": b"\x7fELF one build"}
SCRIPT = {"vllm-1.0.dist-info/entry_points.txt": b"[console_scripts]\nvllm = vllm.model:area\n"}
OFFICIAL = "vllm-1.0-py3-none-any.whl"
INSTALLERS_OWN = {"RECORD", "INSTALLER", "REQUESTED", "uv_cache.json", "overlay-undo.zip"}


@dataclass
class Built:
    official: Path
    helper: Path
    wheel: Path
    overlay: Path

    @property
    def version(self):
        return self.wheel.name.split("-")[1]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A series that changes a file, adds one package, removes another, and puts a folder in a file's place."""
    folder = tmp_path_factory.mktemp("overlay")
    index, bench = FakeIndex(folder / "index"), Workbench(folder / "project")
    index.release("1.0", SOURCE, tags=[])
    index.add(OFFICIAL, wheel("vllm", "1.0", SHIPPED | BINARY, ["helper"], SCRIPT))
    (helper := folder / "helper-1-py3-none-any.whl").write_bytes(wheel("helper", "1", {}, ["vllm==1.0"]))
    with pytest.MonkeyPatch.context() as patch:
        use_only(index, patch, folder / "cache")
        bench.run("pin", "1.0")
        bench.add("limit.patch", diff("vllm/model.py", MODEL, PATCHED) + diff("vllm/new/a,b.py", None, b"X = 1\n"))
        bench.add("drop.patch", b"".join(diff(path, data, None) for path, data in SOURCE.items()))
        bench.add("folder.patch", diff("vllm/table/one", None, b"in a folder\n"))
        made = Built(index.file(OFFICIAL), helper, bench.run("build").path, bench.run("overlay").path)
    index.close()
    return made


def unpacked(archive, site):
    with zipfile.ZipFile(archive) as source:
        source.extractall(site)
    return site


@pytest.fixture
def site(built, tmp_path):
    return unpacked(built.official, tmp_path / "site pâckages")


@pytest.fixture
def overlay(built, site, capsys):
    """Runs the overlay on `site` in this process, and returns what it printed."""

    def call(*words, code=0):
        found = run(built.overlay, ["--target", str(site), *words])
        printed = "".join(capsys.readouterr())
        assert found == code, printed
        return printed

    return call


def snapshot(site):
    """Every file and folder but bytecode. An empty folder that stays behind would still import."""
    paths = (path for path in site.rglob("*") if not (path.suffix == ".pyc" or is_cache_in_use(path)))
    return {str(path.relative_to(site)): path.is_file() and (path.read_bytes(), path.stat().st_mode) for path in paths}


def is_cache_in_use(path):
    return path.name == "__pycache__" and any(path.iterdir())


def contents(site):
    return {name: found and found[0] for name, found in snapshot(site).items() if Path(name).name not in INSTALLERS_OWN}


def compile_all(site):
    """As bytecode that Python uses without a look at its source, and that only its removal can make harmless."""
    for path in site.glob("vllm/**/*.py"):
        py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)


def python_in(site, code):
    return subprocess.run([sys.executable, "-BSE", "-c", code], cwd=site, capture_output=True, text=True)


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


def test_a_write_that_fails_changes_nothing(built, site):
    before = snapshot(site)
    command = ["prlimit", "--fsize=500", sys.executable, "-S", built.overlay, "--target", site]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "File too large" in done.stderr) == (3, True), done.stderr
    assert snapshot(site) == before


def test_old_records_that_would_stay_beside_the_new_change_nothing(site, overlay):
    (site / "vllm-1.0.dist-info/empty").mkdir()
    before = snapshot(site)
    assert "vllm-1.0.dist-info" in overlay("--check", code=3)
    assert "vllm-1.0.dist-info" in overlay(code=3)
    assert snapshot(site) == before


def test_a_file_that_joins_the_old_records_after_the_checks_changes_nothing(built, site):
    plan = plan_patching(site, Payload.read(built.overlay), other_binaries=False)
    (site / plan.found / ".nfs0001").touch()
    before = snapshot(site)
    with pytest.raises(OSError, match=r"not empty.*vllm-1\.0\.dist-info"):
        swap(site, plan.edits, plan.found)
    assert snapshot(site) == before


def test_a_python_without_vllm_is_told_so(built):
    done = subprocess.run([sys.executable, "-IS", built.overlay], capture_output=True, text=True)
    assert (done.returncode, "has no vLLM. Use the Python that serves" in done.stderr) == (1, True), done.stderr


def test_a_package_whose_folder_cannot_be_removed_changes_nothing(site, overlay, monkeypatch):
    remove = Path.rmdir

    def fail_for_one(folder):  # As overlayfs does for a lower layer's, where it may not write extended attributes.
        if folder.name == "old":
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(folder))
        remove(folder)

    monkeypatch.setattr(Path, "rmdir", fail_for_one)
    before = snapshot(site)
    assert "vllm/old" in overlay(code=3)
    assert snapshot(site) == before


@pytest.mark.parametrize("name", ["vllm", "vllm/old", "vllm/__pycache__", "vllm-1.0.dist-info"])
def test_nothing_is_changed_through_a_linked_folder(site, overlay, tmp_path, name):
    compile_all(site)
    (site / name).symlink_to((site / name).rename(tmp_path / "shared"))
    before = snapshot(tmp_path), sorted(tmp_path.rglob("*.pyc"))
    for words in ([], ["--check"]):
        assert f"{name} is a link to {tmp_path}/shared" in overlay(*words, code=1)
    assert (snapshot(tmp_path), sorted(tmp_path.rglob("*.pyc"))) == before


def test_a_files_name_sends_no_escape_to_the_terminal(site, overlay):
    (site / "vllm/a\x1b[2K.json").touch()
    assert "vllm/a\\x1b[2K.json is not from the wheel" in overlay()


def owners(site):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in site.rglob("*")}


def give_away(site):
    try:
        for path in site.rglob("*"):
            os.chown(path, 1234, 5678)
    except OSError:
        pytest.skip("Only root can give files to another user.")


def test_files_and_folders_keep_their_owner(site, overlay):
    give_away(site)
    os.chown(site / "vllm/model.py", 1234, 42)
    for words in ([], ["--undo"]):
        overlay(*words)
        assert (site / "vllm/model.py").stat().st_gid == 42
        assert owners(site) == {(1234, 5678), (1234, 42)}


def test_a_change_that_is_taken_back_keeps_the_owner_too(built, site, overlay, tmp_path):
    twin = shutil.copytree(site, tmp_path / "twin")
    final_step = renames(steps_of(lambda: run(built.overlay, ["--target", str(twin)])))[-1]
    give_away(site)
    run_until(final_step, signal.SIGKILL, lambda: run(built.overlay, ["--target", str(site)]))
    assert "is now taken back" in overlay("--undo")
    assert owners(site) == {(1234, 5678)}


CHECK_THEN_APPLY = (
    'cd "$1"; shift; {}; for words in --check ""; do {} "$@" --target . $words 2>&1; echo "exit $?"; done'
)
ORDINARY = "unshare --map-user=1000 --map-group=1000"
FULL_DISK = 'cp -a . ../all; mount -t tmpfs -o size=200k none .; cd "$PWD"; cp -a ../all/. .; cat /dev/zero >ballast'


@pytest.mark.parametrize(
    ("arrange", "user", "message"),
    [
        ("chmod a-w vllm/old", ORDINARY, "Permission denied: '{}/vllm/old'"),
        ('mount --bind -o ro . .; cd "$PWD"', "", "Read-only file system"),
        ("mount --bind vllm/model.py vllm/model.py", "", "a mount of its own"),
        (FULL_DISK, "", "No space left"),
    ],
    ids=["closed folder", "read-only", "mounted file", "full disk"],
)
def test_check_fails_where_applying_would(built, site, arrange, user, message):
    before = snapshot(site)
    script = ["sh", "-c", CHECK_THEN_APPLY.format(arrange, user), "-", site, sys.executable, "-S", built.overlay]
    done = subprocess.run(["unshare", "--map-root-user", "--mount", *script], capture_output=True, text=True)
    assert (done.stdout.count(message.format(site)), done.stdout.count("exit 3")) == (2, 2), done.stdout + done.stderr
    (site / "vllm/old").chmod(0o755)
    assert snapshot(site) == before


def test_a_user_who_may_write_but_cannot_keep_the_owner_is_refused(built, site):
    for folder in filter(Path.is_dir, site.rglob("*")):
        folder.chmod(0o777)
    give_away(site)
    for words in ([], ["--check"]):
        command = [*ORDINARY.split(), sys.executable, "-S", built.overlay, "--target", site, *words]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, "could not stay theirs" in done.stderr) == (3, True), done.stderr
    assert owners(site) == {(1234, 5678)}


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


def test_runs_at_the_same_time_take_turns(built, site, tmp_path):
    command = [sys.executable, "-S", built.overlay, "--target", site]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted(each.communicate()[0].split()[-4] for each in runs) == ["already", "already", "now"]
    assert contents(site) == contents(unpacked(built.wheel, tmp_path / "wheel"))


def renames(steps):
    return [number for number, name in enumerate(steps) if name == "os.rename"]


@pytest.fixture
def sample(request):
    """Some steps, and always those at which the guard comes and goes. All of them with --every-step."""

    def choose(steps):
        first, *_, last = renames(steps)
        stride = 1 if request.config.getoption("--every-step") else 7
        return sorted({*range(0, len(steps), stride), first, first + 1, last, last + 1})

    return choose


@pytest.mark.parametrize(
    ("words", "how"),
    [([], signal.SIGKILL), (["--undo"], signal.SIGKILL), ([], signal.SIGINT)],
    ids=["killed", "undo killed", "interrupted"],
)
def test_a_signal_at_any_step_leaves_no_mixture_that_imports(built, site, overlay, tmp_path, sample, words, how):
    if words:
        overlay()
    compile_all(site)
    start = shutil.copytree(site, tmp_path / "start")

    def action():
        return run(built.overlay, ["--target", str(site), *words])

    old, steps, new = snapshot(site), steps_of(action), snapshot(site)
    outcomes = []
    for step in sample(steps):
        shutil.rmtree(site)
        shutil.copytree(start, site)
        assert run_until(step, how, action) == (130 if how == signal.SIGINT else -how)
        found = {name: value for name, value in snapshot(site).items() if not name.startswith(".vllm-overlay")}
        if b"raise ImportError" in found["vllm/__init__.py"][0]:
            is_hidden = any(site.glob("vllm/__pycache__/__init__.*"))
            assert not is_hidden or found | {"vllm/__init__.py": old["vllm/__init__.py"]} == old
            for option in ("--check", "--list", f"--into={tmp_path}/copy"):
                assert f"An overlay was killed in {site}" in overlay(option, code=1)
            outcomes.append("guarded")
        else:
            assert found in (old, new)
            outcomes.append("old" if found == old else "new")
        overlay(*words)
        assert snapshot(site) == new
    phases = [outcome for outcome, _ in itertools.groupby(outcomes)]
    assert phases == (["old", "new"] if how == signal.SIGINT else ["old", "guarded", "new"])


def test_the_run_that_takes_a_killed_one_back_may_be_killed_too(built, site, overlay, tmp_path, sample):
    def action(*words):
        return lambda: run(built.overlay, ["--target", str(site), *words])

    old = snapshot(site)
    final_step = renames(steps_of(action()))[-1]
    overlay("--undo")
    run_until(final_step, signal.SIGKILL, action())
    assert "Run the overlay again" in python_in(site, "import vllm.model").stderr
    start = shutil.copytree(site, tmp_path / "start")
    steps = steps_of(action("--undo"))
    for step in sample(steps):
        shutil.rmtree(site)
        shutil.copytree(start, site)
        assert run_until(step, signal.SIGKILL, action("--undo")) == -signal.SIGKILL
        assert ("is now taken back" in overlay("--undo")) == (step <= renames(steps)[-1])
        assert snapshot(site) == old


def test_a_killed_run_whose_old_files_are_gone_stays_unimportable(built, site, overlay, tmp_path):
    twin = shutil.copytree(site, tmp_path / "twin")
    final_step = renames(steps_of(lambda: run(built.overlay, ["--target", str(twin)])))[-1]
    run_until(final_step, signal.SIGKILL, lambda: run(built.overlay, ["--target", str(site)]))
    shutil.rmtree(site / ".vllm-overlay")
    before = snapshot(site)
    for words in ([], ["--undo"]):
        assert "its .vllm-overlay/ is gone. Install vLLM again" in overlay(*words, code=1)
    assert snapshot(site) == before


def test_the_program_keeps_to_python_3_9_and_its_library(tmp_path):
    """vLLM 0.11.0 runs on 3.9. ty knows each version's syntax and library, and the empty environment has no package."""
    venv.create(tmp_path / "env", symlinks=True)
    shutil.copytree(Path(program.__file__).parent, tmp_path / "vllm_overlay")
    command = [sys.executable, "-m", "ty", "check", "--python-version=3.9", "--python=env", "--ignore=deprecated"]
    done = subprocess.run([*command, "vllm_overlay"], cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
