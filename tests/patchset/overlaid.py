"""A tiny official wheel for the overlay to patch, and ways to look at the folder that holds it."""

import py_compile
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

from fake_vllm import MODEL, source_files

SOURCE = {"vllm/old/__init__.py": b"OLD = 1\n", "vllm/table": b"a file\n"}
SHIPPED = {path: data for path, data in (source_files("1.0") | SOURCE).items() if path.startswith("vllm/")}
BINARY = {"vllm/_C.so": b"\x7fELF one build"}
SCRIPT = {"vllm-1.0.dist-info/entry_points.txt": b"[console_scripts]\nvllm = vllm.model:area\n"}
OFFICIAL = "vllm-1.0-py3-none-any.whl"
PATCHED = MODEL.replace(b"LIMIT = 1", b"LIMIT = 2")
INSTALLERS_OWN = {"RECORD", "INSTALLER", "REQUESTED", "uv_cache.json", "overlay-undo.zip"}


@dataclass
class Built:
    official: Path
    helper: Path
    wheel: Path
    overlay: Path

    @property
    def version(self):
        return self.wheel.name.split("-")[1]


def unpacked(archive, site):
    with zipfile.ZipFile(archive) as source:
        source.extractall(site)
    return site


def snapshot(site):
    """Every file and folder but bytecode. An empty folder that stays behind would still import."""
    paths = (path for path in site.rglob("*") if not (path.suffix == ".pyc" or is_cache_in_use(path)))
    return {str(path.relative_to(site)): path.is_file() and (path.read_bytes(), path.stat().st_mode) for path in paths}


def is_cache_in_use(path):
    return path.name == "__pycache__" and any(path.iterdir())


def contents(site):
    return {name: found and found[0] for name, found in snapshot(site).items() if Path(name).name not in INSTALLERS_OWN}


def compile_all(site):
    """As bytecode that Python uses without a look at its source, and that only its removal can make harmless."""
    for path in site.glob("vllm/**/*.py"):
        py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)


def python_in(site, code):
    return subprocess.run([sys.executable, "-BSE", "-c", code], cwd=site, capture_output=True, text=True)


def renames(steps):
    return [number for number, name in enumerate(steps) if name == "os.rename"]
