"""An import that waits for a person. Its checkout holds the conflict, and all that is needed to go on."""

import base64
import json
from dataclasses import asdict
from pathlib import Path

from vllm_patchset.checkout.history import Entry, changes_of, entries
from vllm_patchset.checkout.make import as_commit, new_repository, set_head
from vllm_patchset.checkout.unsaved import SAVED_REF, require_saved, work_set_aside
from vllm_patchset.importing.draft import Draft, Job
from vllm_patchset.importing.offer import Merge, Offer
from vllm_patchset.rebase.conflict import lay_out
from vllm_patchset.rebase.keeping import give_up, has_work, working_tree
from vllm_patchset.rebase.old_pin import OLD_UPSTREAM
from vllm_patchset.rebase.state import State
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Step
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.progress import note
from vllm_patchset.system.storage import discard, staged, write_whole
from vllm_patchset.system.tree import write_commits
from vllm_patchset.upstream.source import UPSTREAM_REF

_FORMAT = 1
_STATE = ".git/patchset-import.json"
_PATCH_REF = "refs/patchset/patch"


def checkout_of(project: Project) -> Path:
    return project.work / "import"


def _save(path: Path, job: Job) -> None:
    files = {"inputs": job.inputs.items(), "added": job.added.items()}
    encoded = {key: [(name, base64.b64encode(data).decode()) for name, data in each] for key, each in files.items()}
    write_whole(path / _STATE, json.dumps({"format": _FORMAT, **asdict(job), **encoded}).encode())


def load(project: Project) -> Job:
    if not (path := checkout_of(project) / _STATE).exists():
        raise BadInput("No import is waiting. Start one with `vllm-patchset import INPUT`.")
    try:
        data = json.loads(path.read_bytes())
        if data.pop("format") > _FORMAT:
            raise BadInput(f"{path} was written by a newer vllm-patchset. Upgrade the tool.")
        data |= {key: {name: base64.b64decode(text) for name, text in data[key]} for key in ("inputs", "added")}
        data["offers"] = [Offer(**each | {"message": Message(**each["message"])}) for each in data["offers"]]
        return Job(**data)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        advice = f"Save any work in {checkout_of(project)}, then run `vllm-patchset import --abort --force`."
        raise BadInput(f"{path} is damaged ({error}). {advice}") from None


def _as_rebase(path: Path, job: Job) -> State:
    """A person's work is told from the tool's in the same way as there."""
    return State(job.pin, job.pin, str(path), job.head, None, has_own_work=job.has_own_work, laid_out=job.laid_out)


def require_replaceable(project: Project) -> None:
    """A new import takes the place of a waiting one in which nobody has done anything."""
    if not ((path := checkout_of(project)) / _STATE).exists():
        require_saved(path, way_out="remove that folder")
    elif work_set_aside(path) or has_work(Repository(path), _as_rebase(path, load(project))):
        raise BadInput(
            f"An import is waiting, with your work in {path}. Finish it with `import --continue` or `--abort`."
        )


def _copy_commits(draft: Draft, checkout: Repository, patch: str) -> None:
    """The inputs may be gone or have moved by the time the import goes on."""
    job = draft.job
    commits = {job.head, patch, *job.originals, *(offer.commit for offer in job.offers if offer.commit)}
    known = checkout.text("for-each-ref", "--format=^%(objectname)", UPSTREAM_REF, "refs/patchset/kept/").split()
    options = ("--revs", "--stdout", "--quiet", "--window=0", "--missing=allow-any")  # A partial clone lacks files.
    pack = draft.repository.run("pack-objects", *options, stdin="\n".join((*commits, *known, "")).encode())
    checkout.run("index-pack", "--stdin", stdin=pack)
    refs = "".join(f"update refs/patchset/kept/{commit} {commit}\n" for commit in commits)
    checkout.run("update-ref", "--stdin", stdin=refs.encode())


def _lay_out(draft: Draft, checkout: Repository, merge: Merge) -> None:
    job, repository = draft.job, draft.repository
    described = as_commit(Step(draft.described(job.offers[0]), changes_of(repository, merge.commit)))
    _copy_commits(draft, checkout, patch := write_commits(repository, _PATCH_REF, [described], merge.base))
    job.laid_out = None
    _save(checkout.path, job)  # From here on, the last resolution no longer depends on the files.
    checkout.run("update-ref", _PATCH_REF, patch)
    set_head(checkout, job.head)
    lay_out(checkout, job.head, patch_in_conflict(checkout), merge.picked)
    job.laid_out = working_tree(checkout)
    _save(checkout.path, job)


def patch_in_conflict(checkout: Repository) -> Entry:
    return entries(checkout, f"{_PATCH_REF}^", _PATCH_REF)[0]


def hand_over(project: Project, draft: Draft, merge: Merge, *, is_new: bool) -> None:
    """Leave the first offer's conflict in the checkout, as `git cherry-pick` would."""
    path = checkout_of(project)
    if not is_new:
        with (checkout := Repository(path)).updating():
            _lay_out(draft, checkout, merge)
        return
    with staged(path) as partial:
        checkout = new_repository(partial)
        checkout.fetch(draft.series.upstream, UPSTREAM_REF, UPSTREAM_REF)
        checkout.run("update-ref", OLD_UPSTREAM, UPSTREAM_REF)
        _lay_out(draft, checkout, merge)
        checkout.run("update-ref", SAVED_REF, draft.job.start)


def finish(project: Project) -> None:
    if aside := work_set_aside(path := checkout_of(project)):
        (path / _STATE).unlink(missing_ok=True)
        note(f"Kept {path}: it has {aside}. Remove it once you need nothing from it.")
    else:
        discard(path)


def abort(project: Project, *, force: bool = False) -> None:
    """Only with `force` does a person's work go with the import."""
    with project.exclusively():
        path = checkout_of(project)
        if force and (path / _STATE).exists():
            discard(path)
        elif kept := give_up(_as_rebase(path, load(project))):
            note(kept)
            (path / _STATE).unlink(missing_ok=True)
