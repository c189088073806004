"""`scripts/test --quick`: the tests that the changed files reach, for as long as three minutes allow."""

import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from packaging.specifiers import SpecifierSet

from modelcheck.wire.releases import stated
from upkeep import PROJECT
from vllm_patchset.series.folder import read_series
from vllm_patchset.series.project import Project

_SECONDS = 170
_SECONDS_TO_STOP = 5
UNFINISHED = 124
"""The exit code of `timeout`."""
_TOOL, _REAL = "tests/patchset", "tests/release"
_BY_FOLDER = {
    "scripts/modelcheck/wire/": (f"{_TOOL}/runner", f"{_REAL}/test_types.py"),
    "scripts/modelcheck/probes/": (f"{_TOOL}/checks", f"{_REAL}/test_types.py"),
    "scripts/modelcheck/": (f"{_REAL}/test_own_family.py", f"{_REAL}/test_types.py"),
    "scripts/synccount/": (f"{_REAL}/test_counter_under_each_pin.py", f"{_REAL}/test_types.py"),
    "tests/synccount/": (f"{_REAL}/test_counter_under_each_pin.py",),
    "patches/": (f"{_REAL}/test_every_series.py", f"{_TOOL}/repository"),
    f"{_TOOL}/fakes/": (f"{_TOOL}/runner", f"{_TOOL}/bench", f"{_TOOL}/surveys"),
}
"""What no import shows. The first that fits counts."""


def changed_files(root: Path) -> list[str]:
    """Since this branch left origin/main, or without that since the last commit. Uncommitted ones are included."""

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=root, capture_output=True, text=True).stdout

    base = git("merge-base", "origin/main", "HEAD").strip() or "HEAD"
    names = git("diff", "-z", "--name-only", "--no-renames", base) + git("ls-files", "-zo", "--exclude-standard")
    return sorted(filter(None, names.split("\0")))


def _importers(root: Path, path: PurePosixPath) -> Iterator[str]:
    """The tool's test files that import this module or helper."""
    *package, name = path.with_suffix("").parts[1 if path.parts[0] == "scripts" else -1 :]
    whole, outer = re.escape(".".join([*package, name])), re.escape(".".join(package))
    imports = re.compile(rf"(?m)^(from|import) {whole}\b|^from {outer} import .*\b{name}\b")
    for test in sorted(root.glob(f"{_TOOL}/*/test_*.py")):
        if imports.search(test.read_text()):
            yield test.relative_to(root).as_posix()


def _tests_for(root: Path, name: str) -> Iterator[str]:
    path = PurePosixPath(name)
    if folder := next((each for each in _BY_FOLDER if name.startswith(each)), None):
        yield from _BY_FOLDER[folder]
    elif name.startswith((f"{_TOOL}/", f"{_REAL}/")) and path.match("test_*.py"):
        yield name
    elif name.startswith(f"{_TOOL}/") and path.name == "conftest.py":
        yield str(path.parent)
    elif name.startswith("scripts/vllm_patchset/"):
        yield f"{_TOOL}/{path.parts[2] if len(path.parts) > 3 else 'cli'}"
    elif not name.startswith("tests/"):
        yield f"{_TOOL}/repository"
    if path.suffix == ".py" and name.startswith(("scripts/", f"{_TOOL}/")):
        yield from _importers(root, path)


def reached_tests(root: Path, changed: Iterable[str]) -> list[str]:
    """pytest's arguments: the folder that mirrors a module's package, and the test files that import the module."""
    found = {test: None for name in changed for test in _tests_for(root, name) if (root / test).exists()}
    return [test for test in found if not any(str(parent) in found for parent in PurePosixPath(test).parents)]


def reached_model_tests(project: Project, changed: Sequence[str]) -> dict[str, list[str]]:
    """By pin: the proofs of its changed patches, and the changed model tests for which it is the newest pin."""
    found, pins = defaultdict[str, list[str]](list), [project.pin(each) for each in reversed(project.versions())]
    for pin in pins:
        for patch in read_series(pin.folder):
            if f"patches/{pin.version}/{patch.name}" in changed:
                found[pin.version] += patch.message.proofs
    for name in changed:
        if name.startswith("tests/models/") and Path(name).match("test_*.py") and (project.root / name).exists():
            releases = SpecifierSet(stated(project.root / name, "RELEASES") or "")
            for pin in [pin for pin in pins if pin.version in releases][:1]:
                found[pin.version].append(name)
    return {version: tests for version, tests in found.items() if tests}


def run_until(commands: Iterable[Sequence[str]], deadline: float) -> int:
    for command in commands:
        limit = f"{max(deadline - time.monotonic(), 0.01):.2f}"
        timeout = ["timeout", "--signal=INT", f"--kill-after={_SECONDS_TO_STOP}", limit]
        if code := subprocess.run([*timeout, *command], stdin=subprocess.DEVNULL).returncode:
            if time.monotonic() < deadline:
                return code
            print("Time is up before all that the changes reach has run. Run scripts/test.", file=sys.stderr)
            return UNFINISHED
    return 0


def main() -> int:
    """The arguments are the seconds that the linters have taken, and pytest's."""
    project, deadline = PROJECT, time.monotonic() + _SECONDS - int(sys.argv[1])
    changed, commands = changed_files(project.root), []
    if tests := reached_tests(project.root, changed):
        commands.append([sys.executable, "-m", "pytest", "-qx", "-n2", "--dist=worksteal", *tests, *sys.argv[2:]])
    for version, proofs in reached_model_tests(project, changed).items():
        commands.append([sys.executable, "-m", "vllm_patchset", "test", "--pin", version, *proofs])
    if not commands:
        print("No changed file reaches a test.", file=sys.stderr)
    return run_until(commands, deadline)


if __name__ == "__main__":
    sys.exit(main())
