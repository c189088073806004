"""Taking back what a person did during a conflict: what is staged, and each commit with its own message."""

from dataclasses import replace

from vllm_patchset.checkout.export import patch_file
from vllm_patchset.checkout.history import Entry, changes_between, changes_of, entries
from vllm_patchset.checkout.unsaved import BRANCH, unfinished_work
from vllm_patchset.merge.pick import has_markers
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.python_source import syntax_error
from vllm_patchset.system.tree import Changes, Tree
from vllm_patchset.upstream.source import UPSTREAM_REF

_TRAILERS = ("Upstream-Status", "Proof")


def _commits_made(repository: Repository, head: str) -> list[Entry]:
    if repository.attempt("merge-base", "--is-ancestor", head, "HEAD").returncode:
        work = unfinished_work(repository) or "a HEAD that has left the rebased patches"
        raise BadInput(f"{repository.path} has {work}. Return to commit {head[:9]}, or use --abort.")
    if repository.attempt("rev-list", f"HEAD..{BRANCH}").stdout:
        raise BadInput(
            f"The branch `{BRANCH}` in {repository.path} has commits that HEAD lacks. Go back with "
            f"`git switch {BRANCH}`, or drop them with `git switch -C {BRANCH}`."
        )
    return entries(repository, head)


def _require_exportable(repository: Repository, made: list[Entry]) -> None:
    """Once the rebase has gone on, it is too late to mend a commit."""
    for entry in made:
        if not (changes := changes_of(repository, entry.id)):
            raise BadInput(f"Commit {entry.id[:9]} ({entry.message.subject}) changes nothing. Drop it.")
        patch_file(repository, entry, repository.path / "commit.patch", Tree(repository, f"{entry.id}^"), changes)


def _staged_tree(repository: Repository, head: str, way_out: str) -> str:
    if unmerged := repository.text("diff", "--name-only", "--diff-filter=U"):
        raise BadInput(
            f"These files in {repository.path} are still in conflict. Resolve and `git add` them:\n{unmerged}"
        )
    if loose := repository.text("ls-files", "--modified", "--others", "--exclude-standard"):
        raise BadInput(f"These files in {repository.path} have changes that are not staged. `git add` them:\n{loose}")
    changes = changes_between(repository, head, tree := repository.text("write-tree"))
    for path, file in changes.items():
        if has_markers(file):
            raise BadInput(f"{repository.path / path} still has conflict markers.")
        if file and path.endswith(".py") and (problem := syntax_error(file.data)):
            raise BadInput(f"{repository.path / path} does not parse: {problem}")
    if not changes:
        raise BadInput(f"The resolution changes nothing. To drop the patch, use `vllm-patchset {way_out}`.")
    return tree


def _patchs_commit(made: list[Entry], patch: Entry) -> Entry | None:
    """`git commit -m` loses the line that names the patch. If it ends the cherry-pick, it keeps the author's date."""
    named = (entry for entry in made if patch.names[-1] in entry.names)
    dated = (entry for entry in made if entry.message.date == patch.message.date)
    return next(named, None) or next(dated, None)


def _completed(new: Message, old: Message) -> Message:
    """A message that was written from nothing says how the conflict was resolved. The patch's reason and proof stay."""
    if any(map(new.trailers, _TRAILERS)):
        lacking = [f"{key}: {value}" for key in _TRAILERS if not new.trailers(key) for value in old.trailers(key)]
        return replace(new, body="\n".join((new.body, *lacking)))
    parts = (new.body, old.subject if old.subject != new.subject else "", old.body)
    return replace(new, body="\n\n".join(filter(None, parts)))


def resolved(
    repository: Repository, head: str, patch: Entry, way_out: str = "rebase --skip"
) -> list[tuple[Entry, Changes]]:
    """The patches that take the place of `patch` on top of `head`. Each further commit is a patch of its own."""
    made = _commits_made(repository, head)
    tree = _staged_tree(repository, head, way_out)
    _require_exportable(repository, made)
    steps: list[tuple[Entry, Changes]] = [(entry, changes_of(repository, entry.id)) for entry in made]
    staged = changes_between(repository, "HEAD", tree)
    if not (own := _patchs_commit(made, patch)) and staged:
        return [*steps, (patch, staged)]
    own = own or made[-1]
    if staged:
        if own != made[-1]:
            raise BadInput(f"{repository.path} has staged changes on top of your commits. Commit them too.")
        if not (amended := changes_between(repository, "HEAD^", tree)):
            raise BadInput(f"The staged changes in {repository.path} undo its last commit. Drop that commit.")
        steps[-1] = own, amended
    if patch.names[-1] not in own.names:
        named = replace(own, message=_completed(own.message, patch.message), names=own.names or patch.names)
        steps = [(named if entry == own else entry, changes) for entry, changes in steps]
    return steps


def head_at_the_end(repository: Repository) -> str:
    """Once every patch is carried, only the pin is left to write. The commits count as a person has left them."""
    if work := unfinished_work(repository):
        raise BadInput(f"{repository.path} has {work}. Commit, finish or undo that, then use --continue.")
    _commits_made(repository, UPSTREAM_REF)
    return repository.text("rev-parse", "HEAD")


def skipped(repository: Repository, head: str, patch: Entry) -> list[tuple[Entry, Changes]]:
    """The commits that stay when `patch` is dropped: as with git, all that were made, but for the patch itself."""
    made = _commits_made(repository, head)
    if own := next((entry for entry in made if patch.names[-1] in entry.names), None):
        if made == [own]:
            return []
        raise BadInput(
            f"Commit {own.id[:9]} in {repository.path} is the patch that --skip would drop, and there are other "
            "commits with it. Drop it with `git rebase -i`, or keep them all with --continue."
        )
    _require_exportable(repository, made)
    return [(entry, changes_of(repository, entry.id)) for entry in made]
