"""Every check on one wheel, cheapest to explain first. The first that fails ends the run."""

from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.checks.added_lines import Line, unrun_lines
from vllm_patchset.checks.budgets import check_budgets, load_budgets
from vllm_patchset.checks.lab import open_lab
from vllm_patchset.checks.measurements import Measurements, measure
from vllm_patchset.checks.proofs import ModelTests, locate, run_model_tests
from vllm_patchset.checks.upstream_tests import UpstreamTests, run_upstream_tests
from vllm_patchset.errors import CheckFailed
from vllm_patchset.index import Index
from vllm_patchset.project import Project
from vllm_patchset.replay import Replay


@dataclass(frozen=True)
class Report:
    version: str
    measurements: Measurements
    models: ModelTests
    upstream: UpstreamTests
    unrun: tuple[Line, ...]


def check_wheel(project: Project, series: Replay, wheel: Path, index: Index) -> Report:
    # Mistakes in the files are reported before minutes of work.
    budgets = load_budgets(series.pin.folder)
    for step in series.steps:
        for proof in step.patch.message.proofs:
            locate(project, step.patch, proof)
    with open_lab(project, series, wheel, index) as lab:
        measurements = measure(lab)
        if problems := check_budgets(measurements.scenarios, budgets):
            raise CheckFailed(
                f"The sync-count assertion failed ({measurements.device}, torch {measurements.torch}):\n"
                + "".join(f"  {problem}\n" for problem in problems)
                + f"Remove the sync, or budget it with its reason in {series.pin.folder / 'budgets.toml'}."
            )
        models = run_model_tests(lab)
        upstream = run_upstream_tests(lab, index)
        return Report(lab.versions["patched"], measurements, models, upstream, tuple(unrun_lines(lab)))
