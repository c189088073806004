"""Upstream's tests follow the patch: of those near the series, none that passes on stock may fail patched."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from modelcheck.wire.names import is_under
from vllm_patchset.checks.culprits import Culprits, named_in
from vllm_patchset.checks.footprint import Footprint, definitions
from vllm_patchset.checks.interfaces import tree_of
from vllm_patchset.checks.nearby_tests import is_test_file, standings
from vllm_patchset.checks.source_index import SourceIndex
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.upstream_runs import TIMEOUT, FileResult, Standing, run_files
from vllm_patchset.system.errors import BadInput, TestsFailed

Files = Mapping[str, list[str] | None]
"""The tests to run in each file; None for all."""
Results = Mapping[str, FileResult]
_SHOWN_FAILURES = 3


@dataclass(frozen=True)
class UpstreamTests:
    passed: int
    skipped: int
    """Those that skip themselves on stock, as for want of a GPU."""
    failed_on_stock: int
    """Most of these need a download or a GPU."""
    files: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The files near the series for which the time did not suffice, nearest first."""
    cut_short: tuple[str, ...] = ()
    """Those that crashed or ran out of time on stock. The tests before that point count."""
    unsteady: tuple[str, ...] = ()
    """Tests that failed patched, and had another outcome on either build when they ran again."""
    removed: tuple[str, ...] = ()
    """Tests that pass on stock, and that the series takes out."""
    added_failing: tuple[str, ...] = ()
    """Tests that the series adds, and that fail for want of something on this machine, such as a GPU."""
    timed_out: tuple[str, ...] = ()
    """Tests that ran out of time on stock, so that nothing was compared. None of them failed patched."""


def _file(name: str) -> str:
    return name.partition("::")[0]


def _by_file(tests: Sequence[str]) -> dict[str, list[str] | None]:
    """Some tests of a file go by "FILE::", since the whole file may run too, within the time bound."""
    whole = {test for test in tests if "::" not in test}
    partial = {f"{_file(test)}::" for test in tests if _file(test) not in whole}
    return dict.fromkeys(sorted(whole)) | {name: [t for t in tests if t.startswith(name)] for name in sorted(partial)}


def _on_stock(runner: Runner, named: Files, nearby: Mapping[str, Standing], seconds: float) -> dict[str, FileResult]:
    """The results of all that is named, and of as many nearby files as fit into `seconds`, from the cache if it can."""
    files = {**dict.fromkeys(nearby), **named}
    known = {
        name: found for name, tests in files.items() if (found := runner.stock_results.get("upstream", name, tests))
    }
    bounded = [name for name in nearby if name not in named]

    def fitting() -> tuple[list[str], float]:
        """The start of `bounded` that is known and fits, and the time that is left."""
        left = seconds
        for number, name in enumerate(bounded):
            if name not in known or (left <= 0 and nearby[name] is Standing.NEARBY):
                return bounded[:number], left
            left -= known[name]["seconds"]
        return bounded, 0

    left = fitting()[1]
    due = dict.fromkeys(named, Standing.NAMED)
    due |= {name: nearby[name] for name in bounded if left > 0 or nearby[name] is not Standing.NEARBY}
    if unknown := {name: files[name] for name in due if name not in known}:
        fresh = run_files(runner, "Running upstream's tests on stock vLLM", STOCK, unknown, due, max(left, 0))
        for name, result in fresh.items():
            if not result["how"] and TIMEOUT not in result["outcomes"].values():  # Another night may be less busy.
                runner.stock_results.put(result, "upstream", name, files[name])
        known |= fresh
    return {name: known[name] for name in (*named, *fitting()[0])}


def _with_outcome(results: Mapping[str, FileResult], *outcomes: str) -> dict[str, str]:
    """The tests that had one of these, each with the name under which it ran."""
    return {
        test: name
        for name, result in results.items()
        for test, found in result["outcomes"].items()
        if found in outcomes
    }


