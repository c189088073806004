"""A job whose process dies gives no result, and the message shows its last words."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fake_vllm import FakeIndex
from modelcheck.wire.messages import BAD_DEFINITION, ImportJob
from vllm_patchset.bench.machine import look_at
from vllm_patchset.bench.suite.workloads import PLANS, VIDEO, Media
from vllm_patchset.checks.data_files import broken_data_files
from vllm_patchset.checks.families import reached_by
from vllm_patchset.checks.footprint import Footprint, footprint
from vllm_patchset.checks.stages import run_checks
from vllm_patchset.index.client import Index
from vllm_patchset.runner import type_checker
from vllm_patchset.runner.core import PATCHED, STOCK
from vllm_patchset.runner.family_rows import rows_on
from vllm_patchset.runner.imports import import_on_builds
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.runner.pytest_runs import run_pytest
from vllm_patchset.runner.upstream_runs import run_files
from vllm_patchset.series.project import Project
from vllm_patchset.surveys.users_model import answers_on_both, prepare
from vllm_patchset.system.errors import BadInput, CheckFailed, MachineError
from workbench import Workbench, diff, use_only


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    index, bench = FakeIndex(folder / "index"), Workbench(folder / "project")
    index.release("1.0")
    with pytest.MonkeyPatch.context() as patch:
        use_only(index, patch, folder / "cache")
        patch.setenv("UV_CACHE_DIR", str(folder / "uv"))
        bench.run("pin", "1.0")
        bench.add("data.patch", diff("vllm/new.json", None, b"{}\n"))
        project = Project(bench.root)
        with runner_for(project, project.pin(), Index(), RunOptions(python=Path(sys.executable))) as made:
            yield made
    index.close()


@pytest.fixture
def with_python(runner, tmp_path):
    """The runner with a shell script for its interpreter."""

    def make(script):
        (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
        return replace(runner, python=python)

    return make


ONE_MODEL = Footprint({"vllm/models/one.py": b""}, (), ())
JOBS = {
    "Cannot find out which card": (MachineError, look_at),
    "Cannot make the video": (MachineError, lambda it: Media(it, small=True).repeated(PLANS[VIDEO])),
    "The data files could not be parsed": (MachineError, lambda it: broken_data_files(it, footprint(it.series))),
    "The families did not load on stock": (CheckFailed, lambda it: reached_by(it, ONE_MODEL, None)),
    "The census did not run on patched": (CheckFailed, lambda it: rows_on(it, [PATCHED])),
    "Importing stock vLLM ended": (CheckFailed, lambda it: import_on_builds(it, {STOCK: ImportJob((), (), ())})),
    "Ours: pytest did not finish on patched": (CheckFailed, lambda it: run_pytest(it, "Ours", "ours", {PATCHED: []})),
    "Upstream: pytest did not finish": (CheckFailed, lambda it: run_files(it, "Upstream", STOCK, {})),
    "Cannot make tiny:other for vLLM 1.0": (BadInput, lambda it: prepare(it, "tiny:other")),
    "Stock vLLM cannot run /model": (BadInput, lambda it: answers_on_both(it, "/model", None, {})),
}


@pytest.mark.parametrize("message", JOBS)
def test_a_job_that_dies_is_named_with_its_last_words(with_python, message):
    kind, job = JOBS[message]
    with pytest.raises(kind, match=f"(?s){message}.*out of memory"):
        job(with_python("echo out of memory >&2; exit 137"))


def test_a_job_that_makes_no_progress_is_stopped(with_python):
    with pytest.raises(CheckFailed, match=r"stock was stopped after 0\.1 s without progress"):
        look_at(replace(with_python("ulimit -c 0; exec sleep 30"), time_limit=0.1))


def test_a_census_with_a_broken_family_is_bad_input(with_python):
    with pytest.raises(BadInput, match=r"(?s)The census did not start.*must set FAMILY"):
        rows_on(with_python(f"echo mine.py must set FAMILY; exit {BAD_DEFINITION}"), [STOCK])


def test_an_interpreter_without_pytest_is_named(with_python):
    bare = with_python(f'exec "{sys.executable}" -IS "$@"')
    with pytest.raises(MachineError, match=f"The tests need pytest in {re.escape(str(bare.python))}"):
        run_checks(bare)


def test_a_type_checker_that_cannot_check_passes_nothing(runner, with_python, monkeypatch):
    paths = ["vllm/model.py"]
    with pytest.raises(MachineError, match=r"(?s)ty could not check patched vLLM.*no-environment"):
        type_checker.type_errors(with_python("printf /no-environment"), PATCHED, paths)
    monkeypatch.setattr(type_checker, "_OPTIONS", (*type_checker._OPTIONS, "--error=since-renamed"))
    with pytest.raises(MachineError, match=r"does not check as the tool expects.*since-renamed"):
        type_checker.type_errors(runner, PATCHED, paths)
    monkeypatch.setitem(sys.modules, "ty", None)
    with pytest.raises(MachineError, match="pip install ty"):
        type_checker.type_errors(runner, PATCHED, paths)
