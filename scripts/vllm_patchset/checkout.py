"""The checkout: upstream as the first commit, then one commit per patch. It holds a person's work."""

from dataclasses import replace
from pathlib import Path

from vllm_patchset.errors import BadInput
from vllm_patchset.files import require_space, staged
from vllm_patchset.git import Repository
from vllm_patchset.pin import Pin
from vllm_patchset.project import Project
from vllm_patchset.replay import Replay, Step
from vllm_patchset.series import fingerprint
from vllm_patchset.tree import Commit, write_commits
from vllm_patchset.upstream import UPSTREAM_REF

NAME_TRAILER = "Patch-File"
"""Ties a commit to its file in the series. It appears in the checkout alone."""
SAVED_REF = "refs/patchset/saved"
"""The last commit that the series is known to hold."""
_BRANCH = "main"
_INCOMING_REF = "refs/patchset/incoming"
_SERIES_KEY = "patchset.series"
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
}
_UNPACKED_PER_PACKED_BYTE = 6


def checkout_path(project: Project, pin: Pin) -> Path:
    return project.work / pin.version


def as_commit(step: Step) -> Commit:
    message = step.patch.message
    text = "\n\n".join(filter(None, (step.patch.subject, message.body, f"{NAME_TRAILER}: {step.patch.name}\n")))
    commit = Commit(text.encode(), step.changes)
    return replace(commit, author=message.author or commit.author, date=message.date or commit.date)


def unfinished_work(repository: Repository) -> str | None:
    """What is in the checkout and in no commit, if anything."""
    for marker, operation in _OPERATIONS.items():
        if (repository.git_dir / marker).exists():
            return f"a git {operation} in progress"
    if edited := repository.text("status", "--porcelain", "--untracked-files=normal").splitlines():
        return f"uncommitted changes ({', '.join(line[3:] for line in edited[:5])})"
    return None


def unsaved_work(path: Path) -> str | None:
    """What the folder holds that the series does not, if anything."""
    if not path.exists():
        return None
    repository = Repository(path)
    if not repository.git_dir.is_dir():
        return "files that are not a checkout" if any(path.iterdir()) else None
    tips = {repository.resolve(name) for name in ("HEAD", f"refs/heads/{_BRANCH}")} - {None}
    unexported = tips != {repository.resolve(SAVED_REF)}
    return unfinished_work(repository) or ("commits that are not in the series" if unexported else None)


def mark_saved(repository: Repository, pin: Pin) -> None:
    """Record that HEAD and the series on disk say the same."""
    repository.run("update-ref", SAVED_REF, "HEAD")
    repository.run("config", _SERIES_KEY, fingerprint(pin.folder))


def series_moved(repository: Repository, pin: Pin) -> bool:
    """Whether the series on disk has changed since the checkout was made from it or exported to it."""
    return repository.attempt("config", _SERIES_KEY).stdout.decode().strip() != fingerprint(pin.folder)


def new_repository(path: Path) -> Repository:
    repository = Repository.create(path)
    # Upstream has CRLF files, which the person's own git must leave as they are.
    repository.run("config", "core.autocrlf", "false")
    return repository


def set_head(repository: Repository, commit: str) -> None:
    """Move the branch and the files to `commit`, discarding whatever else is going on."""
    for operation in ("rebase", "am", "cherry-pick"):
        repository.attempt(operation, "--quit")
    repository.run("checkout", "--quiet", "--force", "-B", _BRANCH, commit)
    repository.run("clean", "--quiet", "--force", "-d")


def _load(repository: Repository, series: Replay) -> None:
    repository.fetch(series.upstream, UPSTREAM_REF, UPSTREAM_REF)
    base = repository.text("rev-parse", UPSTREAM_REF)
    set_head(repository, write_commits(repository, _INCOMING_REF, map(as_commit, series.steps), parent=base))
    mark_saved(repository, series.pin)
    repository.run("update-ref", "-d", _INCOMING_REF)


def make_checkout(project: Project, series: Replay, *, force: bool = False) -> Path:
    """Bring the pin's checkout to the series. Without `force`, unsaved work there is an error."""
    path = checkout_path(project, series.pin)
    if not force and (work := unsaved_work(path)):
        raise BadInput(f"{path} has {work}. Save that work, or pass --force to discard it.")
    repository = Repository(path)
    if repository.git_dir.is_dir():  # Updated in place, which keeps other branches, stashes and the reflog.
        _load(repository, series)
        return path
    packed = sum(pack.stat().st_size for pack in series.upstream.path.glob("objects/pack/*"))
    require_space(path, packed * _UNPACKED_PER_PACKED_BYTE, "the checkout")
    if path.exists():
        _load(new_repository(path), series)
    else:
        with staged(path) as partial:
            _load(new_repository(partial), series)
    return path
