"""A pin's locked test environment, and vLLM builds installed beside it. All of it is uv's work."""

import hashlib
import os
import platform
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import uv
from packaging.specifiers import SpecifierSet

from vllm_patchset import cache
from vllm_patchset.errors import BadInput, MachineError
from vllm_patchset.files import read_text, require_space, write_whole
from vllm_patchset.index import Index
from vllm_patchset.index_config import redact
from vllm_patchset.pin import Pin
from vllm_patchset.progress import step

_OLDEST_PYTHON = "3.11"
_CUDA_TORCH_BYTES = 10_000_000_000
# Of the user's uv settings these two stay out: they would change what is resolved or where it goes.
_IGNORED = ("UV_PYTHON", "UV_SYSTEM_PYTHON")


def _uv(index: Index, *args: str | Path, stdin: str = "") -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _IGNORED}
    variables.setdefault("UV_HTTP_TIMEOUT", "300")  # torch's CUDA libraries have hundreds of MB each.
    if url := index.chosen_url():
        variables["UV_DEFAULT_INDEX"] = url  # Not an argument, where `ps` would show its password.
    if certificates := os.environ.get("PIP_CERT"):
        variables.setdefault("SSL_CERT_FILE", certificates)
    cache.root().mkdir(parents=True, exist_ok=True)
    # Run in the cache, so that no project around the working folder configures uv.
    command = [uv.find_uv_bin(), "--quiet", "--color=never", *args]
    done = subprocess.run(command, cwd=cache.root(), env=variables, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise MachineError(f"uv {args[0]} {args[1]} failed:\n{redact(done.stderr.strip())}")
    return done.stdout


def resolve_requirements(pin: Pin, index: Index) -> bytes:
    """The text of `requirements.txt`: every version and hash, for each Python and Linux processor."""
    wanted = "\n".join((f"vllm=={pin.version}", *pin.requirements, *pin.bounds))
    with step(f"Locking the environment of vLLM {pin.version}"):
        locked = _uv(
            index,
            *(
                "pip",
                "compile",
                "-",
                "--universal",
                "--python-version",
                _OLDEST_PYTHON,
                "--python",
                sys.executable,
            ),
            *("--generate-hashes", "--no-emit-package", "vllm", "--no-header", "--annotation-style=split"),
            "--only-binary=:all:",  # Resolving an sdist would run its build code.
            stdin=wanted,
        )
    return f"# The test environment of vLLM {pin.version}. Written by `vllm-patchset lock`.\n{locked}".encode()


def lock(pin: Pin, index: Index) -> Path:
    path = pin.folder / "requirements.txt"
    write_whole(path, resolve_requirements(pin, index))
    return path


def _python_request(pin: Pin) -> str:
    """This interpreter if vLLM supports it; otherwise a range, for uv to find or fetch one in."""
    if platform.python_version() in SpecifierSet(pin.requires_python):
        return str(Path(sys.executable).resolve())
    return f">={_OLDEST_PYTHON},{pin.requires_python}"


def interpreter(pin: Pin, index: Index) -> Path:
    """The Python of the pin's environment, which has vLLM's dependencies and no vLLM."""
    path = pin.folder / "requirements.txt"
    if not path.exists():
        raise BadInput(f"{path} does not exist. Write it with `vllm-patchset lock --pin {pin.version}`.")
    locked, request = read_text(path), _python_request(pin)

    def make(target: Path) -> None:
        if "\ntorch==" in locked:
            require_space(target.parent, _CUDA_TORCH_BYTES, "the test environment")
        with step(f"Installing the test environment of vLLM {pin.version}"):
            _uv(index, "venv", "--relocatable", "--no-project", "--python", request, target)
            options = ("--require-hashes", "--only-binary=:all:", "--python", target / "bin/python")
            _uv(index, "pip", "sync", *options, "-", stdin=locked)

    key = hashlib.sha256(f"{request}\n{locked}".encode()).hexdigest()[:16]
    folder = cache.entry(f"environments/{pin.version}-{key}", make, lambda path: (path / "bin/python").exists())
    return folder / "bin/python"


def install_wheel(wheel: Path, python: Path, target: Path, index: Index) -> None:
    """Install one vLLM into a folder of its own, so that one environment serves stock and patched."""
    with ZipFile(wheel) as archive:
        require_space(target, sum(info.file_size for info in archive.infolist()), f"installing {wheel.name}")
    with step(f"Installing {wheel.name}"):
        options = ("--no-deps", "--offline", "--no-cache", "--python", python, "--target", target)
        _uv(index, "pip", "install", *options, wheel)


def stock_folder(pin: Pin, python: Path, index: Index) -> Path:
    """The folder in which the official wheel is installed."""
    wheel = pin.wheel_for_this_machine()
    return cache.entry(f"stock/{wheel.sha256}", lambda target: install_wheel(index.fetch(wheel), python, target, index))
