"""Finding the files whose change a resolution has lost.

A file in conflict need not have markers. It then looks finished, and `git add --all` settles it as upstream has it.
"""

from vllm_patchset.checkout.history import Entry, changes_between
from vllm_patchset.merge.pick import Picked
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import File, Tree


def _edits(old: File | None, new: File | None) -> set[tuple[bool, bytes]]:
    """The lines that come or go, apart from those that are only brackets."""
    before, after = ({line.strip() for line in file.data.splitlines()} if file else set() for file in (old, new))
    return {(line in after, line) for line in before ^ after if line.strip(b"()[]{},:")}


def left_out(
    repository: Repository, head: str, tree: str, patch: Entry, picked: Picked, *, force: bool, command: str = "rebase"
) -> list[str]:
    """A line for each file that the patch changes and `tree`, its resolution on `head`, does not.

    Without `force` such a file is an error, unless the person has chosen upstream's side between its markers, or has
    made the change in a file that the patch did not touch, as when a function has moved.
    """
    before, made = Tree(repository, head), changes_between(repository, head, tree)
    wanted = {path: _edits(before.get(path), file) for path, file in picked.changes.items()}
    wanted |= {path: _edits(each.stages[0], each.stages[2]) for path, each in picked.unmerged.items()}
    elsewhere = {path: _edits(before.get(path), file) for path, file in made.items() if path not in wanted}
    lines, lost = [], []
    for path in sorted(wanted.keys() - made.keys()):
        if ports := [other for other, edits in elsewhere.items() if edits & wanted[path]]:
            lines.append(f"{path}: its change is now in {', '.join(ports)}")
            continue
        lines.append(f"{path}: its change was left out")
        if not (path in picked.unmerged and picked.unmerged[path].has_markers):
            lost.append(path)
    if lost and not force:
        listed = "".join(f"  {path}\n" for path in lost)
        raise BadInput(
            f"{patch.names[-1]} changes these files, and the resolution in {repository.path} does not:\n{listed}"
            f"`git show {patch.id[:9]}` shows the change. Make it and `git add` it, or leave it out with "
            f"`vllm-patchset {command} --continue --force`."
        )
    return lines
