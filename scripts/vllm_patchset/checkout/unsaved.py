"""Telling a person's work in a checkout from what can be made again.

Whatever updates, replaces or removes a checkout asks here first.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import IDENTITY, Repository
from vllm_patchset.system.storage import discard, sweep
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.source import UPSTREAM_REF

SAVED_REF = "refs/patchset/saved"
"""The last commit that the series is known to hold."""
_DISPOSABLE = "patchset-disposable"
BRANCH = "main"
INCOMING_REF = "refs/patchset/incoming"
"""Where an update is heading. It exists only while one is under way, or after one was killed."""
BISECT_LOG = "BISECT_LOG"
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    BISECT_LOG: "bisect",
}
_OWN_REFS = (f"refs/heads/{BRANCH}", UPSTREAM_REF)
_REF_KINDS = {"refs/heads/": "the branch ", "refs/tags/": "the tag ", "refs/stash": "a stash"}
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


def mark_disposable(repository: Repository) -> None:
    """The checkout's files are the tool's own, and may be half written, until `hand_over`."""
    (repository.git_dir / _DISPOSABLE).touch()


def hand_over(repository: Repository) -> None:
    """From here on the checkout may hold a person's work."""
    (repository.git_dir / _DISPOSABLE).unlink(missing_ok=True)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _edited(repository: Repository) -> list[str]:
    rows = repository.text("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all").split("\0")[:-1]
    return [row[3:] for row in rows]


def _left_by_a_killed_update(repository: Repository) -> set[str]:
    """The files that are as the old or the new series has them, or on their way from one to the other."""
    if not (repository.resolve(INCOMING_REF) and repository.resolve(SAVED_REF)):
        return set()
    old, new = Tree(repository, SAVED_REF), Tree(repository, INCOMING_REF)

    def is_ours(path: str) -> bool:
        before, after, file = old.get(path), new.get(path), repository.path / path
        data = file.read_bytes() if file.is_file() and not file.is_symlink() else b""
        return before != after and any(side.data.startswith(data) for side in (before, after) if side)

    return set(filter(is_ours, _edited(repository)))


def unfinished_work(repository: Repository, ignoring: Collection[str] = ()) -> str | None:
    """What is in the checkout and in no commit, if anything."""
    for marker, operation in _OPERATIONS.items():
        if (repository.git_dir / marker).exists():
            return f"a git {operation} in progress"
    if edited := [path for path in _edited(repository) if path not in ignoring]:
        return f"uncommitted changes ({_some(edited)})"
    return None


def _has_unexported_commits(repository: Repository, *, is_disposable: bool) -> bool:
    tips = {tip for name in ("HEAD", f"refs/heads/{BRANCH}") if (tip := repository.resolve(name))}
    moved = tips - {repository.resolve(name) for name in (SAVED_REF, INCOMING_REF)}
    if is_disposable and moved:  # A run was killed here. Its own commits can be made again, but not those made since.
        committers = repository.text("log", "--format=%cn <%ce>", *moved, f"^{UPSTREAM_REF}").splitlines()
        return any(committer != IDENTITY for committer in committers)
    return bool(moved) or not tips


def unsaved_work(path: Path) -> str | None:
    """What the files and the current commits hold that the series does not. An update in place would lose it."""
    repository = Repository(path)
    if not repository.git_dir.is_dir():
        return "files that are not a checkout" if path.exists() and any(path.iterdir()) else None
    is_disposable = (repository.git_dir / _DISPOSABLE).exists()
    if not is_disposable and (work := unfinished_work(repository, _left_by_a_killed_update(repository))):
        return work
    unexported = _has_unexported_commits(repository, is_disposable=is_disposable)
    return "commits that are not in the series" if unexported else None


def _ref_in_words(ref: str) -> str:
    return next((words + ref.removeprefix(start) for start, words in _REF_KINDS.items() if ref.startswith(start)), ref)


def work_set_aside(path: Path) -> str | None:
    """What outlasts an update in place, and is lost with the folder."""
    repository = Repository(path)
    if not repository.git_dir.is_dir():
        return None
    refs = repository.text("for-each-ref", "--format=%(refname)").splitlines()
    found = [_ref_in_words(ref) for ref in refs if ref not in _OWN_REFS and not ref.startswith("refs/patchset/")]
    found += [f"the worktree {link.name}" for link in sorted(repository.git_dir.glob("worktrees/*"))]
    ignored = repository.text("ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0")[:-1]
    found += [f"the ignored file {file}" for file in ignored if _CACHES.isdisjoint(file.split("/"))]
    return _some(found) or None


def _work_in(path: Path) -> str | None:
    return ", and ".join(filter(None, (unsaved_work(path), work_set_aside(path)))) or None


def require_saved(path: Path, *, in_place: bool = False, way_out: str = "pass --force to discard it") -> None:
    """Refuse to replace a checkout that holds a person's work. `in_place` is for an update that keeps its `.git`."""
    if work := unsaved_work(path) if in_place else _work_in(path):
        raise BadInput(f"{path} has {work}. Save that work, or {way_out}.")


def remove_checkout(path: Path, *, force: bool = False) -> str | None:
    """Remove the checkout, or else return the work that keeps it."""
    if not force and (work := _work_in(path)):
        return work
    discard(path)
    return None


def remove_checkouts(project: Project, *, force: bool = False) -> dict[Path, str]:
    """Remove the checkouts that can be made again, or with `force` all. Returns the others, with their work.

    A repository that the tool did not make is no checkout, wherever it lies.
    """
    with project.exclusively():
        sweep(project.work)
        paths = [path for path in project.repositories() if Repository(path).resolve(SAVED_REF)]
        return {path: work for path in paths if (work := remove_checkout(path, force=force))}
