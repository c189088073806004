"""The files with which the tiny vllm builds from source. Its build back end needs no package."""

from pathlib import Path

from installer.sources import WheelFile

import fake_vllm

BACKEND = b"""
import os, pathlib, shutil
from fake_vllm import wheel

def build_wheel(folder, config_settings=None, metadata_directory=None):
    print("jobs", os.environ.get("MAX_JOBS"), "index", os.environ.get("PIP_INDEX_URL"))
    source, compiled = pathlib.Path("csrc/kernel.cu"), pathlib.Path("build/temp.any/kernel.o")
    assert b"#error" not in source.read_bytes(), "kernel.cu does not compile"
    if not compiled.exists() or compiled.stat().st_mtime_ns < source.stat().st_mtime_ns:
        print("compiling")
        compiled.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, compiled)
    version = os.environ["SETUPTOOLS_SCM_PRETEND_VERSION"]
    version += "+."["+" in version] + os.environ["VLLM_TARGET_DEVICE"]
    pathlib.Path("vllm/_version.py").write_text(f"__version__ = {version!r}; __version_tuple__ = ()")
    shutil.copytree("vllm", "build/lib/vllm", dirs_exist_ok=True)
    files = {str(path)[10:]: path.read_bytes() for path in sorted(pathlib.Path("build/lib").rglob("*.py"))}
    name = f"vllm-{version}-py3-none-any.whl"
    pathlib.Path(folder, name).write_bytes(wheel("vllm", version, files | {"vllm/_C.so": compiled.read_bytes()}))
    return name
"""
BUILDABLE = {
    "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "fake_vllm.py": Path(fake_vllm.__file__).read_bytes(),
    "requirements/common.txt": b"helper  # It brings what pytest needs.\n",
    "requirements/cuda.txt": b"-r common.txt\n--extra-index-url http://127.0.0.1:1/never\n",
}


def member(wheel, name):
    with WheelFile.open(wheel) as source:
        source.validate_record()
        return next((stream.read() for (path, *_), stream, _ in source.get_contents() if path == name), None)
