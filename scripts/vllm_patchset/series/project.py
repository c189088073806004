"""The folder that holds `patches/`, and the pins in it."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import field, read_toml
from vllm_patchset.system.locks import locked
from vllm_patchset.upstream.pin import Pin, is_version, load_pin
from vllm_patchset.upstream.toml_keys import require_known_keys

_ROLES = ("default", "tracking")
_WORK = ".work"
CURRENT = "current"
"""Stands for the pin in whose checkout the working folder lies, and elsewhere for the default one."""


def _folders_upward() -> list[Path]:
    """The working folder and its parents; then the same as the shell has them, in case `.work/` is a link."""
    try:
        here, typed = Path.cwd(), Path(os.environ.get("PWD", "."))
    except FileNotFoundError:  # It was a checkout, say, that has been removed.
        return []
    through_work = _WORK in typed.parts and typed.resolve() == here
    return [here, *here.parents, *(typed.parents if through_work else ())]


@dataclass(frozen=True)
class Project:
    root: Path
    read_only: bool = False

    @classmethod
    def bundled(cls) -> "Project":
        """The series that came with the tool: inside its wheel, or in the clone that it runs from."""
        package = Path(__file__).resolve().parents[1]
        return cls(package / "bundled" if (package / "bundled").is_dir() else package.parents[1], read_only=True)

    @classmethod
    def find(cls, folder: Path | None) -> "Project":
        """The project in `folder`, else the nearest one upward, else the bundled one."""
        if folder is not None:
            return cls(folder.resolve())
        candidates = (cls(path.resolve()) for path in _folders_upward())
        return next((project for project in candidates if project.versions()), None) or cls.bundled()

    @property
    def patches(self) -> Path:
        return self.root / "patches"

    @property
    def home(self) -> Path:
        """Where `.work/` and `dist/` go."""
        if not self.read_only:
            return self.root
        checkouts = (path for path in _folders_upward() if path.parent.name == _WORK and (path / ".git").is_dir())
        return next((path.parents[1] for path in checkouts), Path.cwd())

    @property
    def work(self) -> Path:
        return self.home / _WORK

    @property
    def model_tests(self) -> Path:
        """The project's own tests, families, scenarios and adapters. The folder need not exist."""
        return self.root / "tests/models"

    @property
    def harness_copy(self) -> Path | None:
        """The copy of `modelcheck` that an earlier `init` made. `update` removes it."""
        copy = self.model_tests / "modelcheck"
        return copy if (copy / "__init__.py").is_file() else None

    @property
    def test_roots(self) -> list[Path]:
        """Where a test's path is looked up: here, then among the bundled ones."""
        return [self.root, Project.bundled().root]

    @property
    def test_folders(self) -> list[Path]:
        """The folders of model tests. A file in the first replaces the one at the same place in the second."""
        folders = ((root / "tests/models").resolve() for root in self.test_roots)
        return list(dict.fromkeys(filter(Path.is_dir, folders)))

    def repositories(self) -> list[Path]:
        """The git repositories in `.work/`: the checkouts, and any that a person has put there."""
        return sorted(git_dir.parent for git_dir in self.work.glob("*/.git") if git_dir.is_dir())

    def logs(self, pin: Pin) -> Path:
        return self.work / "logs" / pin.version

    def exclusively(self) -> AbstractContextManager[None]:
        """Keep other runs from changing the series and its checkouts."""
        return locked(self.patches) if self.patches.is_dir() else nullcontext()

    def require_writable(self) -> None:
        if self.read_only:
            raise BadInput(
                "There is no patches/ folder here or above, and the bundled series is read-only. "
                "Start your own with `vllm-patchset init`, or name it with -C DIR."
            )

    def versions(self) -> list[str]:
        """The pinned versions, oldest first."""
        names = (path.parent.name for path in self.patches.glob("*/pin.toml"))
        return sorted(filter(is_version, names), key=Version)

    def _version_for(self, role: str) -> str:
        """Any other name stands for itself."""
        versions, path = self.versions(), self.patches / "pins.toml"
        roles = read_toml(path) if path.exists() else {}
        require_known_keys(roles, path)
        if role not in _ROLES:
            return role
        version: str = field(roles, role, str, path, versions[-1])
        if version not in versions:
            raise BadInput(f"{path}: `{role}` is {version}, but the pins are {', '.join(versions)}.")
        return version

    def _current(self) -> str:
        upward = _folders_upward()
        checkout = next((path for path in self.repositories() if path.resolve() in upward), None)
        if checkout and checkout.name not in self.versions():
            raise BadInput(
                f"You are in {checkout}, which belongs to no pin; a rebase writes its pin only at the end. "
                f"Name the pin that you mean with --pin: {', '.join(self.versions())}."
            )
        return checkout.name if checkout else "default"

    def roles(self) -> dict[str, str]:
        """The versions that `default` and `tracking` stand for."""
        return {role: self.pin(role).version for role in _ROLES}

    def pin(self, name: str = "default") -> Pin:
        """The pin for a version, `default`, `tracking` or `CURRENT`."""
        if not self.versions():
            raise BadInput(f"{self.patches} holds no pin. Start one with `vllm-patchset pin VERSION`.")
        name = self._current() if name == CURRENT else name
        version = self._version_for(name)
        if version not in self.versions():
            raise BadInput(
                f"There is no pin {name!r} in {self.patches}. The pins are {', '.join(self.versions())}; "
                "`vllm-patchset pin VERSION` starts another."
            )
        return load_pin(self.patches / version)

    def pins(self, name: str) -> list[Pin]:
        """As `pin`, and `all` selects every one."""
        every = self.versions() if name == "all" else []
        return [self.pin(version) for version in every or [name]]
