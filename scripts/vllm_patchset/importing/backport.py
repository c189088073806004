"""Merging another repository's commits onto a series. It is a rebase with the pin in the new upstream's place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from vllm_patchset.checkout.history import changes_between, changes_of
from vllm_patchset.importing.commits import Change, Origin
from vllm_patchset.importing.completing import from_commit
from vllm_patchset.importing.draft import Draft
from vllm_patchset.importing.offer import Merge, Offer, edited_lines
from vllm_patchset.importing.placing import PACKAGE
from vllm_patchset.merge.pick import Picker
from vllm_patchset.series.patchfile.message import TRAILER, Message, read_author
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.git import Repository
from vllm_patchset.system.redaction import redact
from vllm_patchset.system.tree import Commit, Tree, commit_tree, is_safe_path, write_commits
from vllm_patchset.upstream.remote import GitTarget, parse_git_target

_CHANGE_REF = "refs/patchset/backport"


def _own_message(repository: Repository, commit: str) -> Message:
    shown = repository.run("log", "-1", "--date=raw", "--format=%an <%ae>%n%ad%n%B", commit, "--")
    author, date, text = shown.decode(errors="replace").split("\n", 2)
    return from_commit(text, read_author(author), date or None)


def _message(repository: Repository, change: Change) -> Message:
    """For several commits, the first one's author and subject, then every message, and the trailers at the end."""
    first, *others = messages = [_own_message(repository, commit) for commit in change.commits]
    if not others:
        return first
    paragraphs = [first.reason, *(text for each in others for text in (f"* {each.subject}", each.reason))]
    trailers = [match[0] for each in messages for match in TRAILER.finditer(each.body)]
    trailers += [f"Co-authored-by: {each.author}" for each in others if each.author not in (None, first.author)]
    return replace(first, body="\n\n".join(filter(None, (*paragraphs, "\n".join(dict.fromkeys(trailers))))))


def _base(repository: Repository, change: Change, folder: str) -> str:
    """A commit with the files that the change starts from, below `folder`."""
    tree = repository.text("rev-parse", f"{change.base}^{{tree}}")
    for name in reversed(folder.split("/")[:-1]):
        tree = repository.run("mktree", "-z", stdin=f"040000 tree {tree}\t{name}\0".encode()).decode().strip()
    return commit_tree(repository, tree, "Base\n")


@contextmanager
def _explained(hint: str) -> Iterator[None]:
    try:
        yield
    except MachineError:
        if hint:
            raise BadInput(hint) from None
        raise


def _as_commit(repository: Repository, change: Change, folder: str | None, title: str) -> str:
    if folder is None and not repository.resolve(f"{change.tip}:{PACKAGE}"):
        raise BadInput(
            f"{title} has no folder {PACKAGE}. Name the folder of vLLM's source that the repository stands for: "
            "`--directory vllm`, say, or `--directory .` for the top."
        )
    changes = changes_between(repository, change.base, change.tip)
    if unsafe := [path for path in changes if not is_safe_path(path)]:
        raise BadInput(f"{title}: the path {unsafe[0]!r} is outside the tree or inside .git.")
    moved = {(folder or "") + path: file for path, file in changes.items()}
    return write_commits(repository, _CHANGE_REF, [Commit(b"", moved)], _base(repository, change, folder or ""))


def target_named(text: str) -> GitTarget:
    """What `text`, a REPO@COMMIT, names."""
    try:
        target = parse_git_target(text, None)
    except BadInput:
        raise BadInput(f"{redact(text)}: No such file, and not REPO@COMMIT with a folder or a git URL.") from None
    if not text.endswith((f"@{target.ref}", f"#{target.ref}")):
        raise BadInput(
            f"{redact(text)} names no commit. Add @COMMIT or @pull/123/head to a repository's URL; download a patch "
            "first, or pipe it into `import -`."
        )

    return target


def commit_offers(argument: int, target: GitTarget, origin: Origin, folder: str | None) -> Iterator[Offer]:
    """`folder` is what the repository's top stands for."""
    hint = origin.hint()
    for change in origin.changes():
        message = _message(origin.repository, change)
        message = replace(message, subject=message.subject or f"Backport {change.tip[:9]}")
        title = f"Commit {change.tip[:9]} ({message.subject})" if len(change.commits) == 1 else str(target)
        stem = re.sub(r"^(\[[^\]]*\]\s*)+(?=\S)", "", message.subject).lower()  # Without tags such as [Bugfix].
        with _explained(hint):
            commit = _as_commit(origin.repository, change, folder, title)
        yield Offer(argument, title, message, origin.address(change), stem, commit=commit, hint=hint)


def merge_commit(offer: Offer, draft: Draft) -> Merge:
    repository, head = draft.repository, draft.job.head
    base = repository.text("rev-parse", f"{offer.commit}^")
    with _explained(offer.hint):
        changes = {
            path: file for path, file in changes_of(repository, offer.commit).items() if not draft.excludes(path)
        }
        commit = write_commits(repository, _CHANGE_REF, [Commit(b"", changes)], base)
        picked, before = Picker(repository, base, head).pick(commit, head), Tree(repository, base)
        edits = {
            picked.paths[path]: edited_lines(
                *(side.data.splitlines() if side else () for side in (before.get(path), file))
            )
            for path, file in changes.items()
        }
    already = f"{offer.title} is already applied: vLLM {draft.pin.version} or its series has all that it changes."
    return Merge(picked, edits, commit, base, already if changes else "")
