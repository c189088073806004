"""A rebase from start to finish. The old pin is only ever read."""

import filecmp
import hashlib
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from vllm_patchset.checkout.export import series_of
from vllm_patchset.checkout.history import Entry, entries
from vllm_patchset.checkout.make import NAME_TRAILER, mark_saved, new_repository, set_head
from vllm_patchset.checkout.unsaved import SAVED_REF, hand_over, mark_disposable, require_saved
from vllm_patchset.index.client import Index
from vllm_patchset.merge.pick import Picked, Picker
from vllm_patchset.rebase import conflict, resolution
from vllm_patchset.rebase.causes import name_missing, name_obstacles
from vllm_patchset.rebase.keeping import give_up, keep_edits, working_tree
from vllm_patchset.rebase.left_out import left_out
from vllm_patchset.rebase.old_pin import OLD_SERIES, OLD_UPSTREAM, follow_series, require_exported, write_old_series
from vllm_patchset.rebase.requiring import required_by, without_requirements
from vllm_patchset.rebase.state import Outcome, State, load, save, state_path
from vllm_patchset.rebase.target import as_options, with_settings_of
from vllm_patchset.series.budgets import count_without
from vllm_patchset.series.choice import Choice
from vllm_patchset.series.folder import read_series, unlisted, write_series
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Replay, replay
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.progress import note, step
from vllm_patchset.system.storage import discard, staged, temporary_folder
from vllm_patchset.system.tree import Changes, Commit, Tree, write_commits
from vllm_patchset.upstream.pin import Pin, load_pin, render_pin
from vllm_patchset.upstream.remote import GitTarget
from vllm_patchset.upstream.source import UPSTREAM_REF, upstream_repository

_CARRIED = "refs/patchset/carried"


def _prepare(path: Path, series: Replay, target: Pin | GitTarget, index: Index) -> str:
    """A repository with the old pin's commits and the new upstream, whose commit is returned."""
    repository = new_repository(path)
    repository.fetch(series.upstream, UPSTREAM_REF, OLD_UPSTREAM)
    write_old_series(repository, series.steps)
    if isinstance(target, GitTarget):
        target.fetch_into(repository, UPSTREAM_REF)
    else:
        repository.fetch(upstream_repository(target, index), UPSTREAM_REF, UPSTREAM_REF)
    set_head(repository, head := repository.text("rev-parse", UPSTREAM_REF))
    repository.run("update-ref", SAVED_REF, head)
    mark_disposable(repository)
    return head


def _picker(repository: Repository) -> Picker:
    return Picker(repository, OLD_UPSTREAM, repository.text("rev-parse", UPSTREAM_REF))


def _outcome(name: str, picked: Picked) -> Outcome:
    if picked.conflicts:
        return Outcome(name, "conflict", "\n".join((*picked.conflicts, *picked.notes)))
    if not picked.changes:
        return Outcome(name, "upstreamed", "upstream already has this change")
    notes = ["merged after formatting all three sides alike"] * picked.reformatted + picked.notes
    return Outcome(name, "reformatted" if picked.reformatted else "clean", "\n".join(notes))


def _picked(picker: Picker, state: State, entry: Entry, earlier: Sequence[Entry]) -> Picked:
    """What `entry` comes to, with each conflict put down to upstream or to the patch that causes it."""
    picked, absent = picker.pick(entry.id, state.head), state.absent
    if picked.conflicts:
        name_missing(picker, entry, [each for each in earlier if each.names[-1] in absent], absent, picked)
        if state.has_own_work:
            name_obstacles(picker, entry.id, picker.new_upstream, state.head, picked)
    if picked.conflicts or picked.changes:  # What stock makes needless is no longer a prerequisite.
        lacking = [name for name in required_by(entry.message) if name in absent and name not in state.without]
        picked.conflicts[:0] = [f"it requires {name}, which {absent[name]}" for name in lacking]
    return picked


