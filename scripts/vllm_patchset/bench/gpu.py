"""`bench gpu`: every check and timing that needs a GPU, and one report of them all.

Each step is one of the tool's commands in a process of its own, so that no crash reaches the others. The report is
written again after each, and is of use however the run ends.
"""

import os
import re
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from modelcheck.wire.bench_messages import FULL_SIZE, Machine
from vllm_patchset.bench.machine import facts
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.system.processes import latest_line, log_tail, started
from vllm_patchset.system.progress import note, step
from vllm_patchset.system.redaction import redact
from vllm_patchset.system.storage import write_whole

REPORT = "report.md"
_TOOL = ("-P", "-m", "vllm_patchset")


@dataclass(frozen=True)
class Step:
    name: str
    arguments: tuple[str, ...]
    attachment: Path | None = None
    """A file that it writes, and that belongs in the report."""
    obstacle: str | None = None
    """Why it cannot run here."""


@dataclass(frozen=True)
class Done:
    exit_code: int
    seconds: float
    texts: Mapping[str, str]
    """What it printed and wrote, by title."""


def setting(runner: Runner, machine: Machine) -> dict[str, str]:
    return {
        "date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        **facts(machine),
        "vLLM's compiled kernels": "used" if runner.is_native else "not used: plain torch stands in",
        "stock vLLM": runner.versions[STOCK],
        "patched vLLM": runner.versions[PATCHED],
        "vllm-patchset": next((each.version for each in metadata.distributions(name="vllm-patchset")), "not installed"),
    }


def plan(kinds: Sequence[str], families: Sequence[str], device: str, options: RunOptions, out: Path) -> list[Step]:
    python = [f"--python={options.python}"] if options.python else []
    run = [f"--device={device}", f"--time-limit={options.time_limit:.0f}", *python]
    if options.tree:
        run.append(f"--source={options.tree}")
    if build := options.source_build:
        run += ["--from-source", *([f"--jobs={build.jobs}"] if build.jobs else [])]

    def serve(family: str) -> Step:
        folder = out / f"serve-{family}"
        arguments = ("bench", "serve", f"--model={FULL_SIZE}{family}", f"--out={folder}", *run)
        return Step(folder.name, arguments, folder / "serve.json")

    nothing = Step("serve", ("bench", "serve"), obstacle="no family has a full size on this release")
    steps = {
        "serve": list(map(serve, families)) or [nothing],
        "test": [Step("test", ("test", *run))],
        "syncs": [Step("syncs", ("syncs", "--json", *run))],
        "calibrate": [
            Step("calibrate", ("calibrate", *python), obstacle=None if device == "cuda" else "it needs a GPU")
        ],
    }
    return [each for kind, own in steps.items() if kind in kinds for each in own]


def _run(each: Step, shared: Sequence[str], log: Path) -> Done:
    if each.attachment:
        each.attachment.unlink(missing_ok=True)  # An earlier run's.
    command, began = [sys.executable, *_TOOL, *each.arguments, *shared], time.monotonic()
    with (
        started(command, log, Path.cwd(), os.environ, piped=True) as child,
        step(f"Running {each.name}", partial(latest_line, log)),
    ):
        printed, _ = child.process.communicate()
    texts = {"Output": printed.decode(errors="replace")}
    if child.process.returncode:
        texts["The end of its log"] = log_tail(log)
    if each.attachment and each.attachment.exists():
        texts[each.attachment.name] = each.attachment.read_text()
    return Done(child.process.returncode, time.monotonic() - began, texts)


def status(each: Step, done: Done | None) -> str:
    if each.obstacle:
        return f"not run: {each.obstacle}"
    if done is None:
        return "not finished"
    return f"FAILED with exit code {done.exit_code}" if done.exit_code else "passed"


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _report(about: Mapping[str, str], steps: Sequence[Step], results: Mapping[str, Done]) -> str:
    summary = ["| step | result | seconds |", "|---|---|---:|"]
    details = []
    for each in steps:
        done = results.get(each.name)
        summary.append(f"| {each.name} | {status(each, done)} | {f'{done.seconds:.0f}' if done else ''} |")
        if done:
            details += [f"## {each.name}", fenced(shlex.join(["vllm-patchset", *each.arguments]))]
            details += [f"{title}:\n\n{fenced(text)}" for title, text in done.texts.items() if text.strip()]
    heading = "\n".join(f"- {name}: {value}" for name, value in about.items())
    return redact(
        "\n\n".join(["# The report of `vllm-patchset bench gpu`", heading, "\n".join(summary), *details]) + "\n"
    )


def run_steps(about: Mapping[str, str], steps: Sequence[Step], shared: Sequence[str], out: Path) -> dict[str, Done]:
    """Every step gets the `shared` arguments. One that fails does not stop the others."""
    results: dict[str, Done] = {}
    write_whole(out / REPORT, _report(about, steps, results).encode())
    for each in steps:
        if not each.obstacle:
            results[each.name] = _run(each, shared, out / f"{each.name}.log")
            write_whole(out / REPORT, _report(about, steps, results).encode())
        note(f"{each.name}: {status(each, results.get(each.name))}")
    return results
