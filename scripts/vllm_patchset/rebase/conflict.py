"""Handing a conflict to a person as an ordinary cherry-pick."""

import os

from vllm_patchset.checkout.history import Entry
from vllm_patchset.merge.pick import Picked
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, write_commits

_SCRATCH_REF = "refs/patchset/conflict"


def lay_out(repository: Repository, head: str, entry: Entry, picked: Picked) -> None:
    """Leave the checkout as `git cherry-pick` would, so that status, diff and merge tools work."""
    working = picked.changes | {path: each.working for path, each in picked.unmerged.items() if each.working}
    repository.run("read-tree", "--reset", "-u", write_commits(repository, _SCRATCH_REF, [Commit(b"", working)], head))
    repository.run("update-ref", "-d", _SCRATCH_REF)
    rows = []
    for path, unmerged in picked.unmerged.items():
        rows.append(f"0 {'0' * 40}\t{path}\0")
        for stage, file in enumerate(unmerged.stages, 1):
            if file:
                blob = repository.run("hash-object", "-w", "--stdin", stdin=file.data).decode().strip()
                rows.append(f"{file.mode:o} {blob} {stage}\t{path}\0")
    repository.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)))
    repository.run("update-ref", "CHERRY_PICK_HEAD", entry.id)
    (repository.git_dir / "MERGE_MSG").write_bytes(repository.run("log", "-1", "--format=%B", entry.id))
