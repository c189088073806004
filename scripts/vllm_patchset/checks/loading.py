"""It loads: the changed modules and their importers import as delivered, and what the code refers to exists."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from modelcheck.wire.messages import Imported, ImportJob
from vllm_patchset.checks.calls import misfitting_calls
from vllm_patchset.checks.culprits import Culprits, named_in
from vllm_patchset.checks.data_files import broken_data_files
from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.checks.interfaces import unsettled_names
from vllm_patchset.checks.libraries import new_imports, undelivered
from vllm_patchset.checks.names import Missing, missing_names
from vllm_patchset.checks.operators import missing_operators
from vllm_patchset.checks.references import expects_absence, expects_misfit, references
from vllm_patchset.checks.source_index import SourceIndex, is_module, module_of
from vllm_patchset.checks.strings import dangling_strings
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.imports import import_on_builds
from vllm_patchset.system.errors import TestsFailed
from vllm_patchset.system.progress import step
from vllm_patchset.upstream.requirements import only_for_tests

_SET_FROM_OUTSIDE = r"""((?<!\bself)\.NAME\s*=(?!=)|setattr\([^)]*["']NAME["'])"""


@dataclass(frozen=True)
class Loading:
    imported: int
    not_importable: tuple[str, ...]
    """The modules that do not import on this machine, stock or patched."""
    runners: Mapping[tuple[str, int], set[str]]
    """By a function's file and first line, the classes that run it."""
    problems: Mapping[str, str]
    """What fails, by a name that holds from one run to the next."""
    culprits: Mapping[str, list[str]] = field(default_factory=dict)
    """By the same names, the patches to look at."""

    def require_sound(self, runner: Runner) -> None:
        if self.problems:
            raise TestsFailed(
                "The patched vLLM does not load as stock does:\n"
                + "".join(f"  {text}{named_in(self.culprits[name])}\n" for name, text in self.problems.items())
                + "A backport may need other commits before it. If a name exists only where this check cannot see it, "
                "or is a library that you deploy beside vLLM, "
                f"list it in `optional_names` under [checks] in {runner.series.pin.folder / 'pin.toml'}.",
                self.problems,
            )


def _affected(touched: Footprint, index: SourceIndex) -> list[str]:
    """The changed modules, their importers, and those with a class that builds on one of theirs at any depth."""
    heirs = index.heirs(name for path in touched.modules for name in index.classes(path))
    others = {*filter(is_module, index.importers(touched.modules)), *(path for path, _ in heirs)}
    return [*touched.modules, *sorted(others - touched.modules.keys())]


def _importable(paths: list[str], sources: Mapping[str, bytes]) -> list[str]:
    return [module_of(path) for path in paths if path in sources and not path.endswith("/__main__.py")]


def _newly_imported(touched: Footprint, index: SourceIndex) -> tuple[list[str], list[str]]:
    """What the changed modules did not import before: files of stock vLLM, and libraries that it knows."""
    names = set[str]()
    for path in touched.modules:
        names |= {*index.imports(path)} - {*index.imports(path, on_stock=True)}
    files = {index.path_of(name) or "" for name in names}
    libraries = {name.partition(".")[0] for name in names} - {"vllm"}
    return [path for path in sorted(files) if is_module(path) and path in index.stock], sorted(
        filter(index.stock_imports, libraries)
    )


def _broken_imports(results: Mapping[str, Imported], on_stock: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each error with its place, and the modules that it stops."""
    stock, by_cause = results[STOCK].failures, defaultdict(list)
    for module, failure in results[PATCHED].failures.items():
        # A new module may need what stock's need and this machine lacks, such as a compiled kernel.
        is_excused = module not in on_stock and failure.error in (each.error for each in stock.values())
        if module not in stock and not is_excused:
            by_cause[failure.error, failure.place].append(module)
    for (error, place), (first, *others) in by_cause.items():
        more = f" and {len(others)} more" if others else ""
        yield error, place or first, f"{first}{more}"


def _missing_attributes(results: Mapping[str, Imported], index: SourceIndex) -> Iterator[Missing]:
    for cls, found in results[PATCHED].classes.items():
        on_stock = results[STOCK].classes[cls].lacks if cls in results[STOCK].classes else {}
        for name, place in found.lacks.items():
            if name not in on_stock and not index.anywhere(name, _SET_FROM_OUTSIDE):
                file, _, line = place.rpartition(":")
                yield Missing(file, int(line), name, f"{cls} runs this line, and has no attribute `{name}`", on=cls)


def _new_references(touched: Footprint, index: SourceIndex) -> Iterator[tuple[str, str, int]]:
    for path, source in touched.modules.items():
        old = {name for name, _ in references(path, index.stock.get(path, b""))}
        yield from ((name, path, line) for name, line in sorted(references(path, source or b"")) if name not in old)


def _job(touched: Footprint, index: SourceIndex, paths: list[str], sources: Mapping[str, bytes]) -> ImportJob:
    """What the probe imports on the build that has `sources`: all together, and some each in a process of its own."""
    own, libraries = _newly_imported(touched, index)
    first = _importable([*touched.modules, *own], sources)
    return ImportJob(
        modules=tuple(dict.fromkeys([*_importable([*paths, *own], sources), *libraries])),
        first=tuple(dict.fromkeys(first)),
        changed=tuple(map(module_of, touched.modules)),
    )


def _import(runner: Runner, jobs: dict[str, ImportJob]) -> dict[str, Imported]:
    """Stock's processes for single modules are slow and can only excuse a failure, so they wait until there is one."""
    results = import_on_builds(runner, jobs | {STOCK: replace(jobs[STOCK], first=())})
    if any(_broken_imports(results, jobs[STOCK].modules)):
        results |= import_on_builds(runner, {STOCK: jobs[STOCK]})
    return results


def _is_excused(each: Missing, runner: Runner, index: SourceIndex) -> bool:
    last = each.name.rpartition(".")[2]
    for name in (name.replace("-", "_") for name in runner.series.pin.checks.optional_names):
        if any(f".{name}".endswith(f".{own}".replace("-", "_")) for own in (each.name, last)):
            return True
    if (source := index.sources.get(each.file)) is None:
        return False
    return expects_misfit(source, each.line) if each.is_call else expects_absence(source, each.line, each.name)


def _once_each(missing: list[Missing]) -> list[Missing]:
    """Several checks may find the same name on one line."""
    return list(
        {(each.file, each.line, each.name.rpartition(".")[2], each.on): each for each in missing[::-1]}.values()
    )[::-1]


def _probe(
    runner: Runner, touched: Footprint, index: SourceIndex, paths: list[str]
) -> tuple[dict[str, Imported], list[Missing], set[str]]:
    """What importing shows on each build, the names that it finds missing, and the modules that stock has."""
    wanted, imports = list(_new_references(touched, index)), new_imports(touched, index)
    test_only = only_for_tests(runner.series.pin)
    jobs = {
        build: replace(_job(touched, index, paths, sources), test_only=test_only)
        for build, sources in ((STOCK, index.stock), (PATCHED, index.sources))
    }
    jobs[PATCHED] = replace(
        jobs[PATCHED],
        references=tuple(sorted({name for name, _, _ in wanted})),
        imports=tuple(sorted({each.dotted for each in imports})),
    )
    results = _import(runner, jobs)
    missing = [*undelivered(results, imports, index), *_missing_attributes(results, index)]
    with step("Looking for names that do not exist, and calls that do not fit"):
        far = index.mentioning(unsettled_names(touched, index))
        missing += missing_names(runner, index, list(dict.fromkeys([*paths, *far])), results[PATCHED].existing)
        missing += misfitting_calls(touched, index)
    for dotted, path, line in wanted:
        if absent := results[PATCHED].absent.get(dotted):
            missing.append(Missing(path, line, absent.rpartition(".")[2], f"`{absent}` does not exist"))
    return results, missing, set(jobs[STOCK].modules)


def check_loading(runner: Runner, touched: Footprint, index: SourceIndex) -> Loading:
    paths, results = _affected(touched, index), dict.fromkeys((STOCK, PATCHED), Imported({}, {}, (), {}))
    results, missing, on_stock = _probe(runner, touched, index, paths) if touched.modules else (results, [], set())
    missing += dangling_strings(touched, index, runner.folders[PATCHED])
    missing += missing_operators(touched, index, runner.series.tree, runner.folders[PATCHED])

    culprits, problems, blamed = Culprits(runner.series, index), {}, {}
    for error, place, modules in _broken_imports(results, on_stock):
        key, (file, _, line) = f"an import fails: {error}", place.partition(":")
        problems[key] = f"{place}: {error} (on importing {modules})"
        name = "".join(re.findall(r"'([\w.]+)'", error)[:1])
        blamed[key] = culprits.of_name(file if line else index.path_of(file) or file, int(line or 0), name)
    for each in _once_each([each for each in missing if not _is_excused(each, runner, index)]):
        key = f"{each.file}: {each.message}"
        problems[key] = f"{each.file}:{each.line}: {each.message}"
        blamed[key] = (culprits.of_call if each.is_call else culprits.of_name)(each.file, each.line, each.name)
    for path, error in broken_data_files(runner, touched).items():
        key = f"{path} does not parse"
        problems[key], blamed[key] = f"{key}: {error}", culprits.of_files([path])

    runners = defaultdict(set)
    for cls, described in results[PATCHED].classes.items():
        for file, _, first_line in (place.rpartition(":") for place in described.runs):
            runners[file, int(first_line)].add(cls)
    own, failed = _importable(paths, index.sources), results[PATCHED].failures
    not_importable = tuple(name for name in own if name in failed)
    return Loading(len(set(own) - failed.keys()), not_importable, runners, problems, blamed)
