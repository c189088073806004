"""The root command, and the options that the subcommands share."""

import functools
import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from vllm_patchset.checkout.make import checkout_path
from vllm_patchset.checkout.unsaved import unsaved_work
from vllm_patchset.index.client import Index
from vllm_patchset.series.choice import Choice, chosen_patches
from vllm_patchset.series.faults import faults_in
from vllm_patchset.series.omissions import omissions
from vllm_patchset.series.project import CURRENT, Project
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.pin import Pin

FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_folder = click.option("-C", "folder", type=FOLDER, metavar="DIR", help="The folder that holds patches/.")
_index_url = click.option("--index-url", metavar="URL", help="The package index.  [default: pip's or uv's]")
_allow_yanked = click.option("--allow-yanked", is_flag=True, help="Pin a release even if the index has withdrawn it.")
_pin = functools.partial(click.option, "--pin", default=CURRENT, metavar="PIN")
_WITHOUT_PIN = "  [default: inside a checkout its pin, else `default`]"
one_pin = _pin(help=f"A version, `default` or `tracking`.{_WITHOUT_PIN}")
any_pins = _pin(help=f"A version, `default`, `tracking` or `all`.{_WITHOUT_PIN}")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_flag = click.option("--force", is_flag=True, help="Discard unsaved work in the checkout.")


def with_choice(function: Callable[..., None]) -> Callable[..., None]:
    """Passes `choice`."""

    @click.option(
        "--only", multiple=True, metavar="NAME", help="Just this patch and those that it requires; or a glob."
    )
    @click.option("--without", multiple=True, metavar="NAME", help="Leave this patch out; or a glob.")
    @functools.wraps(function)
    def invoke(*args: Any, only: tuple[str, ...], without: tuple[str, ...], **options: Any) -> None:
        function(*args, choice=Choice(only, without), **options)

    return invoke


def warn_of_omissions(pin: Pin) -> None:
    for omission in omissions(pin):
        note(f"warning: {omission}")


@dataclass(frozen=True)
class Settings:
    folder: Path | None = None
    index_url: str | None = None
    allow_yanked: bool = False

    @functools.cached_property
    def project(self) -> Project:
        return Project.find(self.folder)

    @functools.cached_property
    def index(self) -> Index:
        return Index(self.index_url, self.folder, self.allow_yanked)

    def _with_warnings(self, pin: Pin) -> Pin:
        if work := unsaved_work(path := checkout_path(self.project, pin)):
            note(f"warning: {path} has {work}. The wheel is made from the series alone.")
        warn_of_omissions(pin)
        for fault in faults_in(pin.version, chosen_patches(pin)):
            note(f"warning: {fault}")
        return pin

    def pin_to_build(self, name: str) -> Pin:
        return self._with_warnings(self.project.pin(name))

    def pins_to_build(self, name: str, choice: Choice = Choice()) -> Iterator[Pin]:
        return map(self._with_warnings, choice.on(self.project.pins(name)))


class _Commands(click.Group):
    """Importing a module registers its commands. A run imports only as far as the one it needs, to start quickly."""

    def _load(self, name: str | None) -> None:
        for module in ("series", "wheels", "checks", "syncs", "upstream", "init", "update", "clean", "bench"):
            if name not in self.commands:
                importlib.import_module(f"{__package__}.{module}")

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._load(None)
        return super().list_commands(ctx)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self._load(cmd_name)
        return super().get_command(ctx, cmd_name)


def examples(*lines: str) -> str:
    """The end of a help text. `\\b` keeps click from wrapping it."""
    return "\n".join(["\b", "Examples:", *(f"  vllm-patchset {line}" for line in lines)])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples("release", "release --pin tracking --out wheels", "init my-patches", "COMMAND --help"),
)
@click.version_option(package_name="vllm-patchset")
@_folder
@_index_url
@click.pass_context
def cli(context: click.Context, folder: Path | None, index_url: str | None) -> None:
    """Keep a series of patches on a pinned vLLM, and turn it into a checked wheel.

    Exit codes: 0 done, 1 a check failed or a patch conflicts, 2 bad input, 3 the machine or the network got in
    the way, 130 interrupted.
    """
    context.obj = Settings(folder, index_url)


def command(
    name: str, *shown: str, group: click.Group = cli, starts_pin: bool = False
) -> Callable[[Callable[..., None]], click.Command]:
    """A subcommand that gets the `Settings` first. `shown` are its examples.

    The shared options may come before or after its name.
    """

    def register(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(folder: Path | None, index_url: str | None, allow_yanked: bool = False, **options: Any) -> None:
            outer: Settings = click.get_current_context().obj
            function(Settings(folder or outer.folder, index_url or outer.index_url, allow_yanked), **options)

        own = _allow_yanked(invoke) if starts_pin else invoke
        return group.command(name, epilog=examples(*shown))(_folder(_index_url(own)))

    return register
