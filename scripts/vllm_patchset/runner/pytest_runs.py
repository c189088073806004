"""Running pytest on both builds and reading back what each test did."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelcheck.wire.messages import PytestOutcomes
from vllm_patchset.runner.core import Run, Runner
from vllm_patchset.system.errors import BadInput, CheckFailed

_RAN_TO_THE_END = (0, 1, 5)  # pytest's "passed", "some failed" and "none selected".
_BAD_USAGE = 4


@dataclass(frozen=True)
class PytestRun:
    run: Run
    by_test: Mapping[str, str]
    """As in `PytestOutcomes`."""
    waiting: Sequence[str] = ()


def own_settings(root: str | Path, top: Path) -> tuple[str, ...]:
    """Starts pytest with no configuration file, no cache, and no conftest.py from a folder above `top`."""
    return ("-m", "pytest", "-c", os.devnull, f"--rootdir={root}", f"--confcutdir={top}", "-p", "no:cacheprovider")


def run_pytest(
    runner: Runner, title: str, name: str, arguments: Mapping[str, Sequence[str | Path]]
) -> dict[str, PytestRun]:
    files = {build: runner.scratch / f"{name}-{build}.json" for build in arguments}
    common = (
        *own_settings("/", runner.project.root),
        *("-p", "modelcheck.probes.model_tests"),
        *("-v", "-rfE", "--tb=short", "--show-capture=no", "--disable-warnings", "--continue-on-collection-errors"),
        *("-p", "modelcheck.plugins.fixtures", *(() if runner.engine.runs else ("--no-engine",))),
    )
    commands = {
        build: [*runner.tracer(build), *common, f"--outcomes={files[build]}", *rest]
        for build, rest in arguments.items()
    }
    runs = runner.run(title, name, commands)
    for build, run in runs.items():
        if run.exit_code == _BAD_USAGE and "'-k'" in run.tail():
            raise BadInput(f"pytest does not take that -k.\n{run.tail()}")
        if run.exit_code not in _RAN_TO_THE_END or not files[build].exists():
            raise CheckFailed(
                f"{title}: pytest did not finish on {build} vLLM.{runner.adapter_advice(build)}\n{run.tail()}"
            )
    found = {build: runner.read(PytestOutcomes, file.read_text()) for build, file in files.items()}
    return {build: PytestRun(run, found[build].outcomes, found[build].waiting) for build, run in runs.items()}
