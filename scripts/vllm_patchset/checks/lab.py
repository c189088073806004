"""Running Python in the pin's environment against the stock and the patched build, side by side."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import synccount
from vllm_patchset import cache, environment
from vllm_patchset.errors import CheckFailed
from vllm_patchset.index import Index
from vllm_patchset.progress import step
from vllm_patchset.project import Project
from vllm_patchset.replay import Replay

STOCK, PATCHED = "stock", "patched"
TIME_LIMIT_SECONDS = 1800

# Left alone, vLLM posts usage statistics, probes cloud metadata and opens a socket toward a public address.
OFFLINE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}


@dataclass(frozen=True)
class Run:
    build: str
    exit_code: int
    log: Path

    def tail(self, lines: int = 40) -> str:
        text = self.log.read_text(errors="replace").splitlines()[-lines:]
        return "\n".join([*(f"  | {line}" for line in text), f"The whole log is {self.log}"])


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # Its own group, with whatever it started.
    process.wait()


@dataclass(frozen=True)
class Lab:
    project: Project
    series: Replay
    python: Path
    folders: Mapping[str, Path]
    """Where each build is installed."""
    versions: Mapping[str, str]
    scratch: Path

    @property
    def logs(self) -> Path:
        return self.project.work / "logs" / self.series.pin.version

    def variables(self, build: str) -> dict[str, str]:
        # The user's own vLLM, pytest and Python settings would change what is measured.
        foreign = ("VLLM_", "PYTEST_", "PYTHON", "COVERAGE_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        return {
            **inherited,
            **OFFLINE,
            "PYTHONPATH": os.pathsep.join(map(str, (self.folders[build], self.scratch / "lib"))),
            "PYTHONPYCACHEPREFIX": str(cache.root() / "bytecode"),  # Imports dominate the time otherwise.
            "PYTHONUNBUFFERED": "1",
            "TQDM_DISABLE": "1",
            "PYTHONHASHSEED": "0",
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "TMPDIR": str(self.scratch / build),
            "VLLM_CACHE_ROOT": str(self.scratch / build / "cache"),
            "MODELCHECK_VERSION": self.versions[build],
            "MODELCHECK_STOCK": str(self.folders[STOCK]),
            "MODELCHECK_MEASUREMENTS": str(self.scratch),
        }

    def run(self, title: str, name: str, commands: Mapping[str, Sequence[str | Path]]) -> dict[str, Run]:
        """Run `python ARGS` for each build at the same time, logging to `<name>-<build>.log`."""
        self.logs.mkdir(parents=True, exist_ok=True)
        logs = {build: self.logs / f"{name}-{build}.log" for build in commands}

        def latest_line() -> str:
            lines = logs[list(logs)[-1]].read_text(errors="replace").strip().splitlines()
            return lines[-1][:100] if lines else ""

        with ExitStack() as stack:
            processes = {}
            for build, arguments in commands.items():
                processes[build] = subprocess.Popen(
                    [self.python, *arguments],
                    cwd=self.scratch / build,  # Empty: a stray vllm.egg-info would change vLLM's platform.
                    env=self.variables(build),
                    stdin=subprocess.DEVNULL,
                    stdout=stack.enter_context(logs[build].open("wb")),
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
                stack.callback(_stop, processes[build])
            deadline = time.monotonic() + TIME_LIMIT_SECONDS
            with step(title, latest_line):
                for build, process in processes.items():
                    try:
                        process.wait(deadline - time.monotonic())
                    except subprocess.TimeoutExpired:
                        tail = Run(build, -signal.SIGKILL, logs[build]).tail()
                        raise CheckFailed(
                            f"{title}: {build} was stopped after {TIME_LIMIT_SECONDS} s.\n{tail}"
                        ) from None
        return {build: Run(build, process.returncode, logs[build]) for build, process in processes.items()}


def link_libraries(project: Project, folder: Path) -> None:
    """Put just what the checks import on the path; the tool's own site-packages would shadow the pin's."""
    folder.mkdir()
    here = Path(__file__).parent
    for source in (
        Path(synccount.__file__).parent,
        project.model_tests / "modelcheck",
        here / "patchset_outcomes.py",
    ):
        (folder / source.name).symlink_to(source)


@contextmanager
def open_lab(project: Project, series: Replay, wheel: Path | None, index: Index) -> Iterator[Lab]:
    """Install the official wheel and `wheel`, if there is one, for the pin's environment."""
    python = environment.interpreter(series.pin, index)
    stock = environment.stock_folder(series.pin, python, index)
    with cache.scratch() as scratch:
        link_libraries(project, scratch / "lib")
        for build in (STOCK, PATCHED):
            (scratch / build).mkdir()
        folders, versions = {STOCK: stock}, {STOCK: series.pin.version}
        if wheel:
            folders[PATCHED], versions[PATCHED] = scratch / "installed", wheel.name.split("-")[1]
            environment.install_wheel(wheel, python, folders[PATCHED], index)
        try:
            yield Lab(project, series, python, folders, versions, scratch)
        finally:
            shutil.rmtree(cache.root() / "bytecode" / scratch.relative_to(scratch.anchor), ignore_errors=True)
