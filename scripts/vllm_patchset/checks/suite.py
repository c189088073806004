"""Every check on one build, cheapest to explain first. The first that fails ends the run."""

import subprocess
from dataclasses import dataclass, replace

from vllm_patchset.checks.added_lines import Line, unrun_lines
from vllm_patchset.checks.budgets import check_budgets, load_budgets
from vllm_patchset.checks.lab import PATCHED, Lab
from vllm_patchset.checks.measurements import Measurements, measure
from vllm_patchset.checks.proofs import ModelTests, locate, run_model_tests
from vllm_patchset.checks.upstream_tests import UpstreamTests, run_upstream_tests
from vllm_patchset.errors import CheckFailed, MachineError
from vllm_patchset.pin import Pin
from vllm_patchset.project import Project
from vllm_patchset.requirements import locked_torch
from vllm_patchset.series import read_series


@dataclass(frozen=True)
class Report:
    version: str
    measurements: Measurements
    models: ModelTests
    upstream: UpstreamTests | None
    """None if the source has no tests/."""
    unrun: tuple[Line, ...]
    is_pins_torch: bool = True
    """Another torch may block in fewer places, which is no reason to change a budget or drop a patch."""


def check_files(project: Project, pin: Pin) -> None:
    """Report mistakes in the budgets and the proofs' names before minutes of work."""
    load_budgets(pin.folder)
    for patch in read_series(pin.folder):
        for proof in patch.message.proofs:
            locate(project, patch, proof)


def run_checks(lab: Lab) -> Report:
    if subprocess.run([lab.python, "-c", "import coverage, pytest"], cwd="/", capture_output=True).returncode:
        raise MachineError(f"The tests need pytest and coverage in {lab.python}. `syncs` does without them.")
    lab, pin = replace(lab, traced=True), lab.series.pin
    measurements = measure(lab)
    is_pins_torch = not (locked := locked_torch(pin)) or measurements.torch.partition("+")[0] in locked
    if problems := check_budgets(measurements.scenarios, load_budgets(pin.folder), exact=is_pins_torch):
        raise CheckFailed(
            f"The sync-count assertion failed ({measurements.device}, torch {measurements.torch}):\n"
            + "".join(f"  {problem}\n" for problem in problems)
            + f"Remove the sync, or budget it with its reason in {pin.folder / 'budgets.toml'}."
        )
    # The model tests compare the answers that the scenarios gave on the lab's device. Proofs look at single
    # operations, which only the simulation shows.
    lab = replace(lab, device="simulated")
    models = run_model_tests(lab, is_pins_torch=is_pins_torch)
    upstream = run_upstream_tests(lab)
    return Report(lab.versions[PATCHED], measurements, models, upstream, tuple(unrun_lines(lab)), is_pins_torch)
