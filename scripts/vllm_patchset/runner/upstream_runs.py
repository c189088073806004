"""Running files of upstream's tests on one build, offline."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import TypedDict

from modelcheck.wire.messages import UpstreamEvent, UpstreamFile, UpstreamJob
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.pytest_runs import own_settings
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.upstream.source import unpack

BRIEF_SECONDS, PATIENT_SECONDS = (30, 60), (300, 150)
"""On stock, for a file and for one test. The patched build has no limit for a file, and the longer one for a test."""
TIMEOUT = "timeout"


class Standing(Enum):
    """Why a file runs. They do so in this order, and the time bound leaves out only the last kind."""

    NAMED = auto()
    OWN = auto()
    ONE_OF_FEW = auto()
    NEARBY = auto()


class FileResult(TypedDict):
    outcomes: dict[str, str]
    """"passed", "skipped", "failed" or `TIMEOUT`, by node id."""
    why: dict[str, str]
    lacks: dict[str, str]
    """For a test that failed for want of the network, a GPU or a library, which of them."""
    errors: dict[str, str]
    """For one that failed on anything but an assertion, the exception."""
    seconds: float
    how: str
    """What cut the file short, if anything did."""


def tests_root(runner: Runner, build: str) -> Path:
    """The folder that holds the build's tests/, if the source has any. vllm/ stays out: it would shadow the build."""
    changes = {path: file for path, file in runner.series.tree.changes().items() if path.startswith("tests/")}
    has_own = build == PATCHED and changes
    root = (runner.state or runner.scratch) / ("upstream-patched" if has_own else "upstream")
    if not root.exists():
        root.mkdir()
        unpack(runner.series.upstream, "tests", root)
        for path, file in changes.items() if has_own else ():
            (root / path).unlink(missing_ok=True)
            if file:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(file.data)
    return root


def _note(result: FileResult, event: UpstreamEvent) -> None:
    if result["outcomes"].get(event.test) != TIMEOUT:  # Its teardown may fail too, for that very reason.
        result["outcomes"][event.test] = event.outcome
    for texts, text in ((result["why"], event.why), (result["lacks"], event.lacks), (result["errors"], event.error)):
        texts |= {event.test: text} if text else {}


def _read(runner: Runner, build: str, out: Path) -> dict[str, FileResult] | None:
    results = defaultdict[str, FileResult](
        lambda: FileResult(outcomes={}, why={}, lacks={}, errors={}, seconds=0, how="")
    )
    unfinished: dict[str, str] = {}
    for event in (runner.read(UpstreamEvent, line) for line in out.read_text().splitlines()):
        if event.kind == "conftest" and build == STOCK:
            pin = runner.series.pin
            raise BadInput(
                f"Upstream's tests/conftest.py does not load in the pin's environment: {event.why}\n"
                f"Add what it lacks to `requirements` in {pin.folder / 'pin.toml'}, and run "
                f"`vllm-patchset lock --pin {pin.version}`."
            )
        if event.kind == "finished":
            return dict(results)
        if event.kind == "start":
            unfinished[event.file] = event.test
        elif event.kind == "test":
            unfinished.pop(event.file, None)
            _note(results[event.file], event)
        elif event.kind in ("cut", "file"):
            result = results[event.file]
            result.update({"seconds": event.seconds, "how": result["how"] or event.why})
            if test := unfinished.pop(event.file, None):
                _note(result, replace(event, test=test))
    return None


def run_files(
    runner: Runner,
    title: str,
    build: str,
    files: Mapping[str, list[str] | None],
    standings: Mapping[str, Standing] | None = None,
    seconds: float = math.inf,
) -> dict[str, FileResult]:
    """Run the tests named for each file, or all of it. With `standings`, the time is bounded by `seconds`.

    Each run is a first start, so that what fails on every first start fails every time.
    """
    runner = runner.as_on_first_start()
    root, job, out = tests_root(runner, build), runner.scratch / "upstream-job.json", runner.scratch / "upstream.jsonl"
    out.write_text("")

    def described(name: str) -> UpstreamFile:
        if standings is None:
            return UpstreamFile(files[name], False, math.inf, PATIENT_SECONDS[1])
        standing = standings[name]
        limits = PATIENT_SECONDS if standing in (Standing.NAMED, Standing.OWN) else BRIEF_SECONDS
        return UpstreamFile(files[name], standing is Standing.NEARBY, *limits, standing is not Standing.NAMED)

    job.write_text(dumps(UpstreamJob(str(root), str(out), {name: described(name) for name in files}, seconds)))
    command = [
        *("-m", "modelcheck.probes.isolation", *runner.tracer(build), *own_settings(root, root)),
        *("-p", "modelcheck.probes.upstream_tests", f"--job={job}", "--capture=sys", "-v"),
        # Many fail on stock for want of a GPU, and pytest's own form of traceback parses each file in it.
        *(("--tb=native",) if build == STOCK else ()),
        *(("-p", "modelcheck.plugins.upstream", f"--upstream={root}") if runner.engine.runs else ()),
    ]
    run = runner.run(title, "upstream", {build: command})[build]
    if (results := _read(runner, build, out)) is None:
        raise CheckFailed(f"{title}: pytest did not finish.{runner.adapter_advice(build)}\n{run.tail()}")
    return results
