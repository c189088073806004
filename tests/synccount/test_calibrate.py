"""A second simulation plays the GPU here, so this tests the comparison, and shows nothing about CUDA."""

import functools
import json
import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
import torch

import synccount
from synccount import __main__ as command
from synccount.calibration import trials
from synccount.calibration.cases import row
from synccount.calibration.compare import Calibration, Trial
from synccount.calibration.resuming import Job, Lost, NoJobsError, resumed
from synccount.calibration.waiting import host_waits


@dataclass
class Clock:
    """A device's queue on which no real time passes."""

    time: float = 0
    busy_until: float = 0

    def now(self):
        return self.time

    def drain(self):
        self.time = max(self.time, self.busy_until)

    def occupy(self, seconds):
        end = self.busy_until = self.time + seconds
        return lambda: self.time >= end


@dataclass
class Imitation:
    declared: dict = field(default_factory=dict)
    """Where its counts differ."""
    waits_in: tuple = ()
    """The operators in which the host waits, and that are not counted."""
    never_waits: bool = False
    clock: Clock = field(default_factory=Clock)

    @contextmanager
    def open(self):
        with synccount.open_device("simulated") as device:
            device.declared.update(self.declared)
            land, launch = device.land, device.launch
            device.land = lambda done: (land(done), self.never_waits or self.clock.drain())
            device.launch = lambda op: (launch(op), op in self.waits_in and self.clock.drain())
            yield device

    def gpu(self):
        return trials.Gpu(self.open, self.clock)


@pytest.mark.parametrize(
    ("statement", "imitation", "found", "agrees"),
    [
        ("x.nonzero()", {}, (1, 1, True), True),
        ("x.sum()", {}, (0, 0, False), True),
        ("x.nonzero()", {"declared": {"aten::nonzero": 5}}, (1, 5, True), False),
        ("x.sum()", {"waits_in": ("sum",)}, (0, 0, True), False),
        ("x.nonzero()", {"never_waits": True}, (1, 1, False), False),
        ("host_x.cuda(None, True)", {"waits_in": ("cuda (upload)",)}, (0, 0, None), True),
        ("wide.det()", {"declared": {"aten::_linalg_det": 1}}, ("no rule for aten::_linalg_det", 1, True), False),
        ("1 / 0", {}, (*["ZeroDivisionError: division by zero"] * 2, None), False),
    ],
)
def test_a_trial_has_both_counts_and_whether_the_host_waited(statement, imitation, found, agrees):
    trial = Imitation(**imitation).gpu().trial(row(statement, "grad"))
    assert ((trial.simulated, trial.cuda, trial.waited), trial.agrees) == (found, agrees)


@pytest.mark.parametrize("seconds", [[0, 0], [3, 3, 3], [0, 0.02, 0.02]], ids=["quick", "slow", "held-up"])
def test_a_slow_call_is_no_wait(seconds):
    clock, each = Clock(), iter(seconds)
    assert not host_waits(clock, lambda: lambda: setattr(clock, "time", clock.time + next(each)))


ROW, WRONG = Trial("x.sum()", "grad", 0, 0, False), Trial("x.sum()", "grad", 0, 0, True)
NO_RULE, RAISES = Trial("det", "grad", "no rule for det", 1, True), Trial("split", "grad", 0, "RuntimeError: no")


@pytest.mark.parametrize(
    ("rows", "samples", "disagreements", "holds"),
    [
        ([ROW], [ROW, NO_RULE, RAISES], [], True),
        ([ROW], [ROW, WRONG], [WRONG], False),
        ([NO_RULE, RAISES], [ROW], [NO_RULE, RAISES], False),
        ([ROW], [NO_RULE, RAISES], [], False),
    ],
)
def test_only_a_sample_may_lack_a_count_and_some_must_have_one(rows, samples, disagreements, holds):
    found = Calibration("2", "a GPU", rows, samples)
    assert (found.disagreements, found.holds) == (disagreements, holds)


def test_a_job_that_ends_its_process_loses_no_other():
    jobs = [Job("one", int), Job("dies", functools.partial(os._exit, 7)), Job("three", str)]
    assert list(resumed(functools.partial(list, jobs))) == [0, Lost("dies", "its process ended with status 7"), ""]
    with pytest.raises(NoJobsError):
        list(resumed(functools.partial(os._exit, 1)))


@pytest.fixture
def calibrate(monkeypatch, capsys):
    def run(*options):
        monkeypatch.setattr(sys, "argv", ["synccount", "calibrate", *options])
        return command.main(), capsys.readouterr()

    return run


def some_of(make_jobs, names):
    gpu = Imitation({"aten::unique_consecutive": 5}, waits_in=("trace",)).gpu()
    return [job for job in make_jobs(gpu) if job.name in names]


def test_the_command_names_each_disagreement_in_the_table_and_in_the_database(calibrate, monkeypatch):
    def few(make_jobs):
        if make_jobs.func is trials.row_jobs:  # A child takes seconds to start, and only the database needs one.
            return [job.run() for job in some_of(make_jobs.func, ["bool(n)", "idx.unique_consecutive()"])]
        return resumed(functools.partial(some_of, make_jobs.func, ["nonzero", "add", "ones", "trace", "linalg.det"]))

    monkeypatch.setattr(command, "resumed", few)
    monkeypatch.setattr(trials, "_keep_quiet", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "an imitation")
    code, output = calibrate("--json")
    listed = (found := json.loads(output.out))["disagreements"]
    assert (code, found["gpu"], found["rows"]) == (1, "an imitation", 4)
    rows, samples = ([tuple(each.values()) for each in part] for part in (listed[:2], listed[2:]))
    assert rows == [
        ("idx.unique_consecutive()", "grad", 1, 5, True),
        ("idx.unique_consecutive()", "inference", 1, 5, True),
    ]
    assert {(name.partition(",")[0], *rest) for name, *rest in samples} == {("trace", "inference", 0, 0, True)}
    assert {each["statement"].partition(",")[0] for each in found["not_compared"]} == {"linalg.det"}
    assert found["compared"] == found["samples"] - len(found["not_compared"]) >= 9


def test_agreement_is_exit_0(calibrate, monkeypatch):
    monkeypatch.setattr(command, "resumed", lambda make_jobs: [[ROW]])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "an imitation")
    code, output = calibrate()
    assert (code, output.out.partition(" (")[0]) == (0, "1 of 1 rows agree")


def test_without_a_gpu_it_says_so(calibrate, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    code, output = calibrate()
    assert (code, output.out) == (3, "")
    assert "needs a GPU" in output.err


def test_a_paused_block_is_in_no_count(device):
    x = torch.ones(1, device="cuda")
    with device.count() as outer, device.count() as inner:
        with device.paused():
            x.item()
        x.tolist()
    assert outer.count == inner.count == 1
