"""The text tools of a merge: git's three-way merge, and ruff."""

import functools
import json
import subprocess
import tempfile
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ruff.__main__ import find_ruff_bin

from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Tree


@dataclass(frozen=True)
class Sides:
    """One file, three times."""

    base: bytes
    """What the patch was made against."""
    patched: bytes
    upstream: bytes
    """What it is carried to."""


def merge_text(sides: Sides, *options: str) -> tuple[bytes, bool]:
    """The merged text and whether it is free of conflict markers."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in vars(sides).items():
            Path(folder, name).write_bytes(data)
        done = Repository(Path(folder)).attempt("merge-file", "--stdout", *options, "upstream", "base", "patched")
    return done.stdout, done.returncode == 0


def _ruff(source: bytes, *args: str) -> bytes | None:
    command = [find_ruff_bin(), *args, "--isolated", "--no-cache", "--stdin-filename=file.py", "-"]
    done = subprocess.run(command, input=source, capture_output=True)
    return None if done.returncode else done.stdout


def line_length(tree: Tree) -> int:
    """The width at which upstream has ruff format its code."""
    if file := tree.get("pyproject.toml"):
        with suppress(ValueError, KeyError, TypeError):
            return int(tomllib.loads(file.data.decode())["tool"]["ruff"]["line-length"])
    return 88


@functools.lru_cache(maxsize=32)
def formatted(source: bytes, width: int, keep_commas: bool) -> bytes | None:
    """Without `keep_commas`, a trailing comma no longer holds a call open, so equal code is laid out equally."""
    commas = f"format.skip-magic-trailing-comma={str(not keep_commas).lower()}"
    return _ruff(source, "format", f"--line-length={width}", "--config", commas)


@functools.lru_cache(maxsize=32)
def undefined_names(source: bytes) -> frozenset[str]:
    found = _ruff(source, "check", "--select=F821", "--ignore-noqa", "--exit-zero", "--output-format=json")
    return frozenset(each["message"].split("`")[1] for each in json.loads(found or b"[]") if each["code"] == "F821")
