"""A pin's `requirements.txt`: resolving it, and reading it back."""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import OLDEST_PYTHON, run_uv
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.files import read_text
from vllm_patchset.system.progress import note, step
from vllm_patchset.system.storage import write_whole
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.source import unpack, upstream_repository

_NAME = re.compile(r"(?m)^[A-Za-z0-9][\w.-]*")
_DEVICE_BUILD = re.compile(r"(?m)^([\w.-]+)==([^\s+]+\+(?:cpu|cu\d|rocm|xpu)\S*)([^\\\n]*)")


def _declared(path: Path) -> list[str]:
    """The requirements in one of vLLM's own files. Its options stay out: they name other indexes."""
    lines = [line.partition(" #")[0].strip() for line in read_text(path).splitlines()]
    included = [path.parent / line.split()[1] for line in lines if line.startswith("-r ")]
    return [line for line in lines if line[:1].isalnum()] + [line for file in included for line in _declared(file)]


def _from_source(pin: Pin, index: Index) -> list[str]:
    """What a commit needs, found without running its build."""
    with cache.scratch() as folder:
        unpack(upstream_repository(pin, index), "requirements", folder)
        files = (folder / "requirements" / name for name in ("cuda.txt", "common.txt"))
        return next((_declared(file) for file in files if file.exists()), [])


def _resolve(wanted: Sequence[str], index: Index) -> str:
    locked = run_uv(
        index,
        *("pip", "compile", "-", "--universal", "--python-version", OLDEST_PYTHON, "--python", sys.executable),
        *("--generate-hashes", "--no-emit-package", "vllm", "--no-header", "--annotation-style=split"),
        "--only-binary=:all:",  # Resolving an sdist would run its build code.
        stdin="\n".join(wanted),
    )
    # Among pip's indexes torch 2.8.0+cpu counts as newer than 2.8.0, but production installs this lock beside vLLM's
    # official binaries.
    if index.network.beside_main and (builds := _DEVICE_BUILD.findall(locked)):
        try:
            return _resolve([*wanted, *(f"{name}!={version}{marker}" for name, version, marker in builds)], index)
        except MachineError:
            names = ", ".join(f"{name} {version}" for name, version, _ in builds)
            note(f"warning: the lock has {names}, because no other build could be resolved.")
    return locked


def lock(pin: Pin, index: Index) -> Path:
    """Write every version and hash, for each Python and Linux processor."""
    # With `==`, a patched or a CPU build on an extra index would stand in for the release.
    own = [f"vllm==={pin.version}"] if pin.sdist else _from_source(pin, index)
    with step(f"Locking the environment of vLLM {pin.version}"):
        locked = _resolve((*own, *pin.requirements, *pin.bounds), index)
    path = pin.folder / "requirements.txt"
    header = f"# The test environment of vLLM {pin.version}. Written by `vllm-patchset lock`.\n"
    write_whole(path, (header + locked).encode())
    return path


def read_lock(pin: Pin) -> str:
    path = pin.folder / "requirements.txt"
    if not path.exists():
        raise BadInput(f"{path} does not exist. Write it with `vllm-patchset lock --pin {pin.version}`.")
    return read_text(path)


def locked_torch(pin: Pin) -> set[str]:
    """The versions of torch that the pin's budgets and proofs were made for."""
    path = pin.folder / "requirements.txt"
    return set(re.findall(r"(?m)^torch==([\d.]+)", read_text(path))) if path.exists() else set()


def only_for_tests(pin: Pin) -> tuple[str, ...]:
    """The distributions that the checks have, and that the delivered requirements leave out."""
    locked = read_lock(pin) if (pin.folder / "requirements.txt").exists() else ""
    every, delivered = ({*map(canonicalize_name, _NAME.findall(text))} for text in (locked, for_production(locked)))
    return tuple(sorted(every - delivered))


def for_production(locked: str) -> str:
    """The lock without what only the tests need. One that does not say what vLLM needs is kept whole."""
    entries = re.findall(r"(?m)^(([A-Za-z0-9][\w.-]*).*\n?(?:[ \t].*\n?)*)", locked)
    needs = defaultdict(set)
    for text, name in entries:
        for parent in re.findall(r"(?m)^ +#(?: via)? +(?!via$)([\w.-]+)$", text):
            needs[canonicalize_name(parent)].add(canonicalize_name(name))
    wanted: set[str] = set()
    ahead = [canonicalize_name("vllm")]
    while ahead:
        found = needs[ahead.pop()] - wanted
        wanted |= found
        ahead += found
    return "".join(text for text, name in entries if not wanted or canonicalize_name(name) in wanted)
