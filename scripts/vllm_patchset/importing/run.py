"""An import from start to finish. The series changes only at the end, and takes all of the inputs or none."""

import os
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vllm_patchset.importing import waiting
from vllm_patchset.importing.backport import commit_offers, merge_commit, target_named
from vllm_patchset.importing.commits import Origin
from vllm_patchset.importing.diffs import diff_offers, merge_diff, patches_in, read_input
from vllm_patchset.importing.draft import Draft, Job, scratch_repository
from vllm_patchset.importing.needs import source_build_warnings
from vllm_patchset.importing.offer import Merge, Offer
from vllm_patchset.importing.revisions import require_no_revision
from vllm_patchset.index.client import Index
from vllm_patchset.merge.pick import Picker
from vllm_patchset.rebase.causes import conflicts_in, name_obstacles, said_of
from vllm_patchset.rebase.left_out import left_out
from vllm_patchset.rebase.resolution import resolved
from vllm_patchset.series.folder import read_files, write_series
from vllm_patchset.series.patchfile.message import STATUS, STATUS_FORMS
from vllm_patchset.series.patchfile.reader import STANDARD_INPUT, Patch
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.upstream.remote import GitTarget
from vllm_patchset.wheel.build_inputs import is_never_read

_Mailboxes = dict[int, list[Patch]]


@dataclass(frozen=True)
class Result:
    warnings: list[str]
    names: list[str] = field(default_factory=list)
    conflict: str = ""
    """If the import waits for a person, why."""


def _merged(offer: Offer, draft: Draft, mailboxes: _Mailboxes) -> Merge:
    """Without the files that conflict and that no build reads."""
    draft.left_out = {}
    merge = merge_commit(offer, draft) if offer.commit else merge_diff(mailboxes[offer.argument][offer.number], draft)
    picked = merge.picked
    for path in [path for path in picked.unmerged if is_never_read(path, draft.tree)]:
        draft.left_out[path] = "it conflicts, and no build reads it"
        del picked.unmerged[path]
        picked.conflicts = [line for line in picked.conflicts if line not in conflicts_in(picked, path)]
        picked.notes = [line for line in picked.notes if not line.startswith((f"{path}:", f"{path},"))]
    # If all that conflicts is left out and nothing else is new, the series does not have the change for all that.
    return merge if merge.edits.keys() - draft.left_out.keys() else replace(merge, already="")


def _notes(offer: Offer, merge: Merge, draft: Draft) -> list[str]:
    notes = [said_of(note, "the pin or its series") for note in merge.picked.notes if merge.picked.changes]
    notes += [f"{path} is left out: {why}" for path, why in sorted(draft.left_out.items())]
    return [f"{offer.title}: {note}" for note in notes]


def _conflict(offer: Offer, merge: Merge, draft: Draft) -> str:
    picker = Picker(draft.repository, merge.base, draft.job.head)
    if merge.picked.paths:  # A hunk whose place is in doubt conflicts with nobody.
        disputed = picker.pick(merge.commit, draft.job.head).unmerged
        name_obstacles(picker, merge.commit, draft.stock, draft.job.head, replace(merge.picked, unmerged=disputed))
    lines = (
        said_of(line.replace(" upstream changed ", " upstream differs in "), "the pin")
        for line in merge.picked.conflicts
    )
    return f"{offer.title} conflicts with vLLM {draft.pin.version} or its series:\n" + textwrap.indent(
        "\n".join(lines), "  "
    )


def _pass_over(offer: Offer, merge: Merge, job: Job) -> None:
    """An input of which the series has everything is an error."""
    is_last = all(each.argument != offer.argument for each in job.offers[1:])
    if merge.already and is_last and offer.argument not in job.fruitful:
        raise CheckFailed(merge.already)
    why = "the pin or its series already has all that it changes" if merge.already else "it has no change to take"
    job.warnings.append(f"{offer.title} is left out: {why}.")


def _next(job: Job, merge: Merge) -> None:
    if not job.offers.pop(0).commit and merge.commit:
        job.originals.append(merge.commit)


