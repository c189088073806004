"""Reach: what the series changes and no check has run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vllm_patchset.checks.branches import lines_of, unreached_branches
from vllm_patchset.checks.culprits import Culprits, named_in
from vllm_patchset.checks.edits import edit_of
from vllm_patchset.checks.footprint import ChangedFunction, Footprint
from vllm_patchset.checks.loading import Loading
from vllm_patchset.checks.source_index import SourceIndex, module_of
from vllm_patchset.runner.trace import FileTrace
from vllm_patchset.series.reasons import Reason, Reasons, reason_for
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import CheckFailed


@dataclass(frozen=True)
class Unreached:
    file: str
    line: int
    function: str
    what: str
    """A branch, as in "if x: true"; "class vllm.module.Name"; or "any call"."""
    reason: str | None
    code: str
    """What ties a reason to the function's change as it is now."""


@dataclass(frozen=True)
class Reach:
    functions: int
    unreached: tuple[Unreached, ...]
    other_files: tuple[str, ...]

    @property
    def unexplained(self) -> list[Unreached]:
        return [each for each in self.unreached if each.reason is None]


def _heirs(function: ChangedFunction, loading: Loading, index: SourceIndex) -> set[str]:
    """The other classes that run it. For a module that does not import here, its source has to tell."""
    owner = function.name.rpartition(".")[0]
    named = index.heirs([owner.rpartition(".")[2]]) if owner else ()
    unloaded = {f"{module_of(path)}.{name}" for path, name in named if module_of(path) in loading.not_importable}
    loaded = loading.runners.get((function.file, function.first_line), set())
    return (loaded | unloaded) - {f"{module_of(function.file)}.{owner}"}


def _unreached(function: ChangedFunction, trace: FileTrace, heirs: set[str]) -> Iterator[tuple[int, str]]:
    yield from unreached_branches(function.node, trace)
    parameters = (*function.node.args.posonlyargs, *function.node.args.args)
    if parameters and parameters[0].arg in ("self", "cls"):  # A static method is the same on every class.
        idle = heirs - trace.classes[function.first_line]
        yield from ((function.node.lineno, f"class {name}") for name in sorted(idle))


def _old_reasons(stale: Mapping[Reason, ChangedFunction], series: Replay, index: SourceIndex) -> CheckFailed:
    culprits = Culprits(series, index)
    listed = "".join(
        f'  {reason.place}: code = "{edit_of(each, series).code}" for {each.name}'
        f"{named_in(culprits.of_function(each.file, each.name))}\n"
        for reason, each in stale.items()
    )
    return CheckFailed(
        f"These reasons may have been written for other code than the series now has:\n{listed}"
        "Read each again. If it still holds, give it that line. If not, write a test or another reason."
    )


def require_current_reasons(series: Replay, touched: Footprint, index: SourceIndex, reasons: Reasons) -> None:
    """Raise for each reason whose `code` is not that of its function. This needs no run."""
    functions = {(each.file, each.name): each for each in touched.functions}
    tied = {reason: functions[key[:2]] for key, reason in reasons.items() if reason.code and key[:2] in functions}
    if stale := {
        reason: each for reason, each in tied.items() if not edit_of(each, series).is_within(reason.code or "")
    }:
        raise _old_reasons(stale, series, index)


def reach(
    series: Replay,
    touched: Footprint,
    traces: Mapping[str, FileTrace],
    loading: Loading,
    index: SourceIndex,
    reasons: Reasons,
) -> Reach:
    """A reason without `code` does not say which change it is about, so it never excuses the series' own lines.

    Where several patches change the function, it may be about one of them alone, and the run stops.
    """
    unreached, stale, culprits = [], {}, Culprits(series, index)
    for each in touched.functions:
        if not (found := list(_unreached(each, traces[each.file], _heirs(each, loading, index)))):
            continue
        edit = edit_of(each, series)
        for line, what in found:
            reason = reason_for(reasons, each.file, each.name, what)
            if reason and not reason.code:
                is_new = bool(edit.lines & lines_of(each.node, line, what))
                if (is_new or what.startswith("class ")) and len(culprits.of_function(each.file, each.name)) > 1:
                    stale[reason] = each
                reason = None if is_new else reason
            unreached.append(Unreached(each.file, line, each.name, what, reason.text if reason else None, edit.code))
    if stale:
        raise _old_reasons(stale, series, index)
    return Reach(len(touched.functions), tuple(unreached), touched.other_files)
