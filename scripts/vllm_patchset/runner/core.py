"""Running Python in the pin's environment against the stock and the patched build, side by side."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelcheck.wire import offline
from modelcheck.wire.first_start import state_in
from modelcheck.wire.messages import SETTINGS_VARIABLE, Settings
from modelcheck.wire.protocol import Message, ProtocolError, dumps, loads
from modelcheck.wire.stopwatch import Stopwatch
from vllm_patchset.runner.engines import EngineSupport, engine_support
from vllm_patchset.runner.stock_results import StockResults
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Replay
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.processes import Child, latest_count, log_tail, started
from vllm_patchset.system.progress import step

STOCK, PATCHED = "stock", "patched"
TIME_LIMIT_SECONDS = 1800
WORKERS = min(os.cpu_count() or 1, 4)
"""How many forks run side by side. Each may hold 2 GB."""


def inherited_variables(*, users_model: bool = False) -> dict[str, str]:
    # The user's vLLM, pytest and Python settings would change what is measured, and an index's may hold a password.
    foreign = ("PYTEST_", "PYTHON", "COVERAGE_", "PIP_", "UV_", "VLLM_API_KEY" if users_model else "VLLM_")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


@dataclass(frozen=True)
class Run:
    build: str
    exit_code: int
    log: Path
    folder: Path | None = None

    def tail(self) -> str:
        return log_tail(self.log, self.folder)


@dataclass(frozen=True)
class Runner:
    project: Project
    series: Replay
    python: Path
    folders: Mapping[str, Path]
    """Where each build is installed."""
    versions: Mapping[str, str]
    scratch: Path
    device: str = "simulated"
    """Or "cuda"; for micro-benchmarks also "cpu"."""
    time_limit: float = TIME_LIMIT_SECONDS
    stock_results: StockResults = field(default_factory=lambda: StockResults(None))
    tracer_job: Path | None = None
    """With this, runs on the patched build record what they execute of the series."""
    own_variables: Mapping[str, str] = field(default_factory=dict)
    users_model: bool = False
    """Whether it runs the user's model, to which their own `VLLM_*` settings apply."""
    uses_hub: bool = False
    installed: frozenset[Path] | None = None
    """All that was in the patched build's folder before it first ran."""
    state: Path | None = None
    """Where runs keep their working folders, temporary files and caches, if not in `scratch`."""

    @property
    def logs(self) -> Path:
        return self.project.logs(self.series.pin)

    @property
    def is_native(self) -> bool:
        """Whether vLLM can run as it does in production: on a GPU, with its compiled kernels."""
        return self.device == "cuda" and any(self.folders[STOCK].glob("vllm/_C*.so"))

    @property
    def label(self) -> str:
        """What a figure from the user's model was measured on."""
        if self.device != "cuda":
            return "a simulated GPU on the CPU"
        return "GPU" if self.is_native else "GPU, with plain torch for vLLM's compiled kernels"

    @property
    def engine(self) -> EngineSupport:
        return engine_support(self.project, self.series.pin)

    @property
    def settings(self) -> Settings:
        checks = self.series.pin.checks
        return Settings(
            project=str(self.project.model_tests),
            has_engine=self.engine.runs,
            families=checks.families,
            scenarios=checks.scenarios,
            family_seconds=checks.family_seconds,
            workers=WORKERS,
        )

    def read(self, kind: type[Message], text: str | bytes) -> Message:
        """What `modelcheck` has sent."""
        try:
            return loads(kind, text)
        except ProtocolError as error:
            raise BadInput(f"The tool does not understand its modelcheck: {error}. Install the tool again.") from None

    def adapter_advice(self, build: str) -> str:
        """A line for the message about a run that did not start."""
        if build != STOCK or not self.engine.runs:
            return ""
        return (
            f"\nThe engine should run, since {self.engine.reason}. Mend the adapter or the family, or release without "
            f"any engine check by setting `engine = false` under [checks] in {self.series.pin.folder / 'pin.toml'}."
        )

    def in_source(self, file: str) -> str:
        """A file of the patched build, as the source tree names it."""
        return file.removeprefix(f"{self.folders[PATCHED]}/")

    def tracer(self, build: str, *, in_imports: bool = False) -> list[str]:
        """The arguments to Python that go before `-m MODULE`."""
        if build != PATCHED or self.tracer_job is None:
            return []
        return ["-m", "modelcheck.probes.tracer", str(self.tracer_job), *(["--in-imports"] if in_imports else [])]

    def with_variables(self, variables: Mapping[str, str]) -> "Runner":
        return replace(self, own_variables={**self.own_variables, **variables})

    def working_folder(self, build: str) -> Path:
        """It starts empty: a stray vllm.egg-info would change vLLM's platform."""
        return (self.state or self.scratch) / build

    def as_on_first_start(self) -> "Runner":
        """The runner with nothing that earlier runs have left, nor anything from the user's home folder."""
        if self.installed is not None:
            for path in sorted({*self.folders[PATCHED].rglob("*")} - self.installed, reverse=True):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        state = Path(tempfile.mkdtemp(prefix="", dir=self.scratch))
        for build in self.folders:
            (state / build / "home").mkdir(parents=True)
        return replace(self, state=state)

    def variables(self, build: str) -> dict[str, str]:
        inherited, folder = inherited_variables(users_model=self.users_model), self.working_folder(build)
        direct = ["127.0.0.1", *(hosts for name, hosts in inherited.items() if name.lower() == "no_proxy")]
        return {
            **inherited,
            **offline.VARIABLES,
            **({"MODELCHECK_HUB": "1"} if self.uses_hub else {"HF_HUB_OFFLINE": "1"}),
            **({} if self.device == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}),
            **({} if self.users_model and self.is_native else {"OMP_NUM_THREADS": "1"}),
            "PATH": os.pathsep.join((str(self.python.parent), os.environ.get("PATH", os.defpath))),  # For ninja.
            "no_proxy": ",".join(direct),
            "PYTHONPATH": os.pathsep.join(map(str, (self.folders[build], self.scratch / "lib"))),
            "PYTHONPYCACHEPREFIX": str(cache.bytecode()),
            "PYTHONUTF8": str(sys.flags.utf8_mode),  # Paths must read the same on both sides.
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "TQDM_DISABLE": "1",
            "PYTHONHASHSEED": "0",
            "TMPDIR": str(folder),
            "VLLM_CACHE_ROOT": str(folder / "cache"),
            **(state_in(folder) if self.state else {}),
            "VLLM_RPC_BASE_PATH": ".",  # A socket's path may have 107 bytes at most.
            "MODELCHECK_DEVICE": self.device,
            "MODELCHECK_VERSION": self.versions[build],
            "MODELCHECK_STOCK": str(self.folders[STOCK]),
            "MODELCHECK_MEASUREMENTS": str(self.scratch),
            SETTINGS_VARIABLE: dumps(self.settings),
            **self.own_variables,
        }

    def start(
        self, name: str, build: str, arguments: Sequence[str | Path], *, piped: bool = False
    ) -> AbstractContextManager[Child]:
        """`python ARGUMENTS` on one build, logging to `<name>-<build>.log`."""
        folder, log = self.working_folder(build), self.logs / f"{name}-{build}.log"
        return started([self.python, *arguments], log, folder, self.variables(build), piped=piped)

    def out_of_time(self, what: str, child: Child) -> CheckFailed:
        child.ask_to_stop(signal.SIGABRT)  # Python then logs where each thread is.
        return CheckFailed(
            f"{what} was stopped after {self.time_limit:g} s without progress. If one step takes that long, raise "
            "--time-limit.\n" + log_tail(child.log)
        )

    def _wait(self, title: str, children: Mapping[str, Child]) -> None:
        """A child makes progress for as long as the count in its log, such as "test 3 of 80", goes on."""
        watches = {build: Stopwatch(child.process.pid) for build, child in children.items()}
        counts, since = dict.fromkeys(children, ""), dict.fromkeys(children, 0.0)
        while running := {build: child for build, child in children.items() if child.process.poll() is None}:
            for build, child in running.items():
                seconds, count = watches[build].read(), latest_count(child.log)
                if count and count != counts[build]:
                    counts[build], since[build] = count, seconds
                elif seconds - since[build] > self.time_limit:
                    raise self.out_of_time(f"{title}: {build}", child)
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(1)

    def run(self, title: str, name: str, commands: Mapping[str, Sequence[str | Path]]) -> dict[str, Run]:
        """Run each build's command to its end, all at the same time."""
        with ExitStack() as stack:
            children = {build: stack.enter_context(self.start(name, build, words)) for build, words in commands.items()}
            last = list(children.values())[-1]
            with step(title, lambda: latest_count(last.log)):
                self._wait(title, children)
        return {
            build: Run(build, child.process.returncode, child.log, self.working_folder(build))
            for build, child in children.items()
        }
