"""Which of upstream's test files use what a series changes, nearest first."""

import itertools
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.checks.source_index import SourceIndex, is_module, module_of
from vllm_patchset.runner.upstream_runs import Standing

_FEW = 10


def is_test_file(path: str) -> bool:
    return re.fullmatch(r"tests/(.*/)?(test_[^/]*|[^/]*_test)\.py", path) is not None


def _named_after(path: str, index: SourceIndex) -> set[str]:
    """Tests often get a parser or a model from a registry, and then only their file's name shows what they test."""
    stem = module_of(path).rpartition(".")[2]
    if sum(module_of(other).endswith(f".{stem}") for other in index.sources if is_module(other)) > 1:
        return set()
    return {test for test in index.sources if test.startswith("tests/") and test.endswith(f"/test_{stem}.py")}


def _most_telling_first(tests: Iterable[str], words: set[str], index: SourceIndex) -> list[str]:
    """By the changed functions and classes that they mention. A name that few mention weighs more."""
    weights = dict.fromkeys(tests, 0.0)
    for word in map(str.encode, words):
        mentioning = [test for test in weights if word in index.sources[test] or word in test.encode()]
        for test in mentioning:
            weights[test] += 1 / len(mentioning)
    return sorted(weights, key=lambda test: (-weights[test], len(PurePosixPath(test).parts), test))


def _shares_name(test: str, path: str) -> bool:
    """As test_gemma4.py does with gemma4_mm.py, and test_cache.py or test_cache_lru.py with cache/lru.py."""
    subject = PurePosixPath(test).stem.removeprefix("test_").removesuffix("_test")
    *_, package, stem = f".{module_of(path)}".split(".")
    return f"{subject}_".startswith(f"{stem}_") or stem.startswith(subject) or subject in (package, f"{package}_{stem}")


def standings(touched: Footprint, index: SourceIndex) -> dict[str, Standing]:
    """The files near the series, in the order in which they run. A changed module's own tests are named after it."""
    own, direct = set[str](), set[str]()
    for path in touched.modules:
        importers = set(filter(is_test_file, index.importers([path])))
        own |= _named_after(path, index) | {test for test in importers if _shares_name(test, path)}
        direct |= importers
    few = direct if len(direct) <= _FEW else set()
    found = {
        test: Standing.OWN if test in own else Standing.ONE_OF_FEW if test in few else Standing.NEARBY
        for test in nearby_tests(touched, index)
    }
    return dict(sorted(found.items(), key=lambda each: each[1].value))


def nearby_tests(touched: Footprint, index: SourceIndex) -> list[str]:
    """First those that import a changed module, then those that import one of its importers.

    At each distance the modules take turns, so that a popular one does not use up the time of the others.
    """
    direct, indirect = [], []
    for path in touched.modules:
        importers = index.importers([path])
        through = index.importers(each for each in importers if not each.endswith("/conftest.py"))
        words = {word for each in touched.functions if each.file == path for word in each.name.split(".")}
        words.add(module_of(path).rpartition(".")[2])
        direct.append(_most_telling_first(filter(is_test_file, importers | _named_after(path, index)), words, index))
        indirect.append(_most_telling_first(filter(is_test_file, through), words, index))
    turns = (turn for lists in (direct, indirect) for turn in itertools.zip_longest(*lists))
    return list(dict.fromkeys(test for turn in turns for test in turn if test))
