"""The root command, and the options that the subcommands share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from vllm_patchset.index import Index
from vllm_patchset.project import Project

FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_folder = click.option("-C", "folder", type=FOLDER, metavar="DIR", help="The folder that holds patches/.")
_index_url = click.option("--index-url", metavar="URL", help="The package index.  [default: pip's or uv's]")
one_pin = click.option("--pin", default="default", metavar="PIN", help="A version or `tracking`.")
any_pins = click.option("--pin", default="default", metavar="PIN", help="A version, `tracking` or `all`.")
out_folder = click.option("--out", type=FOLDER, metavar="DIR", help="Where the wheel goes.  [default: dist/]")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_flag = click.option("--force", is_flag=True, help="Discard unsaved work in the checkout.")


@dataclass(frozen=True)
class Settings:
    folder: Path | None = None
    index_url: str | None = None

    @functools.cached_property
    def project(self) -> Project:
        return Project.find(self.folder)

    @property
    def index(self) -> Index:
        return Index(self.index_url)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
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


def command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A subcommand that gets the `Settings` first. The shared options may come before or after its name."""

    def register(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(folder: Path | None, index_url: str | None, **options: Any) -> None:
            outer: Settings = click.get_current_context().obj
            function(
                replace(outer, folder=folder or outer.folder, index_url=index_url or outer.index_url),
                **options,
            )

        return cli.command(name)(_folder(_index_url(invoke)))

    return register
