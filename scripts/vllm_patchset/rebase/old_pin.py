"""The old pin as it is now. People go on working on it before a rebase, and while one waits for them."""

from collections.abc import Iterable

from vllm_patchset.checkout.history import entries
from vllm_patchset.checkout.make import as_commit, checkout_path
from vllm_patchset.checkout.unsaved import BRANCH, unsaved_work
from vllm_patchset.series.folder import read_series
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Step
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.system.progress import note
from vllm_patchset.system.tree import Tree, write_commits
from vllm_patchset.upstream.pin import Pin

OLD_UPSTREAM, OLD_SERIES = "refs/patchset/old-upstream", "refs/patchset/old-series"
_PRESENT_SERIES = "refs/patchset/present-series"


def write_old_series(repository: Repository, steps: Iterable[Step], ref: str = OLD_SERIES) -> str:
    return write_commits(repository, ref, map(as_commit, steps), repository.text("rev-parse", OLD_UPSTREAM))


def require_exported(project: Project, pin: Pin, *, accepted: str = "", is_harmless: bool = False) -> str:
    """Refuse to leave behind work that only the pin's checkout has, unless it `is_harmless` or was `accepted` before.

    Returns a mark of that work, to pass as `accepted` later.
    """
    path = checkout_path(project, pin)
    if not (Repository(path).git_dir.is_dir() and (work := unsaved_work(path))):
        return ""
    mark = f"{Repository(path).resolve('HEAD')} {Repository(path).resolve(BRANCH)} {work}"
    if not is_harmless and mark != accepted:
        raise BadInput(
            f"{path} has {work}, which the new pin would lack. Commit what is to be kept and run `vllm-patchset export "
            f"--pin {pin.version}`, or pass --force to go on without it. That checkout is not changed either way."
        )
    note(f"warning: {path} has {work}. The rebase carries the series alone.")
    return mark


def follow_series(repository: Repository, pin: Pin, done: int) -> None:
    """Take up the series as it is on disk. Its first `done` patches have been carried, and must be as they were."""
    tree = Tree(repository, OLD_UPSTREAM)
    try:
        steps = [Step(patch, apply_patch(patch, tree)) for patch in read_series(pin.folder)]
    except CheckFailed as error:
        raise CheckFailed(f"{error}\nMend the series in {pin.folder}, then run this again.") from None
    tip = write_old_series(repository, steps, _PRESENT_SERIES)
    before, now = (entries(repository, OLD_UPSTREAM, each) for each in (OLD_SERIES, tip))
    for number, entry in enumerate(before[:done]):
        if now[number : number + 1] != [entry]:
            raise BadInput(
                f"{pin.folder} has changed at {entry.names[-1]} since the rebase reached that patch, and the new pin "
                "would lack the change. Undo it there, go on, and make it in both pins afterwards. Or start again: "
                "`vllm-patchset rebase --abort` keeps what you have resolved."
            )
    if before != now:
        note(f"{pin.folder} has changed since the rebase began. The rest of the series is carried as it is now.")
        repository.run("update-ref", OLD_SERIES, tip)
