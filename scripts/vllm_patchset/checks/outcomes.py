"""Running pytest on both builds and reading back what each test did."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.checks import added_lines
from vllm_patchset.checks.lab import Lab, Run
from vllm_patchset.errors import CheckFailed

_RAN_TO_THE_END = (0, 1, 5)  # pytest's "passed", "some failed" and "none selected".


@dataclass(frozen=True)
class Outcomes:
    run: Run
    by_test: Mapping[str, str]
    """"passed", "skipped", "failed" (on its own assertion) or "error", by node id with an absolute path."""

    def having(self, outcome: str) -> list[str]:
        return [test for test, found in self.by_test.items() if found == outcome]


def run_pytest(
    lab: Lab, title: str, name: str, plugin: str, arguments: Mapping[str, Sequence[str | Path]]
) -> dict[str, Outcomes]:
    files = {build: lab.scratch / f"{name}-{build}.json" for build in arguments}
    common = (
        *("-m", "pytest", "-c", os.devnull, "--rootdir=/", "-p", "no:cacheprovider", "-p", "patchset_outcomes"),
        *("-v", "-rfE", "--tb=short", "--show-capture=no", "--disable-warnings", "--continue-on-collection-errors"),
    )
    commands = {
        build: [*added_lines.tracer(lab, build), *common, "-p", plugin, f"--outcomes={files[build]}", *rest]
        for build, rest in arguments.items()
    }
    runs = lab.run(title, name, commands)
    for build, run in runs.items():
        if run.exit_code not in _RAN_TO_THE_END or not files[build].exists():
            raise CheckFailed(f"{title}: pytest did not finish on {build} vLLM.\n{run.tail()}")
    return {build: Outcomes(run, json.loads(files[build].read_text())) for build, run in runs.items()}
