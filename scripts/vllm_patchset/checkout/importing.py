"""Adding outside changes to a series, rewritten in the series' own form."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vllm_patchset.checkout.export import patch_file
from vllm_patchset.checkout.history import entries
from vllm_patchset.checkout.make import as_commit
from vllm_patchset.index.client import Index
from vllm_patchset.series.folder import free_name, read_files, write_series
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.completing import completed, is_log, with_true_author
from vllm_patchset.series.patchfile.encoding import require_valid_lines
from vllm_patchset.series.patchfile.locating import Locate, from_outside
from vllm_patchset.series.patchfile.message import STATUS, STATUS_FORMS, Message
from vllm_patchset.series.patchfile.placing import place
from vllm_patchset.series.patchfile.reader import Patch, parse_patches
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Step, replay
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Changes, Tree, write_commits
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.source import UPSTREAM_REF

_SERIES_REF = "refs/heads/main"


@dataclass(frozen=True)
class Incoming:
    """One change, made to fit the series as it stands."""

    message: Message
    changes: Changes
    source: str
    """The file's name or the commit's address, as the message may cite it."""
    stem: str
    """What to name its file after."""
    remarks: str = ""
    file: Path | None = None
    is_backport: bool = False


@dataclass
class Draft:
    """The series with what has been imported so far, as a tree and as commits in a scratch repository."""

    pin: Pin
    repository: Repository
    head: str
    tree: Tree
    added: dict[str, bytes] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    originals: list[str] = field(default_factory=list)
    """The diffs that had to be merged, each as a commit on what it was made against."""


Source = Callable[[Draft], Iterator[Incoming]]
"""Each change that it yields is added to the draft before it makes the next."""


def applied(patch: Patch, tree: Tree, locate: Locate = from_outside) -> Changes:
    """What an outside patch changes in `tree`, which stays as it is."""
    made = apply_patch(patch, tree.copy(), locate)
    if not (changes := {path: file for path, file in made.items() if file != tree.get(path)}):
        raise BadInput(f"{patch.diffs[0].where}: this patch changes nothing.")
    require_valid_lines(patch, tree, changes)
    return changes


def from_patches(
    patches: Sequence[Patch], folder: str | None = None, merge: Callable[[Patch, Draft], Changes | None] | None = None
) -> Source:
    """The patches of one file. `folder` is where their paths start, if the user has said so.

    `merge` is offered each patch first, and gives None for one that is to be applied as it is.
    """
    for patch in patches:
        if patch.doubts:
            raise BadInput(patch.doubts[0])
        if is_log(patch.remarks):
            raise BadInput(f"{patch.path} is a log of several commits. Use `git format-patch`, or import REPO@A..B.")

    def source(draft: Draft) -> Iterator[Incoming]:
        for number, written in enumerate(patches, 1):
            patch = place(written, draft.tree, folder)
            changes = (merge(patch, draft) if merge else None) or applied(patch, draft.tree)
            draft.warnings += patch.warnings
            message, file = with_true_author(patch.message), patch.path
            if file.is_file():
                message = replace(message, subject=message.subject or file.stem)
                stem = f"{file.stem}-{number}" if len(patches) > 1 else file.stem
                yield Incoming(message, changes, file.name, stem, patch.remarks, file)
            else:  # A pipe has no name worth keeping.
                message = replace(message, subject=message.subject or f"Change {patch.diffs[0].path}")
                yield Incoming(message, changes, file.name, message.subject.lower(), patch.remarks)

    return source


def _name(draft: Draft, incoming: Incoming) -> str:
    folder, file = draft.pin.folder, incoming.file
    taken = {path.name for path in folder.iterdir()}
    # A file that already lies in the folder, unlisted, may keep its name.
    if file and file.resolve().parent == folder.resolve() and file.name not in read_files(folder):
        taken.discard(file.name)
    return free_name(incoming.stem, taken | draft.added.keys())


def _message(incoming: Incoming, status: str | None) -> Message:
    origin, remarks = f"Imported from {incoming.source}.", incoming.remarks
    if not incoming.is_backport:
        proof = "none (imported without one)"
    elif status:  # The trailer will not say where it came from, so the text does.
        proof, remarks = "none (imported without one)", origin
    else:
        proof, status = "none (a backport)", f"Backport {incoming.source}"
    return completed(incoming.message, remarks=remarks, reason=origin, status=status, proof=proof)


def _add(draft: Draft, incoming: Incoming, status: str | None) -> None:
    path, message = draft.pin.folder / _name(draft, incoming), _message(incoming, status)
    if (earlier := incoming.message.upstream_status) and earlier != message.upstream_status:
        draft.warnings.append(f"{path.name}: its status was `{earlier}`, and is now `{message.upstream_status}`.")
    commit = as_commit(Step(Patch(path, message, ()), incoming.changes))
    parent, draft.head = draft.head, write_commits(draft.repository, _SERIES_REF, [commit], draft.head)
    (entry,) = entries(draft.repository, parent, draft.head)
    draft.added[path.name] = patch_file(draft.repository, entry, path, draft.tree, incoming.changes)
    if incoming.is_backport:  # Only now is there a diff of it to check.
        require_valid_lines(parse_patches(draft.added[path.name], Path(path.name))[0], draft.tree, incoming.changes)
    draft.tree.update(incoming.changes)


def scratch_repository(path: Path, *objects: Path) -> Repository:
    """A bare repository that reads other repositories' `objects` folders, and never writes to them."""
    scratch = Repository.create(path, bare=True)
    (scratch.git_dir / "objects/info/alternates").write_bytes(b"".join(bytes(each) + b"\n" for each in objects))
    return scratch


def import_changes(
    project: Project, pin: Pin, sources: Sequence[Source], index: Index, status: str | None = None
) -> tuple[list[str], list[str]]:
    """Append the changes to the series, all or none. Returns the new patches' names, and any warnings."""
    project.require_writable()
    if status is not None and not (STATUS.fullmatch(status := status.strip()) and status.isprintable()):
        raise BadInput(f"--status takes {STATUS_FORMS}; found {status!r}.")
    with project.exclusively(), tempfile.TemporaryDirectory() as folder:  # git writes the diffs, so it needs commits.
        series = replay(pin, index)
        scratch = scratch_repository(Path(folder), series.upstream.path / "objects")
        base = series.upstream.text("rev-parse", UPSTREAM_REF)
        draft = Draft(
            pin, scratch, write_commits(scratch, _SERIES_REF, map(as_commit, series.steps), base), series.tree
        )
        for source in sources:
            for incoming in source(draft):
                _add(draft, incoming, status)
        write_series(pin.folder, read_files(pin.folder) | draft.added)
    return list(draft.added), draft.warnings
