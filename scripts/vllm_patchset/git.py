"""The one place that runs git, shielded from the user's configuration and `GIT_*` variables."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.errors import MachineError

IDENTITY = "vllm-patchset <vllm-patchset@localhost>"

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
}
# These beat upstream's .gitattributes, which must not convert anything: patches are made against exact bytes.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !diff !merge\n*.py diff=python\n"


def _environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k == "GIT_EXEC_PATH"}
    return kept | {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "LC_ALL": "C",
    }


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

    @property
    def git_dir(self) -> Path:
        return self.path if self.bare else self.path / ".git"

    def attempt(self, *args: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run git and leave the exit status to the caller."""
        settings = [word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}")]
        # Naming the repository keeps git from searching upward and finding somebody else's.
        command = ["git", "--git-dir", "." if self.bare else ".git", *settings, *args]
        try:
            return subprocess.run(command, cwd=self.path, env=_environment(), input=stdin, capture_output=True)
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise MachineError("git is not installed, or not on PATH. Install git 2.32 or later.") from None

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode:
            raise MachineError(f"git {args[0]} failed in {self.path}:\n{done.stderr.decode(errors='replace')}")
        return done.stdout

    def text(self, *args: str) -> str:
        return os.fsdecode(self.run(*args)).rstrip("\n")

    def resolve(self, revision: str) -> str | None:
        return self.attempt("rev-parse", "--quiet", "--verify", revision).stdout.decode().strip() or None
