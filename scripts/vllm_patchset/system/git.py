"""The one place that runs git, shielded from the user's configuration and `GIT_*` variables."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vllm_patchset.system.errors import BadInput, MachineError

if TYPE_CHECKING:
    from vllm_patchset.system.git_process import IsolatedGit

Input = bytes | Iterator[bytes]
IDENTITY = "vllm-patchset <vllm-patchset@localhost>"
_NEARLY_FULL_BYTES = 50_000_000

# By default git maps whole packs, and compares ten large files at a time on each core.
_MEMORY = {
    "core.packedGitLimit": "256m",
    "core.packedGitWindowSize": "32m",
    "pack.threads": "2",
    "pack.windowMemory": "64m",
}
# These beat the repository's own config, which a person may have changed in a checkout.
_SETTINGS = {
    "core.attributesFile": os.devnull,  # Read from the home folder even without a global config.
    "core.excludesFile": os.devnull,
    "core.autocrlf": "false",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "true",
    "diff.suppressBlankEmpty": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    **_MEMORY,
}
# These beat upstream's .gitattributes, which must not convert anything: patches are made against exact bytes.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !diff !merge\n*.py diff=python\n"


def fetch_settings() -> dict[str, str]:
    """The variables that hand back what a fetch needs of the user's setup: credentials, proxies, certificates."""
    from vllm_patchset.system.git_process import users_settings

    prefixes = ("GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_ASKPASS")
    variables = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}  # git would wait for ever.
    variables |= {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    keys = r"^(credential|http|url|safe)\.|^core\.(sshcommand|askpass|gitproxy)$"
    settings = os.fsdecode(users_settings(keys)).split("\0")[:-1]
    for number, setting in enumerate(settings):
        key, has_value, value = setting.partition("\n")
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value if has_value else "true"}
    return variables | {"GIT_CONFIG_COUNT": str(len(settings))}


@dataclass(frozen=True)
class Repository:
    path: Path
    bare: bool = False

    @classmethod
    def create(cls, path: Path, *, bare: bool = False) -> "Repository":
        path.mkdir(parents=True, exist_ok=True)
        repository = cls(path, bare)
        repository.run("init", "--quiet", "--template=", "--initial-branch=main", *(["--bare"] * bare))
        (repository.git_dir / "info").mkdir(exist_ok=True)
        (repository.git_dir / "info/attributes").write_text(_ATTRIBUTES)
        return repository

    @classmethod
    def around(cls, path: Path) -> "Repository | None":
        """The person's own repository that holds `path`."""
        return next((cls(folder) for folder in (path, *path.parents) if (folder / ".git").exists()), None)

    @property
    def git_dir(self) -> Path:
        return self.path if self.bare else self.path / ".git"

    @functools.cached_property
    def _git(self) -> "IsolatedGit":
        from vllm_patchset.system.git_process import IsolatedGit

        settings = [word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}")]
        # Naming the repository keeps git from searching upward and finding somebody else's.
        return IsolatedGit(self.path, ["--git-dir", "." if self.bare else ".git", *settings])

    def blob(self, object_id: str) -> bytes:
        """Read by one `git cat-file` process, which ends when this object goes."""
        try:
            _, _, size, data = self._git.get_object_data(object_id)
        except (ValueError, BrokenPipeError) as error:
            raise MachineError(f"git cannot read {object_id} in {self.path}: {error}") from None
        if len(data) != size:  # The object is damaged, and git has given up halfway.
            raise MachineError(
                f"git cannot read {object_id} in {self.path}: it ends after {len(data)} of {size} bytes."
            )
        return data

    def attempt(
        self, *args: str, stdin: Input = b"", variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git and leave the exit status to the caller."""
        return self._git.complete(args, stdin, variables)

    def run(self, *args: str, stdin: Input = b"", variables: Mapping[str, str] | None = None) -> bytes:
        done = self.attempt(*args, stdin=stdin, variables=variables)
        if done.returncode:
            is_full = shutil.disk_usage(self.path).free < _NEARLY_FULL_BYTES  # git does not always say so.
            advice = "Free some disk space and run the command again." * is_full
            raise MachineError(f"git {args[0]} failed in {self.path}:\n{done.stderr.decode(errors='replace')}{advice}")
        return done.stdout

    def text(self, *args: str) -> str:
        return os.fsdecode(self.run(*args)).rstrip("\n")

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Mark the repository while git works in it, so that the lock files of a killed run can be told and removed."""
        mark = self.git_dir / "patchset-updating"
        if mark.exists():
            for lock in list(self.git_dir.rglob("*.lock")):
                lock.unlink()
        mark.touch()
        try:
            yield
        except BadInput:
            mark.unlink()
            raise
        mark.unlink()

    def fetch(self, source: "Repository", ref: str, local_ref: str) -> None:
        """Copy rather than link, so that this repository outlives the cache."""
        # The sending side does not inherit settings. Only there is the threshold safe: it also makes a diff binary.
        settings = (f"-c {key}={value}" for key, value in (_MEMORY | {"core.bigFileThreshold": "16m"}).items())
        sender = f"--upload-pack=git {' '.join(settings)} upload-pack"
        self.run("fetch", "--quiet", "--no-tags", sender, str(source.path), f"+{ref}:{local_ref}")

    def resolve(self, revision: str) -> str | None:
        return self.attempt("rev-parse", "--quiet", "--verify", revision).stdout.decode().strip() or None