def _commit(repository: Repository, state: State, entry: Entry, changes: Changes) -> None:
    gone = {*state.absent, *(patch.name for patch in state.patches if patch.status == "upstreamed")}
    message = without_requirements(entry.message, gone)
    names = "\n".join(f"{NAME_TRAILER}: {name}" for name in entry.names)
    text = "\n\n".join(filter(None, (message.subject, message.body, names))) + "\n"
    commit = Commit(text.encode(), changes, message.author or Commit.author, message.date or Commit.date)
    state.head = write_commits(repository, _CARRIED, [commit], state.head)


def _write_pin(project: Project, state: State, repository: Repository, text: str) -> None:
    old, new = project.patches / state.source, project.patches / state.onto
    with temporary_folder(project.patches) as scratch:
        (folder := scratch / state.onto).mkdir()
        (folder / "pin.toml").write_text(text, encoding="utf-8")
        # The old pin's settings may have been edited while the rebase waited.
        pin = with_settings_of(load_pin(old), load_pin(folder), Tree(repository, UPSTREAM_REF).paths())
        (folder / "pin.toml").write_bytes(render_pin(pin))
        for name in ("series", "budgets.toml", "reach.toml"):  # Their comments and reasons carry over.
            if (old / name).exists():
                shutil.copyfile(old / name, folder / name)
        count_without(folder, [patch.name for patch in state.patches if patch.status == "upstreamed"])
        write_series(folder, series_of(repository, folder))
        # The very same pin is there if a run was killed just after it had written it.
        names = [path.name for path in folder.iterdir()]
        if new.exists() and filecmp.cmpfiles(folder, new, names, shallow=False)[0] != names:
            raise BadInput(f"{new} has appeared since the rebase began. Move it away, then use --continue.")
        mark_saved(repository, folder)
        hand_over(repository)
        if not new.exists():
            folder.rename(new)
    state.written = str(new)
    for path in unlisted(old):
        note(f"warning: {path} is not in `series`, so the new pin lacks it.")


def _advance(project: Project, state: State) -> State:
    """Carry the patches that are left, up to a conflict or the end."""
    repository = Repository(Path(state.checkout))
    picker, commits = _picker(repository), entries(repository, OLD_UPSTREAM, OLD_SERIES)
    with step(f"Rebasing onto {state.onto}", lambda: f"{len(state.patches)} of {len(commits)} patches"):
        for entry in commits[len(state.patches) :]:
            if not state.is_chosen(name := entry.names[-1]):
                state.patches.append(Outcome(name, "left-out", "it was not chosen"))
                continue
            picked = Picked() if name in state.without else _picked(picker, state, entry, commits[: len(state.patches)])
            state.patches.append(_outcome(name, picked))
            if picked.conflicts and not state.keep_going:
                set_head(repository, state.head)
                conflict.lay_out(repository, state.head, entry, picked)
                state.stopped, state.dropped, state.laid_out = True, picked.dropped, working_tree(repository)
                save(project, state)
                hand_over(repository)
                return state
            if picked.changes and not picked.conflicts:
                _commit(repository, state, entry, picked.changes)
        set_head(repository, state.head)
    if state.new_pin and not state.conflicts:
        if state_path(project).exists():  # If the pin cannot be written, the rebase waits for the person again.
            state.is_carried = True
            save(project, state)
        _write_pin(project, state, repository, state.new_pin)
    elif not state.has_own_work and not any(patch.settled == "resolved" for patch in state.patches):
        repository.run("update-ref", SAVED_REF, state.head)  # Nobody's work is in it, so it may be replaced.
    hand_over(repository)
    state_path(project).unlink(missing_ok=True)
    return state


