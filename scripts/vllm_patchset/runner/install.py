"""Installing the two builds, from wheels or from a plain tree, and giving a `Runner` for them."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.runner import plain_tree
from vllm_patchset.runner.bytecode import bytecode_of, link_bytecode, share_bytecode
from vllm_patchset.runner.core import PATCHED, STOCK, Runner, inherited_variables
from vllm_patchset.runner.libraries import LIBRARIES, link_libraries
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.runner.stock_results import StockResults, digest_of_folders
from vllm_patchset.series.definitions import KINDS, require_no_copy
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Replay, replay
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.files import sha256_of
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.wheel.candidate import candidate_wheel, stock_folder

# These describe the shell or the CI job, and differ from run to run.
_IDLE_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|(TERM|TMUX|SSH_|GITHUB_|RUNNER_|ACTIONS_|XDG_SESSION_).*"
)
_ASK_TORCH = "import json, torch; print(json.dumps([torch.__version__, torch.cuda.is_available()]))"


def _with_bytecode(python: Path) -> list[str]:
    return [str(python), "-X", f"pycache_prefix={cache.bytecode()}"]


def _device(python: Path, wanted: str) -> str:
    if wanted not in ("auto", "cuda"):
        return wanted
    done = subprocess.run([*_with_bytecode(python), "-c", _ASK_TORCH], cwd="/", capture_output=True, text=True)
    version, has_gpu = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else (None, False)
    if wanted == "cuda" and not has_gpu:
        found = f"torch {version} sees none" if version else f"{python} cannot import torch"
        raise MachineError(f"--device cuda needs a GPU, and {found}. Leave the option out to run without one.")
    return "cuda" if has_gpu else "simulated"


@contextmanager
def _scratch(project: Project) -> Iterator[Path]:
    require_no_copy(project)
    with cache.scratch() as scratch:
        link_libraries(scratch / "lib")
        for build in (STOCK, PATCHED):
            (scratch / build).mkdir()
        try:
            for name, library in LIBRARIES.items():
                link_bytecode(scratch / "lib" / name, library)
            yield scratch
        finally:
            shutil.rmtree(bytecode_of(scratch), ignore_errors=True)


def _interpreter(pin: Pin, index: Index, run_options: RunOptions) -> tuple[Path, str]:
    python = run_options.python or environment.interpreter(pin, index)
    return python, _device(python, run_options.device)


def calibrate(project: Project, pin: Pin, index: Index, python: Path | None = None, as_json: bool = False) -> int:
    """`python -m synccount calibrate`, with the pin's torch unless `python` has another. Returns its exit code."""
    python = python or environment.interpreter(pin, index)
    command = [*_with_bytecode(python), "-E", "-B", "-m", "synccount", "calibrate", *(["--json"] if as_json else [])]
    with _scratch(project) as scratch:
        return subprocess.run(command, cwd=scratch / "lib").returncode


def _setting(runner: Runner) -> object:
    """All that decides what stock vLLM does in this runner. The cache's folders are named after their content."""
    variables = {name: value for name, value in inherited_variables().items() if not _IDLE_VARIABLES.fullmatch(name)}
    processor = set(re.findall(r"(?m)^(?:model name|flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text()))
    project, checks = runner.project, runner.series.pin.checks
    own = [project.model_tests / name for name in KINDS]
    code = digest_of_folders([Path(__file__).parent, *LIBRARIES.values(), *own])
    seal = sha256_of(runner.folders[STOCK] / cache.SEAL)
    return [
        str(runner.folders[STOCK]),
        seal,
        str(runner.python),
        code,
        [runner.engine.runs, checks.families, checks.scenarios],
        sorted(variables.items()),
        sorted(processor),
    ]


def _with_listing(runner: Runner) -> Runner:
    return replace(runner, installed=frozenset(runner.folders[PATCHED].rglob("*")))


@contextmanager
def open_runner(
    project: Project, series: Replay, wheel: Path | None, index: Index, run_options: RunOptions = RunOptions()
) -> Iterator[Runner]:
    """Install stock vLLM, and `wheel` if there is one."""
    python, device = _interpreter(series.pin, index, run_options)
    folders = {STOCK: stock_folder(project, series, python, index, run_options.source_build)}
    with _scratch(project) as scratch:
        if wheel:
            folders[PATCHED] = scratch / "installed"
            environment.install_wheel(wheel, python, folders[PATCHED], index)
            share_bytecode(folders[STOCK], folders[PATCHED])
        versions = {build: next(folder.glob("vllm-*.dist-info")).stem[5:] for build, folder in folders.items()}
        runner = Runner(project, series, python, folders, versions, scratch, device, run_options.time_limit)
        runner = _with_listing(runner) if wheel else runner
        # Nothing says what is in another interpreter, or what state a GPU is in.
        yield (
            runner
            if run_options.python or device == "cuda"
            else replace(runner, stock_results=StockResults(_setting(runner)))
        )


@contextmanager
def runner_for(project: Project, pin: Pin, index: Index, run_options: RunOptions) -> Iterator[Runner]:
    """A runner with stock vLLM and the pin's series on top of it."""
    if run_options.tree is None:
        series = replay(pin, index)
        with (
            candidate_wheel(project, series, index, run_options.source_build) as wheel,
            open_runner(project, series, wheel, index, run_options) as runner,
        ):
            yield runner
        return
    if run_options.source_build:
        raise BadInput("--source runs a tree as it is, and does not go with --from-source.")
    with _scratch(project) as scratch:
        series = plain_tree.replay_in(run_options.tree, pin, scratch / "upstream.git")
        python, device = _interpreter(pin, index, run_options)
        folders = {build: scratch / f"{build}-tree" for build in (STOCK, PATCHED)}
        versions = plain_tree.install(run_options.tree, series, folders)
        share_bytecode(folders[STOCK], folders[PATCHED])
        yield _with_listing(Runner(project, series, python, folders, versions, scratch, device, run_options.time_limit))
