"""Keeping what a person did in a rebase's checkout when `--skip` or `--abort` turns away from it."""

import itertools
import shlex
import shutil
import tempfile
from pathlib import Path

from vllm_patchset.checkout.unsaved import work_set_aside
from vllm_patchset.rebase.old_pin import OLD_UPSTREAM
from vllm_patchset.rebase.state import State
from vllm_patchset.system.git import IDENTITY, Repository
from vllm_patchset.system.storage import discard
from vllm_patchset.system.tree import commit_tree
from vllm_patchset.upstream.source import UPSTREAM_REF


def working_tree(repository: Repository) -> str:
    """The files as they lie in the checkout, as a tree. The index stays as it is."""
    with tempfile.TemporaryDirectory() as folder:
        own_index = {"GIT_INDEX_FILE": str(shutil.copy2(repository.git_dir / "index", folder))}
        repository.run("add", "--all", variables=own_index)
        return repository.run("write-tree", variables=own_index).decode().strip()


def _edited_tree(repository: Repository, state: State) -> str | None:
    tree = working_tree(repository)
    return None if tree in (state.laid_out, repository.resolve(f"{state.head}^{{tree}}")) else tree


def keep_edits(repository: Repository, state: State, name: str) -> str | None:
    """Put the files on a branch and return its name, unless they are as the tool left them or as it has taken them."""
    if not (tree := _edited_tree(repository, state)):
        return None
    commit = commit_tree(repository, tree, f"The files when {name} was skipped\n", repository.text("rev-parse", "HEAD"))
    branch = f"before-skip-{commit[:7]}"
    repository.run("update-ref", f"refs/heads/{branch}", commit)
    return branch


def has_work(repository: Repository, state: State) -> bool:
    """The reflog counts, since `git reset` and `git cherry-pick --abort` leave commits nowhere else."""
    committers = repository.text("log", "--reflog", "--format=%cn <%ce>", "HEAD", "--not", UPSTREAM_REF, OLD_UPSTREAM)
    return state.has_own_work or bool({*committers.splitlines()} - {IDENTITY} or _edited_tree(repository, state))


def give_up(state: State) -> str | None:
    """Clear the way for another rebase. If the checkout holds work it is kept, and this says how to get at it."""
    repository = Repository(path := Path(state.checkout))
    if not repository.git_dir.is_dir():
        return None
    if aside := work_set_aside(path):  # A worktree, for one, would not survive a move.
        kept, found = path, f"Kept {path}: it has {aside}."
    elif has_work(repository, state):
        names = (path.with_name(f"aborted-{path.name}-{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        found = f"Your commits and edits are kept: the checkout is now {kept}."
    else:
        discard(path)
        return None
    quoted = shlex.quote(str(kept))
    return (
        f"{found}\n`git -C {quoted} log upstream..` lists its commits, and `git status` there its edits. To use a "
        f"commit in another checkout, run `git fetch {quoted} HEAD` and `git cherry-pick COMMIT` in that one. Remove "
        "the folder once you need nothing from it."
    )
