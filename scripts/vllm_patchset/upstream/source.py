"""Upstream's source, from the pinned sdist or commit, as a one-commit git repository in the cache."""

import os
import tempfile
from pathlib import Path

from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.system import cache
from vllm_patchset.system.git import IDENTITY, Repository
from vllm_patchset.system.progress import step
from vllm_patchset.system.storage import require_space
from vllm_patchset.system.tree import SYMLINK, Commit, write_commits
from vllm_patchset.upstream.archives import read_sdist, require_contained, require_small_file, require_within_limits
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.remote import GitTarget

UPSTREAM_REF = "refs/tags/upstream"


def _import_sdist(repository: Repository, pin: Pin, artifact: Artifact, index: Index) -> None:
    sdist = index.fetch(artifact)
    require_space(repository.path, 2 * sdist.stat().st_size, f"importing {sdist.name}")
    with step(f"Importing {sdist.name}"), tempfile.TemporaryFile(dir=repository.path) as spool:
        message = f"vLLM {pin.version}\n\nFrom {sdist.name}, sha256 {artifact.sha256}.\n"
        write_commits(repository, UPSTREAM_REF, [Commit(message.encode(), read_sdist(sdist, spool))])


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
    person = f"{IDENTITY} {Commit.date}"
    tree = repository.text("rev-parse", f"{UPSTREAM_REF}^{{tree}}")
    text = f"tree {tree}\nauthor {person}\ncommitter {person}\n\nvLLM at {commit}\n"
    root = repository.run("hash-object", "-w", "-t", "commit", "--stdin", stdin=text.encode())
    repository.run("update-ref", UPSTREAM_REF, root.decode().strip())
    for name in ("shallow", "FETCH_HEAD"):
        (repository.git_dir / name).unlink(missing_ok=True)


def upstream_repository(pin: Pin, index: Index) -> Repository:
    """A bare repository whose `UPSTREAM_REF` is the pinned source. It is shared: never write to it."""

    def make(target: Path) -> None:
        repository = Repository.create(target, bare=True)
        if pin.sdist:
            _import_sdist(repository, pin, pin.sdist, index)
        else:
            _import_commit(repository, pin.commit, pin.git)

    return Repository(cache.sealed_folder(f"sources/{pin.source_id}", make), bare=True)


def unpack(upstream: Repository, folder: str, target: Path) -> bool:
    """Write one folder of upstream's source below `target`. False if there is no such folder."""
    if not upstream.resolve(f"{UPSTREAM_REF}:{folder}"):
        return False
    target.mkdir(parents=True, exist_ok=True)
    own_index = {"GIT_INDEX_FILE": str(target / ".index"), "GIT_WORK_TREE": str(target)}
    upstream.run("checkout", "--quiet", UPSTREAM_REF, "--", folder, variables=own_index)
    return True
