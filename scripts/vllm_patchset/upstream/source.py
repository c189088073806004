"""Upstream's source, from the pinned sdist or commit, as a one-commit git repository in the cache."""

import hashlib
import os
import shutil
import tempfile
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.progress import step
from vllm_patchset.system.storage import require_space
from vllm_patchset.system.tree import SYMLINK, Commit, File, Tree, commit_tree, write_commits
from vllm_patchset.upstream.archives import (
    read_sdist,
    require_contained,
    require_small_file,
    require_sound_wheel,
    require_within_limits,
)
from vllm_patchset.upstream.pin import Pin, this_machine
from vllm_patchset.upstream.remote import GitTarget

UPSTREAM_REF = "refs/tags/upstream"
_SDIST_REF = "refs/tags/sdist"


def _import_sdist(repository: Repository, pin: Pin, artifact: Artifact, index: Index) -> None:
    sdist = index.fetch(artifact)
    require_space(repository.path, 2 * sdist.stat().st_size, f"importing {sdist.name}")
    with step(f"Importing {sdist.name}"), tempfile.TemporaryFile(dir=repository.path) as spool:
        message = f"vLLM {pin.version}\n\nFrom {sdist.name}, sha256 {artifact.sha256}.\n"
        write_commits(repository, UPSTREAM_REF, [Commit(message.encode(), read_sdist(sdist, spool))])


def _make_root(repository: Repository, message: str) -> None:
    tree = repository.text("rev-parse", f"{UPSTREAM_REF}^{{tree}}")
    repository.run("update-ref", UPSTREAM_REF, commit_tree(repository, tree, message))


def _import_commit(repository: Repository, commit: str, url: str) -> None:
    source = GitTarget(url, commit)
    source.fetch_into(repository, UPSTREAM_REF)
    rows = (row.split("\t", 1) for row in repository.text("ls-tree", "-rlz", UPSTREAM_REF).split("\0")[:-1])
    blobs = {path: about.split() for about, path in rows if " blob " in about}
    require_within_limits(str(source), len(blobs), sum(int(size) for *_, size in blobs.values()))
    for path, (*_, size) in blobs.items():
        require_small_file(str(source), path, int(size))
    links = {path: blob for path, (mode, _, blob, _) in blobs.items() if int(mode, 8) == SYMLINK}
    targets = {path: os.fsdecode(repository.blob(blob)) for path, blob in links.items()}
    require_contained(str(source), blobs, targets)
    # The same tree without a history, so that nothing made from this repository is shallow.
    _make_root(repository, f"vLLM at {commit}\n")
    for name in ("shallow", "FETCH_HEAD"):
        (repository.git_dir / name).unlink(missing_ok=True)


def source_repository(pin: Pin, index: Index) -> Repository:
    """A bare repository whose `UPSTREAM_REF` is the pinned source. It is shared: never write to it."""

    def make(target: Path) -> None:
        repository = Repository.create(target, bare=True)
        if pin.sdist:
            _import_sdist(repository, pin, pin.sdist, index)
        else:
            _import_commit(repository, pin.commit, pin.git)

    return Repository(cache.sealed_folder(f"sources/{pin.source_id}", make), bare=True)


def _wheel_only(wheel: Path, source: Tree) -> dict[str, File]:
    """The Python files that vLLM's build fetches from other projects, such as `triton_kernels`."""
    known = {*source.paths(), "vllm/_version.py"}
    try:
        with ZipFile(wheel) as archive:
            require_sound_wheel(wheel.name, archive)
            names = [name for name in archive.namelist() if name.startswith("vllm/") and name.endswith(".py")]
            names = [name for name in names if name not in known and not source.obstacle(name)]
            for name in names:
                require_small_file(wheel.name, name, archive.getinfo(name).file_size)
            require_within_limits(wheel.name, len(names), sum(archive.getinfo(name).file_size for name in names))
            return {name: File(archive.read(name)) for name in names}
    except (BadZipFile, zlib.error) as error:
        raise BadInput(f"{wheel.name} is not a wheel: {error}") from None


def upstream_repository(pin: Pin, index: Index) -> Repository:
    """The same, with the Python files that only the official wheel has. This is what a series applies to."""
    if not pin.wheels:
        return source_repository(pin, index)
    wheel = pin.wheel_for_this_machine() if {this_machine(), "any"} & {*pin.platforms()} else pin.wheels[0]

    def make(target: Path) -> None:
        source = source_repository(pin, index)
        added = _wheel_only(index.fetch(wheel), Tree(source, UPSTREAM_REF))
        require_space(target, sum(pack.stat().st_size for pack in source.path.glob("objects/pack/*")), "the source")
        shutil.copytree(source.path, target, ignore=shutil.ignore_patterns(cache.SEAL), dirs_exist_ok=True)
        if added:
            repository = Repository(target, bare=True)
            repository.run("update-ref", _SDIST_REF, sdist := repository.text("rev-parse", UPSTREAM_REF))
            write_commits(repository, UPSTREAM_REF, [Commit(b"", added)], sdist)
            message = repository.text("log", "-1", "--format=%B", sdist)
            _make_root(repository, f"{message}\nWith {len(added)} Python files that only the official wheel has.\n")

    key = hashlib.sha256(f"{pin.source_id} {wheel.sha256}".encode()).hexdigest()
    return Repository(cache.sealed_folder(f"sources/{key}", make), bare=True)


def source_ref(upstream: Repository) -> str:
    """The source as vLLM's own build takes it, without the wheel's files."""
    return _SDIST_REF if upstream.resolve(_SDIST_REF) else UPSTREAM_REF


def unpack(upstream: Repository, folder: str, target: Path) -> bool:
    """Write one folder of upstream's source below `target`. False if there is no such folder."""
    if not upstream.resolve(f"{UPSTREAM_REF}:{folder}"):
        return False
    target.mkdir(parents=True, exist_ok=True)
    own_index = {"GIT_INDEX_FILE": str(target / ".index"), "GIT_WORK_TREE": str(target)}
    upstream.run("checkout", "--quiet", UPSTREAM_REF, "--", folder, variables=own_index)
    return True
