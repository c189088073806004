"""Upstream's source: the pinned sdist as a one-commit git repository in the cache."""

import tarfile
import zlib
from pathlib import Path

from vllm_patchset import cache
from vllm_patchset.errors import BadInput
from vllm_patchset.git import Repository
from vllm_patchset.index import Index
from vllm_patchset.pin import Pin
from vllm_patchset.progress import step
from vllm_patchset.tree import EXECUTABLE, REGULAR, SYMLINK, Commit, File, is_safe_path, write_commits

UPSTREAM_REF = "refs/tags/upstream"


def read_sdist(path: Path) -> dict[str, File]:
    """The archive's files below its top folder. Nothing is unpacked to disk."""
    files = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isdir():
                    continue
                full_name = member.name.removeprefix("./")
                name = full_name.partition("/")[2]
                if not (is_safe_path(full_name) and name):
                    raise BadInput(f"{path.name} has a path outside its folder: {member.name}")
                if member.issym():
                    files[name] = File(member.linkname.encode(), SYMLINK)
                elif stream := archive.extractfile(member):
                    files[name] = File(stream.read(), EXECUTABLE if member.mode & 0o100 else REGULAR)
    except (tarfile.TarError, EOFError, KeyError, zlib.error) as error:
        raise BadInput(f"{path.name} is not a readable tar archive: {error}") from None
    return files


def upstream_repository(pin: Pin, index: Index) -> Repository:
    """A bare repository whose `UPSTREAM_REF` is the sdist. It is shared: never write to it."""

    def make(target: Path) -> None:
        sdist = index.fetch(pin.sdist)
        with step(f"Importing {sdist.name}"):
            message = f"vLLM {pin.version}\n\nFrom {sdist.name}, sha256 {pin.sdist.sha256}.\n"
            commit = Commit(message.encode(), read_sdist(sdist))
            write_commits(Repository.create(target, bare=True), UPSTREAM_REF, [commit])

    def intact(path: Path) -> bool:
        return Repository(path, bare=True).resolve(UPSTREAM_REF + "^{tree}") is not None

    return Repository(cache.entry(f"sources/{pin.sdist.sha256}", make, intact), bare=True)
