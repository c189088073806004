"""GitPython, made to ignore the user's git configuration and `GIT_*` variables.

Only `system.git` imports this module, and only when git is first needed: GitPython is slow to import.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vllm_patchset.system.errors import MachineError

_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",  # `git status` would take a lock, which a kill would leave behind.
    "GIT_TERMINAL_PROMPT": "0",
}


def _users_variables() -> list[str]:
    return [name for name in os.environ if name.startswith("GIT_") and name != "GIT_EXEC_PATH"]


@contextmanager
def _without_users_variables() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in _users_variables()}
    try:
        yield
    finally:
        os.environ.update(hidden)


try:
    with _without_users_variables():  # On import GitPython runs `git version`, and reads `GIT_PYTHON_*`.
        from git import Git
except ImportError as error:
    if error.name:  # GitPython itself is missing.
        raise
    raise MachineError("git is not installed, or not on PATH. Install git 2.32 or later.") from None


class IsolatedGit(Git):
    def __init__(self, folder: Path, options: Sequence[str] = ()) -> None:
        """`options` go before each command."""
        super().__init__()
        # Given a folder that it cannot enter, GitPython would run git in the current one. With -C, git fails.
        self._before_command = ["-C", str(folder), *options]

    def execute(self, command: Any, *args: Any, **options: Any) -> Any:
        """GitPython always starts from a copy of `os.environ`, so env(1) takes the user's variables out again."""
        variables = {**_VARIABLES, **(options.pop("env", None) or {})}
        unset = [word for name in _users_variables() if name not in variables for word in ("-u", name)]
        program, *words = command
        return super().execute(["env", *unset, program, *self._before_command, *words], *args, env=variables, **options)

    def complete(
        self, args: Sequence[str], stdin: bytes | Iterator[bytes] = b"", variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run one command to its end. Both outputs stay bytes, where GitPython would decode stderr."""
        # git holds our locks, but not a fetch's helpers, which may stay for hours.
        running = self.execute(
            ["git", *args], istream=subprocess.PIPE, as_process=True, env=variables, close_fds=bool(variables)
        )
        if not isinstance(stdin, bytes):  # For a command that says little until it has read all.
            with suppress(BrokenPipeError):  # git has failed, and says why.
                running.proc.stdin.writelines(stdin)
            stdin = b""
        stdout, stderr = running.proc.communicate(stdin)
        return subprocess.CompletedProcess(args, running.proc.returncode, stdout, stderr)


def users_settings(pattern: str) -> bytes:
    """The entries of the user's own configuration whose keys match, as `git config -z` lists them."""
    unset = [word for name in _users_variables() if "_CONFIG" not in name for word in ("-u", name)]
    command = ["env", *unset, "git", "config", "-z", "--get-regexp", pattern]
    return Git("/").execute(command, with_exceptions=False, stdout_as_string=False)
