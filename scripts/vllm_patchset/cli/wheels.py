"""The commands that make and check a wheel."""

import json
from pathlib import Path

from vllm_patchset import release, report
from vllm_patchset.checkout import checkout_path, unsaved_work
from vllm_patchset.cli.base import Settings, any_pins, command, force_flag, json_flag, one_pin, out_folder
from vllm_patchset.pin import Pin
from vllm_patchset.progress import note
from vllm_patchset.project import Project
from vllm_patchset.replay import replay
from vllm_patchset.wheel.build import build_wheel


def _warn_of_unsaved_work(project: Project, pin: Pin) -> None:
    if work := unsaved_work(path := checkout_path(project, pin)):
        note(f"warning: {path} has {work}. The wheel is made from the series alone.")


@command("build")
@any_pins
@out_folder
def build_command(settings: Settings, pin: str, out: Path | None) -> None:
    """Build the patched wheel, without testing it."""
    project, index = settings.project, settings.index
    for each in project.pins(pin):
        _warn_of_unsaved_work(project, each)
        print(build_wheel(replay(each, index), index, out or project.home / "dist"), flush=True)


@command("test")
@any_pins
def test_command(settings: Settings, pin: str) -> None:
    """Run the sync budgets, model tests, proofs and upstream's tests on the built wheel."""
    for each in settings.project.pins(pin):
        _warn_of_unsaved_work(settings.project, each)
        print(report.summary(release.test_series(settings.project, each, settings.index)), flush=True)


@command("syncs")
@one_pin
@json_flag
def syncs_command(settings: Settings, pin: str, as_json: bool) -> None:
    """Count the syncs of each scenario by source line, stock beside patched."""
    chosen = settings.project.pin(pin)
    _warn_of_unsaved_work(settings.project, chosen)
    measurements = release.count_syncs(settings.project, chosen, settings.index)
    print(json.dumps(measurements.as_json(), indent=2) if as_json else report.syncs(measurements))


@command("release")
@any_pins
@out_folder
@force_flag
def release_command(settings: Settings, pin: str, out: Path | None, force: bool) -> None:
    """Apply, build and test. The wheel is delivered only if every check passes."""
    project = settings.project
    for each in project.pins(pin):
        result, wheel = release.release(project, each, settings.index, out or project.home / "dist", force=force)
        print(f"{report.summary(result)}\n\n{wheel}", flush=True)