def _grouped(tests: Mapping[str, str]) -> dict[str, list[str]]:
    return {name: [test for test in tests if tests[test] == name] for name in dict.fromkeys(tests.values())}


def _failure(
    runner: Runner, title: str, culprits: Mapping[str, list[str]], broken: Mapping[str, str], results: Results
) -> TestsFailed:
    lines = [title, *(f"  {test}" for test in broken)]
    causes: dict[str, None] = {}
    for test, name in broken.items():
        result = results[name]
        why = result["why"].get(test) or result["why"].get(_file(test)) or result["how"]
        causes[why or f"{test}: {result['outcomes'].get(test, 'it is no longer collected')}"] = None
    lines += [textwrap.indent(cause, "  | ") for cause in list(causes)[:_SHOWN_FAILURES]]
    lines += [f"{file}{named_in(patches)}" for file, patches in culprits.items()]
    return TestsFailed("\n".join([*lines, f"The whole log is {runner.logs / 'upstream-patched.log'}"]), broken)


def _is_there(name: str, index: SourceIndex) -> bool:
    return _file(name) in index.sources


def _was_removed(test: str, index: SourceIndex, patched: FileResult | None) -> bool:
    """Only where the series edits the test's file. Elsewhere a test that has gone is one that it broke."""
    file = _file(test)
    if index.sources.get(file) == index.stock.get(file):
        return False
    return patched is None or not (patched["how"] or {test, file} & patched["outcomes"].keys())


def _require_chance(runner: Runner, index: SourceIndex, suspects: Mapping[str, str], wanted: Mapping[str, str]) -> None:
    """Raise for the failures that repeat. Both builds now run the same tests before each, and neither is traced."""
    again = {name: tests for name, tests in _grouped(wanted).items() if name in suspects.values()}
    untraced = replace(runner, tracer_job=None)
    on_stock = run_files(untraced, "Running the failures again on stock vLLM", STOCK, again)
    patched = run_files(untraced, "Running the failures again on the patched vLLM", PATCHED, again)
    # Only a result excuses a failure: not a test that stock did not get to, or did not get through in time.
    excused = _with_outcome(on_stock, "failed", "skipped") | _with_outcome(patched, "passed")
    if broken := {test: name for test, name in suspects.items() if test not in excused}:
        title = "These upstream tests pass on stock vLLM and not patched:"
        if broken.keys() & _with_outcome(on_stock, TIMEOUT):
            title = "These upstream tests fail patched, and on stock vLLM they pass or run out of time:"
        culprits = Culprits(runner.series, index)
        near = {_file(test): culprits.near(_file(test), str(patched[name]["why"])) for test, name in broken.items()}
        raise _failure(runner, title, near, broken, patched)


def _new_functions(file: str, index: SourceIndex) -> list[str]:
    """As node ids."""
    old, new = ({name for name, _ in definitions(tree_of(each[file]))} for each in (index.stock, index.sources))
    return [f"{file}::{name.replace('.', '::')}" for name in sorted(new - old)]


def _is_added(test: str, index: SourceIndex, stock: FileResult | None) -> bool:
    """A file that stock did not get through shows only by its source which tests it has."""
    if stock is None:
        return True
    if stock["how"] or _file(test) in stock["outcomes"]:
        return any(is_under(test, function) for function in _new_functions(_file(test), index))
    return test not in stock["outcomes"]


def _added_failing(
    runner: Runner, index: SourceIndex, edited: Sequence[str], stock: Results, patched: Results
) -> tuple[str, ...]:
    """Raise for the tests that the series adds and that fail. Returns those that this machine cannot run."""
    # Stock's own tests show what else the machine lacks: they fail with the very same exception.
    usual = {error for result in stock.values() for error in result["errors"].values()}
    broken, excused = {}, []
    for name in edited:
        result = patched[name]
        failed = [*_with_outcome({name: result}, "failed", TIMEOUT)] or ([name] if result["how"] else [])
        for test in (test for test in failed if _is_added(test, index, stock.get(name))):
            if test in result["lacks"] or result["errors"].get(test) in usual:
                excused.append(test)
            else:
                broken[test] = name
    if broken:
        culprits = Culprits(runner.series, index)
        authors = {
            name: culprits.of_words([name], (test.partition("[")[0].rpartition("::")[2] for test in tests))
            or culprits.of_files([name])
            for name, tests in _grouped(broken).items()
        }
        title = "The series adds these tests, and they fail. A backport may need other commits before it."
        raise _failure(runner, title, authors, broken, patched)
    return tuple(excused)


