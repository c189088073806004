"""`pin.toml`: which upstream files a series stands on."""

import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from vllm_patchset.index.client import Artifact
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.files import field, read_toml, strings
from vllm_patchset.upstream.remote import is_full_commit, is_git_url
from vllm_patchset.upstream.toml_keys import require_known_keys

FORMAT = 1
TEST_REQUIREMENTS = ("pytest",)


@dataclass(frozen=True)
class Checks:
    """The table [checks]."""

    engine: bool = True
    """False keeps an adapter from being used."""
    families: tuple[str, ...] = ()
    """The model families whose scenarios run. The default is all that the release has."""
    scenarios: tuple[str, ...] = ()
    """Globs that narrow those families' scenarios."""
    family_seconds: int = 600
    """How long one family's scenarios may take."""
    upstream_tests: tuple[str, ...] = ()
    """Files or node ids that run beside those near the series, however long they take."""
    upstream_seconds: int = 120
    """How long the files near the series may take on stock, together."""
    optional_names: tuple[str, ...] = ()
    """Modules and attributes that the patches use, and that need not exist on this machine."""


@dataclass(frozen=True)
class Pin:
    folder: Path
    version: str
    sdist: Artifact | None
    """None if the source is `commit` in the repository `git`."""
    wheels: tuple[Artifact, ...]
    revision: int = 1
    commit: str = ""
    requires_python: str = ""
    requirements: tuple[str, ...] = TEST_REQUIREMENTS
    """What `lock` resolves beside vLLM's own dependencies."""
    bounds: tuple[str, ...] = ()
    """The same, for limits that this release alone needs: a rebase does not carry them on."""
    git: str = ""
    checks: Checks = Checks()
    left_out: frozenset[str] = frozenset()
    """The patches of its series that this run does without. No file holds this."""

    @property
    def source_id(self) -> str:
        return self.sdist.sha256 if self.sdist else self.commit

    def platforms(self) -> list[str]:
        """The processors for which there is an official wheel."""
        return sorted({_platform_of(wheel) for wheel in self.wheels})

    def wheel_for(self, machine: str) -> Artifact:
        """The official wheel for a processor; of several builds, the latest."""
        if not self.wheels:
            raise BadInput(f"The pin {self.version} has no official wheel to start from. Pass --from-source.")
        fitting = [wheel for wheel in self.wheels if _platform_of(wheel) in (machine, "any")]
        if not fitting:
            raise (MachineError if machine == this_machine() else BadInput)(
                f"vLLM {self.version} has no official wheel for {machine}, only for {', '.join(self.platforms())}."
            )
        return max(fitting, key=lambda wheel: parse_wheel_filename(wheel.file)[2])

    def wheel_for_this_machine(self) -> Artifact:
        return self.wheel_for(this_machine())


def this_machine() -> str:
    return {"arm64": "aarch64"}.get(platform.machine(), platform.machine())


def _platform_of(wheel: Artifact) -> str:
    return re.sub(r".*linux[\d_]*_", "", wheel.file.removesuffix(".whl").rpartition("-")[2])


def is_version(text: str) -> bool:
    try:
        return str(Version(text)) == text
    except InvalidVersion:
        return False


def _artifact(table: object, where: str) -> Artifact:
    artifact = Artifact(field(table, "file", str, where), field(table, "sha256", str, where).lower())
    if not re.fullmatch(r"\w[\w.+!-]*", artifact.file):
        raise BadInput(f"{where}: {artifact.file!r} is not a plain file name.")
    if not re.fullmatch("[0-9a-f]{64}", artifact.sha256):
        raise BadInput(f"{where}: the sha256 of {artifact.file} must be 64 hexadecimal digits.")
    return artifact


