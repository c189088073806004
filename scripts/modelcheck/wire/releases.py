"""The releases of vLLM that an adapter or a test is for. They are read from its source, since it may not import."""

import ast
import functools
import importlib.metadata
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from modelcheck.wire.definitions import BUNDLED, BadDefinition, files_in


@functools.cache
def installed_version() -> Version:
    return Version(importlib.metadata.version("vllm"))


def is_among(releases: str, version: Version | None = None) -> bool:
    """Whether `version`, by default the vLLM on the path, is one of `releases`, such as ">=0.33,<0.36"."""
    try:
        return SpecifierSet(releases).contains(version or installed_version(), prereleases=True)
    except InvalidSpecifier:
        raise BadDefinition(f'{releases!r} does not name releases, as ">=0.33,<0.36" does.') from None


def stated(source: Path, name: str) -> str | None:
    """The releases that the file assigns to `name` at its top level, if it does."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(source.read_bytes()).body
    except (SyntaxError, ValueError) as error:
        raise BadDefinition(f"{source} does not parse: {error}") from None
    for node in body:
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, ast.expr() as value) if (
                target == name
            ):
                try:
                    SpecifierSet(releases := str(ast.literal_eval(value)))
                except ValueError:
                    raise BadDefinition(f'{source}: {name} must be a plain string such as ">=0.33,<0.36".') from None
                return releases
    return None


def release_in(name: str) -> Version | None:
    """The release that a name such as v0_35 stands for."""
    return Version(name[1:].replace("_", ".")) if re.fullmatch(r"v\d+(_\d+)*", name) else None


@dataclass(frozen=True)
class AdapterChoice:
    reason: str
    """Why, as the end of a sentence."""
    name: str | None = None
    """None if no engine can run."""
    is_projects: bool = False


def _served_by(source: Path) -> str:
    if (releases := stated(source, "SERVES")) is None:
        raise BadDefinition(f'{source} must state its releases, as in SERVES = ">=0.36,<0.37".')
    return releases


def _projects_adapter(project: str | Path | None, version: Version) -> AdapterChoice | None:
    serving = {}
    for name, source in files_in(project, "adapters").items():
        if is_among(releases := _served_by(source), version):
            serving[name] = AdapterChoice(f"the project's adapter {name} serves vLLM {releases}", name, True)
    if len(serving) > 1:
        raise BadDefinition(f"The adapters {' and '.join(serving)} in {project} both serve vLLM {version}.")
    return next(iter(serving.values()), None)


def choose_adapter(project: str | Path | None, version: Version) -> AdapterChoice:
    """One of the project's that serves `version`, else one of those that come with the tool."""
    if own := _projects_adapter(project, version):
        return own
    sources = files_in(BUNDLED, "adapters")
    by_release = {release: name for name in sources if (release := release_in(name))}
    served = []
    for release, name in sorted(by_release.items(), reverse=True):
        if is_among(releases := _served_by(sources[name]), version):
            return AdapterChoice(f"the adapter {name} serves vLLM {releases}", name)
        if release == max(by_release) and version > release:
            return AdapterChoice(f"the newest adapter, {name}, serves vLLM {releases} and is tried on later ones", name)
        served.append(f"{name} serves {releases}")
    return AdapterChoice(f"no adapter serves vLLM {version} ({'; '.join(reversed(served))})")