def _require_collected(runner: Runner, named: Files, stock: Mapping[str, FileResult]) -> None:
    """A misspelt node id would check nothing."""
    for name, tests in named.items():
        found = [*stock[name]["outcomes"]]
        for test in () if stock[name]["how"] or _file(name) in found else tests or ():
            if not any(is_under(each, test) for each in found):
                raise BadInput(f"vLLM {runner.series.pin.version} has no test {test}.")


def run_upstream_tests(
    runner: Runner, touched: Footprint, index: SourceIndex, only: Sequence[str] = (), *, with_named: bool = True
) -> UpstreamTests | None:
    """`only` replaces the choice of tests; `with_named` adds the pin's. None if the source has no tests."""
    if not any(map(is_test_file, (*index.stock, *index.sources))):
        return None
    pin, edited = runner.series.pin, [path for path in index.sources if index.sources[path] != index.stock.get(path)]
    edited = [path for path in edited if is_test_file(path) and (not only or path in only)]
    named = _by_file(only or [*(pin.checks.upstream_tests if with_named else ()), *edited])
    if absent := [file for file in map(_file, named) if file not in index.stock and file not in index.sources]:
        if only:
            raise BadInput(f"Neither the project nor vLLM {pin.version} has a test file {absent[0]}.")
        raise BadInput(
            f"{pin.folder / 'pin.toml'}: vLLM {pin.version} has no {absent[0]}, which `upstream_tests` names."
        )
    named = {name: tests for name, tests in named.items() if _file(name) in index.stock}
    nearby = {} if only else {name: why for name, why in standings(touched, index).items() if name in index.stock}
    stock = _on_stock(runner, named, nearby, pin.checks.upstream_seconds)
    _require_collected(runner, named, stock)

    passing, timed_out = _with_outcome(stock, "passed"), _with_outcome(stock, TIMEOUT)
    wanted = {test: name for test, name in _with_outcome(stock, "passed", TIMEOUT).items() if _is_there(name, index)}
    files: dict[str, list[str] | None] = {**_grouped(wanted)}
    for name in edited:  # All of a file that stock did not get through might take hours.
        is_long = name in stock and stock[name]["how"]
        files[name] = [*(files.get(name) or ()), *_new_functions(name, index)] if is_long else None
    patched = run_files(runner, "Running them on the patched vLLM", PATCHED, files) if files else {}
    passed, failed = _with_outcome(patched, "passed"), _with_outcome(patched, "failed")
    lost = {test: name for test, name in passing.items() if test not in passed}
    removed = [test for test, name in lost.items() if _was_removed(test, index, patched.get(name))]
    suspects = {test: name for test, name in lost.items() if test not in removed}
    added_failing = _added_failing(runner, index, edited, stock, patched)
    if doubtful := suspects | {test: name for test, name in timed_out.items() if test in failed}:
        _require_chance(runner, index, doubtful, wanted)

    outcomes = {test: outcome for result in stock.values() for test, outcome in result["outcomes"].items()}
    counts = Counter(outcomes.values())
    return UpstreamTests(
        len(passing) - len(lost),
        counts["skipped"],
        counts["failed"],
        files=tuple(dict.fromkeys(_file(name) for name in stock)),
        left_out=tuple(name for name in nearby if name not in stock),
        cut_short=tuple(name for name, result in stock.items() if result["how"]),
        unsteady=tuple(suspects),
        removed=tuple(removed),
        added_failing=added_failing,
        timed_out=tuple(timed_out),
    )