def _checks(table: dict[str, object], where: str) -> Checks:
    default = Checks()
    checks = Checks(
        engine=field(table, "engine", bool, where, default.engine),
        families=strings(table, "families", where, []),
        scenarios=strings(table, "scenarios", where, []),
        family_seconds=field(table, "family_seconds", int, where, default.family_seconds),
        upstream_tests=strings(table, "upstream_tests", where, []),
        upstream_seconds=field(table, "upstream_seconds", int, where, default.upstream_seconds),
        optional_names=strings(table, "optional_names", where, []),
    )
    if checks.upstream_seconds < 0:
        raise BadInput(f"{where}: `upstream_seconds` cannot be negative.")
    if checks.family_seconds < 1:
        raise BadInput(f"{where}: `family_seconds` must be 1 or more.")
    if empty := [key for key in ("families", "scenarios") if table.get(key) == []]:
        raise BadInput(f"{where}: `{empty[0]}` is empty. Leave it out to run all, or set `engine = false` to run none.")
    return checks


def load_pin(folder: Path, *, is_history: bool = False) -> Pin:
    """A pin out of git's history can no longer be corrected, so its stray keys are passed over."""
    path = folder / "pin.toml"
    data = read_toml(path)
    if not is_history and data.get("format", FORMAT) == FORMAT:  # A later format has other keys.
        require_known_keys(data, path)
    if (found := field(data, "format", int, path)) != FORMAT:
        raise BadInput(f"{path}: format {found} is unknown; this tool reads {FORMAT}. Upgrade vllm-patchset.")
    upstream = field(data, "upstream", dict, path)
    environment = field(data, "environment", dict, path, {})
    git = field(upstream, "git", str, path, "")
    pin = Pin(
        folder,
        version=field(upstream, "version", str, path),
        sdist=None if git else _artifact(field(data, "sdist", dict, path), f"{path} [sdist]"),
        wheels=tuple(_artifact(table, f"{path} [[wheels]]") for table in field(data, "wheels", list, path, [])),
        revision=field(data, "revision", int, path),
        commit=field(upstream, "commit", str, path, ""),
        requires_python=field(upstream, "requires_python", str, path, ""),
        requirements=tuple(map(str, field(environment, "requirements", list, path, list(TEST_REQUIREMENTS)))),
        bounds=tuple(map(str, field(environment, "bounds", list, path, []))),
        git=git,
        checks=_checks(field(data, "checks", dict, path, {}), f"{path} [checks]"),
    )
    if git and not (is_git_url(git) and is_full_commit(pin.commit)):
        raise BadInput(f"{path}: `git` must be a URL, and `commit` then needs all 40 hexadecimal digits.")
    if git and data.keys() & {"sdist", "wheels"}:
        raise BadInput(f"{path}: a pin names either `git` or a release's [sdist] and [[wheels]], not both.")
    if pin.version != folder.name:
        raise BadInput(f"{path}: the version is {pin.version!r}, but the folder is named {folder.name}.")
    if pin.revision < 1:
        raise BadInput(f"{path}: `revision` counts from 1; found {pin.revision}.")
    try:
        SpecifierSet(pin.requires_python)
        for wheel in pin.wheels:
            parse_wheel_filename(wheel.file)
    except (InvalidSpecifier, InvalidWheelFilename) as error:
        raise BadInput(f"{path}: {error}") from None
    return pin


def render_pin(pin: Pin) -> bytes:
    import tomlkit  # Imported here to keep the tool's start quick.

    upstream = {"version": pin.version, "commit": pin.commit, "requires_python": pin.requires_python}
    document = {
        "format": FORMAT,
        "revision": pin.revision,
        "upstream": upstream | ({"git": pin.git} if pin.git else {}),
        **({"sdist": vars(pin.sdist), "wheels": [vars(wheel) for wheel in pin.wheels]} if pin.sdist else {}),
        "environment": {"requirements": list(pin.requirements), "bounds": list(pin.bounds)},
    }
    if chosen := {key: value for key, value in asdict(pin.checks).items() if value != getattr(Checks(), key)}:
        document["checks"] = chosen
    return tomlkit.dumps(document).encode()
