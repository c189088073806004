"""The rule that a released series changes only with a new revision and a CHANGELOG entry."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from vllm_patchset.series.folder import read_series
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.pin import Pin, load_pin

CHANGELOG = "CHANGELOG.md"


def _last_release(repository: Repository, base: str | None) -> tuple[str, str, bool] | None:
    """The commit to compare with, its name, and whether it is known to be a release.

    `base` and the latest v* tag are. The remote's main branch and HEAD, which come next, only may be.
    """
    if base is not None:
        if base.startswith("-") or not (commit := repository.resolve(f"{base}^{{commit}}")):
            raise BadInput(f"--base {base} names no commit in {repository.path}.")
        return commit, base, True
    tag = repository.attempt("describe", "--tags", "--abbrev=0", "--match=v[0-9]*").stdout.decode().strip()
    for name in filter(None, (tag, "origin/HEAD", "origin/main", "HEAD")):
        if commit := repository.attempt("merge-base", name, "HEAD").stdout.decode().strip():
            return commit, name, name == tag
    return None


def _substance(pin: Pin) -> object:
    """What the pin and its patches do. Messages, names, context and line numbers are left out."""
    edits = [edit for patch in read_series(pin.folder) for edit in patch.edits]
    return pin.source_id, set(pin.wheels), edits


def check_revision(project: Project, pin: Pin, base: str | None) -> Iterator[str]:
    """Compare with the last release in the project's git history. Without a history there is nothing to check."""
    repository = Repository.around(project.root)
    if repository is None or not (release := _last_release(repository, base)):
        return
    commit, name, is_release = release
    tree = Tree(repository, commit)
    folder = pin.folder.relative_to(repository.path).as_posix()
    changelog = project.root / CHANGELOG
    old_log = tree.get(changelog.relative_to(repository.path).as_posix())
    mentions = re.compile(rf"(?<![\d.]){re.escape(pin.version)}(?!\.?\w)".encode()).search
    if not is_release and not (old_log and mentions(old_log.data)):
        return  # Committing a pin does not release it. Its first CHANGELOG entry does, or a tag.
    with tempfile.TemporaryDirectory() as scratch:
        old_folder = Path(scratch, pin.version)
        old_folder.mkdir()
        for path in tree.paths():
            if path.rpartition("/")[0] == folder and (file := tree.get(path)):
                (old_folder / Path(path).name).write_bytes(file.data)
        try:
            old = load_pin(old_folder, is_history=True)
            if _substance(old) == _substance(pin) and old.revision == pin.revision:
                return
        except BadInput:  # The pin is new, or was never in a state to be released.
            return
    if pin.revision <= old.revision:
        yield f"{pin.folder / 'pin.toml'}: the series has changed since {name}; raise `revision` to {old.revision + 1}."
    old_lines = set(old_log.data.splitlines() if old_log else ())
    new_lines = set(changelog.read_bytes().splitlines() if changelog.exists() else ()) - old_lines
    if not any(map(mentions, new_lines)):
        yield f"{changelog}: the series has changed since {name}; add an entry that names vLLM {pin.version}."
