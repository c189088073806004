"""A project in a temporary folder, driven as a user drives it."""

import contextlib
import difflib
import io
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from installer.sources import WheelFile

import faked_tool
from fake_vllm import MODEL
from vllm_patchset import cli

HEADER = """\
From: A Maintainer <maintainer@example.invalid>
Date: Thu, 02 Jan 2025 03:04:05 +0100
Subject: [PATCH] {subject}

It stalls, and this is safe.

Upstream-Status: Pending
Proof: none (a fixture)
---
"""


def diff(path, old, new):
    names = ("/dev/null" if old is None else f"a/{path}"), ("/dev/null" if new is None else f"b/{path}")
    sides = (io.BytesIO(side or b"").readlines() for side in (old, new))
    return b"".join(difflib.diff_bytes(difflib.unified_diff, *sides, *map(str.encode, names)))


FASTER = MODEL.replace(b"radius * radius", b"radius**2")
FASTER_DIFF = diff("vllm/model.py", MODEL, FASTER)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def path(self):
        return Path(self.out.splitlines()[-1])


def git(folder, *args):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_EDITOR": "true"}
    identity = ("-c", "user.name=A Maintainer", "-c", "user.email=maintainer@example.invalid")
    done = subprocess.run(["git", *identity, *args], cwd=folder, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode(errors="replace").strip()


def read_dist_info(wheel, name):
    with WheelFile.open(wheel) as source:
        return source.read_dist_info(name)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Workbench:
    def __init__(self, root, version="1.0"):
        self.root = root
        self.folder = root / "patches" / version
        self.checkout = root / ".work" / version
        self.harness = None
        """A folder that takes the place of the tool's `modelcheck`."""

    def on(self, version):
        """The same project and tool, with another pin."""
        other = Workbench(self.root, version)
        other.harness = self.harness
        return other

    @property
    def program(self):
        """The words that start the tool as a process."""
        return (sys.executable, *((faked_tool.__file__, self.harness) if self.harness else ("-m", "vllm_patchset")))

    def run(self, *args, code=0):
        out, err = io.StringIO(), io.StringIO()
        with (
            faked_tool.installed_with(self.harness) if self.harness else contextlib.nullcontext(),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            mock.patch.object(sys, "argv", ["vllm-patchset", "-C", str(self.root), *map(str, args)]),
        ):
            result = Result(cli.run(), out.getvalue(), err.getvalue())
        assert result.code in (code if isinstance(code, tuple) else (code,)), result
        return result

    def spawn(self, *args, stderr=None):
        """The tool as a real process, in a group of its own."""
        command = [*self.program, "-C", self.root, *args]
        # A shell's background jobs ignore Ctrl-C, and pass that on.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen(command, stderr=stderr, process_group=0)
        finally:
            signal.signal(signal.SIGINT, previous)

    def add(self, name, body, header=HEADER, proof=None):
        if proof:
            header = header.replace("none (a fixture)", f"tests/models/test_model.py::{proof}")
        (self.folder / name).write_bytes(header.format(subject=f"Change {name}").encode() + body)
        with (self.folder / "series").open("a") as series:
            series.write(f"{name}\n")

    def git(self, *args):
        return git(self.checkout, *args)

    def commit(self, message, files):
        for path, data in files.items():
            (self.checkout / path).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / path).unlink() if data is None else (self.checkout / path).write_bytes(data)
        self.git("add", "--all", "--force")
        self.git("commit", "--message", message)

    def snapshot(self):
        """Every file under patches/."""
        files = sorted(path for path in (self.root / "patches").rglob("*") if path.is_file())
        return {str(path.relative_to(self.root / "patches")): path.read_bytes() for path in files}


def use_only(index, monkeypatch, cache):
    """This index and this cache, and nothing of this machine's configuration."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) or "_proxy" in name.lower():
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("VLLM_PATCHSET_CACHE", str(cache))