def _advance(project: Project, draft: Draft, mailboxes: _Mailboxes, index: Index, *, is_new: bool) -> Result:
    """Take the offers that are left, up to a conflict or the end."""
    job = draft.job
    while job.offers:
        offer, known = job.offers[0], len(job.warnings)
        merge = _merged(offer, draft, mailboxes)
        if merge.already:
            require_no_revision(offer, merge, draft)
        job.warnings += _notes(offer, merge, draft)
        if merge.picked.conflicts:
            result = Result(list(job.warnings), conflict=_conflict(offer, merge, draft))
            del job.warnings[known:]  # This offer is merged again with its resolution.
            waiting.hand_over(project, draft, merge, is_new=is_new)
            return result
        if merge.picked.changes:
            draft.add(offer, merge.picked.changes)
        else:
            _pass_over(offer, merge, job)
        _next(job, merge)
    job.warnings += [
        f"--exclude {glob} matches none of the files." for glob in job.exclude if glob not in job.used_globs
    ]
    if not job.added:
        raise CheckFailed("\n".join(("Nothing is left to import.", *job.warnings)))
    job.warnings += source_build_warnings(draft, index)
    write_series(draft.pin.folder, read_files(draft.pin.folder) | job.added)
    waiting.finish(project)
    return Result(job.warnings, list(job.added))


def _input(argument: str) -> Path | GitTarget:
    if argument == "-":
        return STANDARD_INPUT
    exists = os.path.exists(argument)  # noqa: PTH110  (Path.exists raises on a name that is too long.)
    if not exists and any(mark in argument for mark in ("@", "#", "://")):
        return target_named(argument)
    if exists and Path(argument, ".git").exists():
        raise BadInput(f"{argument} is a repository. Name what to take from it, as in {argument}@COMMIT.")
    return Path(argument)


def start(project: Project, job: Job, arguments: Sequence[str], index: Index) -> Result:
    """Append what the `arguments` name to the series. `job` has the options."""
    project.require_writable()
    if job.status is not None:
        job.status = job.status.strip()
        if not (STATUS.fullmatch(job.status) and job.status.isprintable()):
            raise BadInput(f"--status takes {STATUS_FORMS}; found {job.status!r}.")
    inputs, mailboxes = list(map(_input, arguments)), _Mailboxes()
    for number, path in enumerate(inputs):
        if isinstance(path, Path):
            job.inputs[number] = read_input(path)
            mailboxes[number] = patches_in(job.inputs[number], path)
    with project.exclusively(), tempfile.TemporaryDirectory() as scratch:
        waiting.require_replaceable(project)
        series = replay(project.pin(job.pin), index)
        objects = [series.upstream.path / "objects"]
        for number, target in enumerate(inputs):
            if isinstance(target, Path):
                job.offers += diff_offers(number, mailboxes[number])
            else:
                origin = Origin(target, Path(scratch, str(number)), objects[0])
                job.offers += commit_offers(number, target, origin, job.folder)
                job.warnings += origin.warnings
                objects.append(origin.repository.git_dir / "objects")
        draft = Draft(series, scratch_repository(Path(scratch, "draft"), *objects), job)
        return _advance(project, draft, mailboxes, index, is_new=True)


def _settle(checkout: Repository, draft: Draft, mailboxes: _Mailboxes, *, force: bool) -> None:
    job, patch = draft.job, waiting.patch_in_conflict(checkout)
    offer, head = job.offers[0], job.head
    steps = resolved(checkout, head, patch, way_out="import --abort")
    merge = _merged(offer, draft, mailboxes)
    job.warnings += _notes(offer, merge, draft)
    for entry, changes in steps:
        if patch.names[-1] in entry.names:
            draft.add(offer, changes, entry.message)
        else:
            draft.left_out = {}
            subject = entry.message.subject
            draft.add(Offer(offer.argument, subject, entry.message, "a resolved conflict", subject.lower()), changes)
    lacking = left_out(checkout, head, checkout.text("write-tree"), patch, merge.picked, force=force, command="import")
    job.warnings += [f"{offer.title}: {line}" for line in lacking]
    job.has_own_work = True
    _next(job, merge)


def resume(project: Project, index: Index, *, force: bool = False) -> Result:
    """Take the person's resolution, and go on. With `force` it may lack a file's change."""
    with project.exclusively(), tempfile.TemporaryDirectory() as scratch:
        job, checkout = waiting.load(project), Repository(waiting.checkout_of(project))
        files = {offer.argument: Path(offer.file) for offer in job.offers if offer.file}
        mailboxes = {number: patches_in(job.inputs[number], path) for number, path in files.items()}
        repository = scratch_repository(Path(scratch), checkout.git_dir / "objects")
        draft = Draft(replay(project.pin(job.pin), index), repository, job)
        if job.laid_out:  # If not, a run was killed before it had handed the conflict over.
            _settle(checkout, draft, mailboxes, force=force)
        return _advance(project, draft, mailboxes, index, is_new=False)
