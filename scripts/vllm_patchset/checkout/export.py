"""Writing a checkout's commits back as a series, without churn."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from vllm_patchset.checkout.history import Entry, changes_of, entries, patch_text
from vllm_patchset.checkout.make import NAME_TRAILER, checkout_path, mark_saved, series_moved
from vllm_patchset.checkout.unsaved import BRANCH, unfinished_work
from vllm_patchset.series.folder import (
    PIN_FILES,
    free_name,
    read_files,
    read_member,
    read_names,
    require_listable,
    write_series,
)
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.series.patchfile.reader import Patch, parse_patches
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput, PatchsetError
from vllm_patchset.system.git import Repository
from vllm_patchset.system.storage import sweep
from vllm_patchset.system.tree import Changes, Commit, Tree
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.source import UPSTREAM_REF


def gives(patch: Patch, tree: Tree, changes: Changes) -> bool:
    try:
        made = apply_patch(patch, tree.copy())
    except PatchsetError:
        return False
    return {path: file for path, file in made.items() if file != tree.get(path)} == changes


def _says(patch: Patch, message: Message) -> bool:
    own = patch.message
    return message == Message(patch.subject, own.body, own.author or Commit.author, own.date or Commit.date)


def _names(commits: list[Entry], known: Mapping[str, Patch], taken: set[str]) -> list[str]:
    """A file name for each commit: its trailer's, else that of the patch it resembles, else a new one."""
    names: dict[str, str] = {}
    for entry in commits:
        if name := next((name for name in entry.names if name not in names.values()), None):
            is_free = name in known or name not in taken
            names[entry.id] = name if is_free else free_name(name, taken | set(names.values()))
    for entry in commits:
        if entry.id not in names:
            # `git commit --amend -m` loses the trailer, and keeps the author's date.
            spare = {name: patch for name, patch in known.items() if name not in names.values()}
            alike = [name for name, patch in spare.items() if patch.subject == entry.message.subject]
            dated = [name for name, patch in spare.items() if patch.message.date == entry.message.date]
            fresh = free_name(entry.message.subject.lower(), taken | set(names.values()))
            names[entry.id] = (*alike, *(dated if len(dated) == 1 else ()), fresh)[0]
    return [names[entry.id] for entry in commits]


def patch_file(repository: Repository, entry: Entry, path: Path, tree: Tree, changes: Changes) -> bytes:
    """The commit as a patch file, which has been read back and gives `changes` on `tree`."""
    text = patch_text(repository, entry.id, entry.message)
    with suppress(BadInput):
        patch, *more = parse_patches(text, path)
        if not more and patch.message.body == entry.message.body and gives(patch, tree, changes):
            return text
    raise BadInput(
        f"Commit {entry.id[:9]} ({entry.message.subject}) would not read back from a patch file. "
        "Indent any line of its message that starts like a diff or is just `---`."
    )


def series_of(repository: Repository, folder: Path, base: str = UPSTREAM_REF) -> dict[str, bytes]:
    """The patch files for the commits above `base`.

    A file in `folder` is kept as it is whenever it still gives its commit's exact tree and message.
    """
    old = read_files(folder)
    known = {}
    for name in old:
        with suppress(BadInput):  # A damaged file is written anew.
            known[name] = read_member(folder / name)
    commits = entries(repository, base)
    taken = {*PIN_FILES, *(path.name for path in folder.iterdir())} - (old.keys() - known.keys())
    tree, files = Tree(repository, base), {}
    for entry, name in zip(commits, _names(commits, known, taken), strict=True):
        if not (changes := changes_of(repository, entry.id)):
            raise BadInput(f"Commit {entry.id[:9]} ({entry.message.subject}) changes nothing. Drop it.")
        intact = name in known and _says(known[name], entry.message) and gives(known[name], tree, changes)
        if not entry.names and (line := re.search(rf"(?m)^{NAME_TRAILER}: .*", entry.message.body)):
            raise BadInput(
                f"Commit {entry.id[:9]} has `{line[0]}`, but a patch's name has no space or slash. Change that line."
            )
        files[name] = old[name] if intact else patch_file(repository, entry, folder / name, tree, changes)
        tree.update(changes)
    return files


def _require_on_upstream(repository: Repository) -> None:
    if repository.resolve(f"{UPSTREAM_REF}^"):
        raise BadInput(
            f"The `upstream` tag in {repository.path} has been moved, and the commits below it would be left out. "
            "Put it back with `git tag -f upstream $(git rev-list --max-parents=0 HEAD)`."
        )


def _require_not_looking_back(repository: Repository, dropped: Collection[str]) -> None:
    """People detach HEAD to look at an earlier state, so only on a branch does a shorter series count as meant."""
    if repository.attempt("symbolic-ref", "--quiet", "HEAD").returncode == 0:
        return
    ahead, behind = (repository.attempt("rev-list", span).stdout for span in (f"{BRANCH}..", f"..{BRANCH}"))
    if dropped or (behind and not ahead):
        raise BadInput(
            f"HEAD in {repository.path} is detached, and exporting it would leave out "
            f"{', '.join(dropped) or f'the last commits of `{BRANCH}`'}. Go back with `git switch {BRANCH}`, or make "
            f"this the series with `git switch -C {BRANCH}`; then export."
        )


def export(project: Project, pin: Pin, *, check: bool = False, force: bool = False) -> list[str]:
    """Write the series and return the names of the files that changed; with `check`, only return them."""
    project.require_writable()
    repository = Repository(checkout_path(project, pin))
    if not repository.git_dir.is_dir():
        raise BadInput(f"There is no checkout at {repository.path}. Make it with `vllm-patchset apply`.")
    with project.exclusively():
        if work := unfinished_work(repository):
            raise BadInput(f"{repository.path} has {work}. Commit, finish or undo that, then export.")
        _require_on_upstream(repository)
        old, new = read_files(pin.folder), series_of(repository, pin.folder)
        require_listable(pin.folder, new)
        dropped = [name for name in old if name not in new]
        _require_not_looking_back(repository, dropped)
        changed = [name for name in new if old.get(name) != new[name]] + [f"{name} (removed)" for name in dropped]
        changed += ["series"] * (read_names(pin.folder) != list(new))
        if check:
            return changed
        if changed and not force and series_moved(repository, pin):
            raise BadInput(
                f"{pin.folder} has changed since the checkout was made, and exporting would undo that. Put your "
                "commits on a branch, run `apply --force` and cherry-pick them; or overwrite with `export --force`."
            )
        with repository.updating():
            write_series(pin.folder, new)
            mark_saved(repository, pin.folder)
        sweep(project.patches)
    return changed
