"""Both builds from a folder that holds stock vLLM, for hosts with no index. The folder is only read."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from vllm_patchset.runner.core import PATCHED, STOCK
from vllm_patchset.series.choice import chosen_patches
from vllm_patchset.series.patchfile.diffs import FileDiff
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.replay import Replay, replay_on
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import EXECUTABLE, REGULAR, Commit, File, is_safe_path, write_commits
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.source import UPSTREAM_REF
from vllm_patchset.wheel.build_inputs import no_build_reads
from vllm_patchset.wheel.contents import swappable_changes
from vllm_patchset.wheel.overlay.program.stamps import VERSION_FILE
from vllm_patchset.wheel.records import local_version


def _read(path: Path) -> File | None:
    return File(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR) if path.is_file() else None


def _require_release(tree: Path, pin: Pin) -> None:
    if not (tree / "vllm/__init__.py").is_file():
        raise BadInput(f"{tree} holds no vllm/__init__.py. Name an unpacked sdist or wheel, or a site-packages folder.")
    file = _read(tree / VERSION_FILE)  # A git checkout has none; there the patches' context is the only check.
    found = file and re.search(r"""(?m)^__version__ = .*['"](.+)['"]""", file.data.decode())
    if found and (found[1].partition("+")[0] != Version(pin.version).public or "+patchset" in found[1]):
        raise BadInput(f"{tree} holds vLLM {found[1]}, and this series is for stock {pin.version}. Try another --pin.")


def _is_source(tree: Path) -> bool:
    """Otherwise only vllm/ is vLLM's: in site-packages, a tests/ folder is some other package's."""
    return (tree / "setup.py").exists() and not any(tree.glob("vllm-*.dist-info"))


def _holds(tree: Path, path: str) -> bool:
    """Whether the tree has the part of vLLM's source that the path is in."""
    top, _, rest = path.partition("/")
    return top == "vllm" or (_is_source(tree) and (not rest or not no_build_reads(path) or (tree / top).is_dir()))


def _held_part(patch: Patch, tree: Path) -> Patch:
    """Without its changes to tests, docs and the like where the tree has none, as a wheel has not."""
    diffs = list[FileDiff]()
    for diff in patch.diffs:
        paths = diff.paths
        if not paths or _holds(tree, paths[0]):
            diffs.append(diff)
        elif not all(map(no_build_reads, paths)):
            raise BadInput(
                f"{patch.name} needs {paths[0]}, which is no part of an installed vLLM such as {tree}. "
                "Leave out --source, and give --from-source if it is compiled."
            )
    return replace(patch, diffs=tuple(diffs))


def replay_in(tree: Path, pin: Pin, repository: Path) -> Replay:
    """The series on the tree. Only the files that the patches name and upstream's tests go into `repository`."""
    _require_release(tree, pin)
    patches = [_held_part(patch, tree) for patch in chosen_patches(pin)]
    paths = {path for patch in patches for path in patch.paths}
    if _is_source(tree):
        paths |= {path.relative_to(tree).as_posix() for path in tree.glob("tests/**/*")}
    else:
        paths = {path for path in paths if path.startswith("vllm/")}
    files = {path: file for path in filter(is_safe_path, paths) if (file := _read(tree / path))}
    upstream = Repository.create(repository, bare=True)
    write_commits(upstream, UPSTREAM_REF, [Commit(b"A plain tree\n", files)])
    try:
        return replay_on(pin, patches, upstream)
    except CheckFailed as error:
        raise CheckFailed(f"{error}\nIs {tree} really stock vLLM {pin.version}?") from None


def _place(source: str, target: str) -> None:
    if ".so" in Path(source).suffixes:  # These have hundreds of MB.
        Path(target).symlink_to(source)
    else:
        shutil.copyfile(source, target)
        if Path(source).stat().st_mode & 0o100:  # Such as the Rust front end.
            Path(target).chmod(0o755)


def install(tree: Path, series: Replay, folders: Mapping[str, Path]) -> dict[str, str]:
    """Copy the tree's package into each build's folder, patch one, and return their versions."""
    changes = swappable_changes(series, lambda path: _read(tree / path))
    versions = {STOCK: series.pin.version, PATCHED: local_version(series.pin, changes)}
    for build, folder in folders.items():
        version = versions[build]
        shutil.copytree(tree / "vllm", folder / "vllm", copy_function=_place, ignore=lambda *_: ["__pycache__"])
        for inner in (folder / "vllm").glob("**/"):
            inner.chmod(0o755)  # The tree may be read-only.
        stamp = f"__version__ = version = {version!r}\n__version_tuple__ = version_tuple = {Version(version).release}\n"
        metadata = f"Metadata-Version: 2.1\nName: vllm\nVersion: {version}\n"
        written = {VERSION_FILE: File(stamp.encode()), f"vllm-{version}.dist-info/METADATA": File(metadata.encode())}
        for path, file in {**(changes if build == PATCHED else {}), **written}.items():
            (folder / path).unlink(missing_ok=True)
            if file:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(file.data)
    return versions
