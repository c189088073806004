"""`pin.toml`: which upstream files a series stands on."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from vllm_patchset.errors import BadInput, MachineError
from vllm_patchset.files import field, read_toml

FORMAT = 1
TEST_REQUIREMENTS = ("coverage", "pytest")


@dataclass(frozen=True)
class Artifact:
    file: str
    sha256: str


@dataclass(frozen=True)
class Pin:
    folder: Path
    version: str
    sdist: Artifact
    wheels: tuple[Artifact, ...]
    revision: int = 1
    commit: str = ""
    requires_python: str = ""
    requirements: tuple[str, ...] = TEST_REQUIREMENTS
    """What `lock` resolves beside vLLM's own dependencies."""
    bounds: tuple[str, ...] = ()
    """The same, for limits that this release alone needs: a rebase does not carry them on."""

    def wheel_for_this_machine(self) -> Artifact:
        """The official wheel for this processor; of several builds, the latest."""
        machine = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
        fitting = [wheel for wheel in self.wheels if wheel.file.endswith((f"_{machine}.whl", "-any.whl"))]
        if not fitting:
            names = ", ".join(wheel.file for wheel in self.wheels) or "none"
            raise MachineError(f"vLLM {self.version} has no official wheel for {machine}. It has: {names}.")
        return max(fitting, key=lambda wheel: parse_wheel_filename(wheel.file)[2])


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


def load_pin(folder: Path) -> Pin:
    path = folder / "pin.toml"
    data = read_toml(path)
    if (found := field(data, "format", int, path)) != FORMAT:
        raise BadInput(f"{path}: format {found} is unknown; this tool reads {FORMAT}. Upgrade vllm-patchset.")
    upstream = field(data, "upstream", dict, path)
    environment = field(data, "environment", dict, path, {})
    pin = Pin(
        folder,
        version=field(upstream, "version", str, path),
        sdist=_artifact(field(data, "sdist", dict, path), f"{path} [sdist]"),
        wheels=tuple(_artifact(table, f"{path} [[wheels]]") for table in field(data, "wheels", list, path, [])),
        revision=field(data, "revision", int, path),
        commit=field(upstream, "commit", str, path, ""),
        requires_python=field(upstream, "requires_python", str, path, ""),
        requirements=tuple(map(str, field(environment, "requirements", list, path, list(TEST_REQUIREMENTS)))),
        bounds=tuple(map(str, field(environment, "bounds", list, path, []))),
    )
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
    document = {
        "format": FORMAT,
        "revision": pin.revision,
        "upstream": {"version": pin.version, "commit": pin.commit, "requires_python": pin.requires_python},
        "sdist": vars(pin.sdist),
        "wheels": [vars(wheel) for wheel in pin.wheels],
        "environment": {"requirements": list(pin.requirements), "bounds": list(pin.bounds)},
    }
    return tomlkit.dumps(document).encode()
