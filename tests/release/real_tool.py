"""The tool as a real process."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    out: str
    err: str

    @property
    def path(self):
        return Path(self.out.splitlines()[-1])


def run(*command, folder, code=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return Result(done.stdout, done.stderr)


def tool(folder, *args, code=0):
    return run(sys.executable, "-m", "vllm_patchset", *args, folder=folder, code=code)


def commit_all(folder, message):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run("git", "add", "--all", folder=folder)
    run("git", *identity, "commit", "--no-verify", "--message", message, folder=folder)
