"""The commands that make a wheel or an overlay, and the one that audits it."""

import functools
from pathlib import Path

import click

from vllm_patchset.checks.summary import summary
from vllm_patchset.cli.base import FOLDER, Settings, any_pins, command, force_flag, warn_of_omissions
from vllm_patchset.cli.run_options import build_options, time_limit_option
from vllm_patchset.index.client import Artifact
from vllm_patchset.release.run import release
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.replay import replay
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.wheel.build import build_wheel
from vllm_patchset.wheel.overlay.build import build_overlay
from vllm_patchset.wheel.source import SourceBuild, build_from_source
from vllm_patchset.wheel.verify import verify

_RELEASED = "dist/"
_UNTESTED = "dist/untested/"
"""Out of reach of `dist/*.whl`, with which released wheels are installed and uploaded."""
_out_folder = functools.partial(click.option, "--out", type=FOLDER, metavar="DIR")
_platform = click.option("--platform", metavar="CPU", help="x86_64, aarch64 or `all`.  [default: this machine's]")


def _officials(pin: Pin, platform: str | None, source_build: SourceBuild | None) -> list[Artifact]:
    """The wheels to repack."""
    if source_build:
        if platform:
            raise click.UsageError("--from-source builds for this machine alone, so it does not go with --platform.")
        return []
    if platform == "all" and pin.wheels:
        return list(map(pin.wheel_for, pin.platforms()))
    return [pin.wheel_for(platform) if platform else pin.wheel_for_this_machine()]


@command("build", "build", "build --pin 0.11.0 --platform all", "build --from-source --jobs 8")
@any_pins
@_out_folder(help=f"Where the wheel goes.  [default: {_UNTESTED}]")
@_platform
@build_options
def build_command(
    settings: Settings, pin: str, out: Path | None, platform: str | None, source_build: SourceBuild | None
) -> None:
    """Build the patched wheel, without testing it."""
    project, index = settings.project, settings.index
    out = out or project.home / _UNTESTED
    for each in settings.pins_to_build(pin):
        officials, series = _officials(each, platform, source_build), replay(each, index)
        if source_build:
            print(build_from_source(project, series, source_build, index, out), flush=True)
        for official in officials:
            print(build_wheel(series, index, out, official), flush=True)


@command("overlay", "overlay", "overlay --pin tracking --platform aarch64 --out image")
@any_pins
@_out_folder(help=f"Where the overlay goes.  [default: {_UNTESTED}]")
@_platform
def overlay_command(settings: Settings, pin: str, out: Path | None, platform: str | None) -> None:
    """Build one small file that patches an installed official vLLM, without testing it.

    `python FILE` applies it, and needs only the standard library. With --platform, its name holds the processor.
    """
    index, out = settings.index, out or settings.project.home / _UNTESTED
    for each in settings.pins_to_build(pin):
        series = replay(each, index)
        for machine in each.platforms() if platform == "all" and each.wheels else [platform]:
            print(build_overlay(series, index, out, machine), flush=True)


@command("release", "release", "release --pin all --platform all --out wheels")
@any_pins
@_out_folder(help=f"Where the wheel goes.  [default: {_RELEASED}]")
@_platform
@force_flag
@time_limit_option
@build_options
def release_command(
    settings: Settings,
    pin: str,
    out: Path | None,
    platform: str | None,
    force: bool,
    time_limit: int,
    source_build: SourceBuild | None,
) -> None:
    """Apply, build and test. Only if all pass is the wheel delivered, with its overlay and records.

    Wheels for other platforms than this machine's go to untested/.
    """
    project, run_options = settings.project, RunOptions(source_build=source_build, time_limit=time_limit)
    out = out or project.home / _RELEASED
    for each in project.pins(pin):
        warn_of_omissions(each)
        officials = _officials(each, platform, source_build)
        result, delivery = release(project, each, settings.index, out, run_options, force=force, officials=officials)
        note("\n".join(f"Wrote {path}" for path in delivery.others))
        print(f"{summary(result, delivery.untested)}\n\n{delivery.wheel}", flush=True)


@command("verify", "verify dist/vllm-0.36.0+patchset.*.whl")
@click.argument("wheel", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--pin", metavar="PIN", help="A version or `tracking`.  [default: the wheel's version]")
def verify_command(settings: Settings, wheel: Path, pin: str | None) -> None:
    """Show that WHEEL is exactly the official wheel plus the series, or name each member that is not."""
    verdict = verify(settings.project, wheel, settings.index, pin)
    if verdict.differences:
        print(*verdict.differences, sep="\n", flush=True)
        raise CheckFailed(f"{wheel} is not {verdict.official.file} plus the series, which gives {verdict.expected}.")
    packing = "byte for byte" if verdict.same_bytes else "member for member; the archive was packed anew"
    print(f"This is {verdict.official.file} (sha256 {verdict.official.sha256}) plus the series, {packing}.")