def start(
    project: Project,
    pin: Pin,
    target: Pin | GitTarget,
    index: Index,
    *,
    keep_going: bool = False,
    dry_run: bool = False,
    force: bool = False,
    without: Collection[str] = (),
    choice: Choice = Choice(),
) -> State:
    """Carry a `choice` of `pin`'s series, `without` the patches that are known to be no longer needed.

    A release becomes a new pin unless a conflict remains.
    """
    new_pin = target if isinstance(target, Pin) and not dry_run else None
    onto = target.version if isinstance(target, Pin) else str(target)
    label = onto if isinstance(target, Pin) else "git-" + hashlib.sha256(onto.encode()).hexdigest()[:8]
    path = project.work / (label if new_pin else f"onto-{label}")
    with project.exclusively():
        if state_path(project).exists():
            raise BadInput("A rebase is in progress. Finish it with `rebase --continue`, `--skip` or `--abort`.")
        if new_pin:
            project.require_writable()
            if new_pin.folder.exists():
                raise BadInput(f"{new_pin.folder} exists already. Remove it, or only try the rebase with --dry-run.")
        chosen = [patch.name for patch in choice.of(read_series(pin.folder))]
        if not force:
            require_saved(path)
        unexported = require_exported(project, pin, is_harmless=force or not new_pin)
        series = replay(pin, index)
        with staged(path) as partial:
            head = _prepare(partial, series, target, index)
        text = render_pin(new_pin).decode() if new_pin else None
        state = State(pin.version, onto, str(path), head, text, keep_going, sorted(without), unexported=unexported)
        state.left_out = [each.patch.name for each in series.steps if each.patch.name not in chosen]
        state.chosen = chosen if choice.only else None
        state.options = as_options(target)
        with Repository(path).updating():
            return _advance(project, state)


def _settle(repository: Repository, state: State, *, skip: bool, force: bool) -> None:
    outcome, head = state.patches[-1], state.head
    patch = entries(repository, OLD_UPSTREAM, OLD_SERIES)[len(state.patches) - 1]
    steps = (resolution.skipped if skip else resolution.resolved)(repository, head, patch)
    for entry, changes in steps:
        _commit(repository, state, entry, changes)
    state.has_own_work |= bool(steps)
    others = [entry.message.subject for entry, _ in steps if entry.names != patch.names]
    kept = [f"your commit `{subject}` is a patch of its own" for subject in others]
    if skip:
        if branch := keep_edits(repository, state, outcome.name):
            kept.append(f"your edits are on the checkout's branch {branch}")
        outcome.settled, outcome.detail = "skipped", "\n".join(("left out with --skip", outcome.detail, *kept))
    else:
        lacking = left_out(repository, head, state.head, patch, _picker(repository).pick(patch.id, head), force=force)
        outcome.status, outcome.settled = "clean", "resolved"
        outcome.detail = "\n".join(("its conflict was resolved", *state.dropped, *lacking, *kept))


def resume(project: Project, *, skip: bool = False, keep_going: bool = False, force: bool = False) -> State:
    """Take the person's resolution, or with `skip` drop the patch, and go on with the series as it is now."""
    with project.exclusively():
        state = load(project)
        repository, pin = Repository(Path(state.checkout)), project.pin(state.source)
        if not repository.git_dir.is_dir():
            raise BadInput(f"The rebase's checkout {state.checkout} is gone. Use `rebase --abort` and start again.")
        is_harmless = force or not state.new_pin
        state.unexported = require_exported(project, pin, accepted=state.unexported, is_harmless=is_harmless)
        with repository.updating():
            follow_series(repository, pin, len(state.patches))
            if state.stopped:
                _settle(repository, state, skip=skip, force=force)
            elif state.is_carried:
                head = resolution.head_at_the_end(repository)
                state.has_own_work, state.head = state.has_own_work or head != state.head, head
            state.stopped, state.is_carried, state.keep_going = False, False, keep_going
            save(project, state)
            return _advance(project, state)


def abort(project: Project, *, force: bool = False) -> None:
    """End the rebase. Only with `force` does a person's work go with it."""
    with project.exclusively():
        state = load(project)
        if force:
            discard(Path(state.checkout))
        elif kept := give_up(state):
            note(kept)
        state_path(project).unlink()
