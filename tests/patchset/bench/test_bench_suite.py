"""`bench serve` on the workloads that the tool sends itself, against the servers in fakes/."""

import itertools
import json
import math
import re
import signal
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcheck.wire.bench_messages import Card, FullSize
from vllm_patchset.bench.metrics import Request, ServerRun
from vllm_patchset.bench.suite import answers, lineup, stages
from vllm_patchset.bench.suite.client import Reply, Traffic
from vllm_patchset.bench.suite.results import goals, metric_named, outcome
from vllm_patchset.bench.suite.turns import Timed
from vllm_patchset.bench.suite.workloads import PLANS, plan_for
from workbench import is_running, wait_until

SERVE = ("bench", "serve", "--model=full-size:tiny", "--requests=2", "--rounds=2")
ONE = (*SERVE, "--dataset=single", "--baseline=none")
GIB = 1 << 30


@pytest.fixture
def events(locked, tmp_path, monkeypatch):
    """What the servers have been started with and sent."""
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    monkeypatch.setenv("EVENTS", str(tmp_path / "events"))
    monkeypatch.setattr("vllm_patchset.bench.servers._POLL_SECONDS", 0.01)
    yield lambda: list(map(json.loads, (tmp_path / "events").read_text().splitlines()))
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


def test_every_workload_goes_to_servers_that_start_once(locked, events, monkeypatch):
    monkeypatch.setenv("NO_VIDEO", "1")
    out = locked.run(*SERVE, "--at-once=3").out
    result = json.loads((locked.root / ".work/bench/serve.json").read_text())
    assert [each["dataset"] for each in result["workloads"]] == ["mixed", "history", "single", "saturated"]
    assert (result["dataset"], result["rate"], result["metrics"]) == ("mixed", 10, result["workloads"][0]["metrics"])
    assert [each.partition(":")[0] for each in result["not_run"]] == ["stock with encoder graphs", "video"]
    for each in result["workloads"]:
        assert list(each["stages"]) == ["stock", "patched", "stock with 2 API servers", "stock with the Rust front end"]
        assert {tuple(one.values())[1:] for one in each["stages"].values()} == {(125, 125, 250, 2000)}
    assert (result["answers"]["verdict"], result["goals"]) == ("same", [])
    assert [
        text
        for text in ("shrunken", "maker/tiny", "At most 0 videos", "Log-probabilities: the same")
        if text not in out
    ] == []

    starts = [each for each in events() if "arguments" in each]
    assert sorted(each["server"] for each in starts) == ["many", "patched", "rust", "stock"]
    assert all("--load-format=full_size_weights" in each["arguments"] for each in starts)
    timed = [each for each in events() if re.fullmatch(r"\w+ \d\.\d", each.get("label", ""))]
    patched = {each["label"]: each["media"] for each in timed if each["server"] == "patched"}
    assert all(patched[each["label"]] == each["media"] for each in timed)
    new = [media[0] for label, media in patched.items() if not label.startswith("history")]
    assert len(set(new)) == len(new) == 3 * 4 * 2
    (screenshots,) = {tuple(media) for label, media in patched.items() if label.startswith("history")}
    assert len(set(screenshots)) == 8
    turns = [name for name, _ in itertools.groupby(each["server"] for each in timed if "mixed" in each["label"])]
    assert turns == ["stock", "patched", "many"] * 2 + ["rust", "patched"] * 2


def test_other_log_probabilities_fail_and_a_blind_model_decides_nothing(locked, events, monkeypatch):
    monkeypatch.setenv("BLIND", "1")
    assert "Log-probabilities: undecided" in locked.run(*ONE).out
    monkeypatch.setenv("FAULT", "drifts")
    result = locked.run(*ONE, code=1)
    assert "DIFFERENT, by more than 0.001 (a JPEG: 1; " in result.out
    assert "mean TTFT" in result.out


def test_a_failed_request_is_in_no_figure_and_a_dead_server_gives_none(locked, events, monkeypatch):
    monkeypatch.setenv("FAULT", "refuses")
    result = json.loads(locked.run(*ONE, "--json", code=1).out)
    assert result["failures"] == [{"run": 4, "build": "patched", "request": 1, "error": "500: it went wrong"}]
    assert result["compared_requests"] == 1
    monkeypatch.setenv("FAULT", "refuses all")
    assert "No request has succeeded" in locked.run(*ONE, code=1).err
    monkeypatch.setenv("FAULT", "dies")
    assert "patched server died under load" in locked.run(*ONE, code=1).err
    monkeypatch.setenv("NO_VIDEO", "1")
    monkeypatch.delenv("FAULT")
    assert "At most 0 videos" in locked.run(*SERVE, "--dataset=video", code=2).err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("does not start", "no such kernel"), ("dies", "failed on single"), ("refuses", "it went wrong")],
)
def test_a_baseline_that_fails_is_only_named(locked, events, monkeypatch, fault, cause):
    monkeypatch.setenv("FAULT_OF_BASELINE", fault)
    result = json.loads(locked.run(*SERVE, "--dataset=single", "--baseline=api-servers", "--at-once=3", "--json").out)
    (sentence,), (single,) = result["not_run"], result["workloads"]
    assert (cause in sentence, single["baselines"], single["best_stock"]) == (True, [], "stock")


def test_servers_that_do_not_fit_together_alternate(locked, events, monkeypatch, tmp_path):
    monkeypatch.setenv("ROOM_FOR_ONE", str(tmp_path / "memory"))
    result = json.loads(locked.run(*ONE, "--json").out)
    assert (result["at_once"], result["answers"]["verdict"]) == (1, "same")
    assert "each ran alone" in result["not_run"][0]
    assert [each["server"] for each in events() if "arguments" in each][-4:] == ["stock", "patched"] * 2


def test_an_interruption_ends_a_run_whose_server_hangs(locked, events, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "hangs")
    monkeypatch.setenv("REACHED", str(tmp_path / "reached"))
    process = locked.spawn(*ONE)
    wait_until((tmp_path / "reached").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130


def test_options_that_do_not_go_together_are_refused(locked):
    assert "--client-args" in locked.run(*SERVE, "--client-args=--burstiness=2", code=2).err
    assert "a second --dataset" in locked.run(*SERVE, "--dataset=mixed", "--dataset=1080p", code=2).err
    assert "no full size" in locked.run("bench", "serve", "--model=full-size:other", code=2).err


def stream(*chunks):
    return Reply(
        200, [(at, f"data: {each if isinstance(each, str) else json.dumps(each)}\n".encode()) for at, each in chunks]
    )


ROLE, WORD = ({"choices": [{"delta": delta}]} for delta in ({"role": "assistant", "content": ""}, {"content": "a"}))
USAGE = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
WHOLE = [(1, ROLE), (2, WORD), (4, WORD), (7, WORD), (8, USAGE), (9, "[DONE]")]


def test_the_first_token_is_not_the_chunk_with_the_role():
    assert stream(*WHOLE).as_request() == Request(7, 3, 2, (2, 3))
    assert "no memory" in stream(WHOLE[0], (2, {"error": {"message": "no memory"}}), WHOLE[-1]).as_request().error


def test_a_connection_that_breaks_is_a_failure_with_its_cause():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        wait_until((traffic := Traffic(deaf.getsockname()[1], [b"{}"], [0], None)).is_over)
    assert traffic.replies[0].as_request().error.startswith("the connection broke: ConnectionRefusedError")


@given(st.data())
def test_an_answer_that_is_cut_anywhere_is_a_failure(data):
    lines = stream(*WHOLE).lines
    at, line = lines[kept := data.draw(st.integers(0, len(lines) - 1))]
    assert Reply(200, [*lines[:kept], (at, line[: data.draw(st.integers(0, len(line) - 2))])]).as_request().error


@given(st.lists(st.tuples(st.text(st.sampled_from('a {}",=')), st.integers(0, 1 << 30)), min_size=1))
def test_histograms_add_up_over_any_labels(samples):
    text = "".join(f"vllm:a_seconds_sum{{name={json.dumps(label)}}} {value:.15e}\n" for label, value in samples)
    others = '# HELP vllm:a_seconds_sum 5\nvllm:a_seconds_bucket{le="1"} 5\nvllm:a_seconds_count 2\n'
    assert stages.parse(text + others) == {("a", "sum"): sum(value for _, value in samples), ("a", "count"): 2}


def test_stages_add_up_to_the_clients_time_and_are_unknown_if_a_request_is_missing():
    def totals(count, *sums):
        names = ("time_to_first_token", "request_queue_time", "request_prefill_time", "request_decode_time")
        return {(name, "count"): count for name in names} | dict(
            zip(((name, "sum") for name in names), sums, strict=True)
        )

    requests = [Request(1, 1, 4, ()), Request(1, 1, 6, ())]
    found = stages.between(totals(1, 1, 1, 1, 1), totals(3, 9, 2, 4, 15), requests)
    assert found == {"HTTP": 1000, "front end": 2000, "queue": 500, "prefill": 1500, "decode": 7000}
    assert stages.between(totals(1, 1, 1, 1, 1), totals(2, 9, 2, 4, 15), requests) is None


def test_requests_arrive_at_the_rate():
    arrivals = plan_for("mixed", False, 1000, None).arrivals()
    assert (arrivals[0], arrivals[-1]) == (0, pytest.approx(100, abs=0.5))
    assert set(plan_for("saturated", False, None, 3).arrivals()) == {0}


@pytest.mark.parametrize(
    ("free", "host", "expected"), [(79, 128, 3), (139, 128, 6), (139, 25, 2), (22, 128, 1), (8, 4, 1)]
)
def test_as_many_servers_are_up_as_fit(free, host, expected):
    card = Card("", "", "", "", free * GIB, free * GIB)
    assert lineup.room(card, FullSize("", 4_437_815_808, False), host * GIB) == expected
    assert lineup.room(card, None, host * GIB) == 1


@given(st.integers(2, 5), st.integers(1, 6), st.integers(2, 4))
def test_every_server_gets_its_rounds_beside_the_second(count, at_once, rounds):
    sittings = lineup.sittings(range(count), at_once, rounds)
    assert max(len(each.contenders) for each in sittings) <= at_once
    own = [[one for each in sittings if server in each.contenders for one in each.rounds] for server in range(count)]
    assert len(set(second := own.pop(1))) == len(second)
    assert all(len(set(each)) == len(each) == rounds and set(each) <= set(second) for each in own)
    assert all(1 in each.contenders for each in (sittings if at_once > 1 else (sittings[1], sittings[-1])))


def test_the_tolerance_follows_the_dtype():
    assert [answers.tolerance(True, args) for args in ([], ["--dtype", "half"], ["--dtype=auto"])] == [0.5, 0.0625, 0.5]


def judged(dataset, spread=0.001, **ttfts):
    contenders = [*lineup.pair("patched"), *(lineup.Contender(name, "stock") for name in list(ttfts)[2:])]
    timed = {
        name: {
            number: Timed(ServerRun(ttft, (Request(9, 2, ttft * math.exp(noise), (1,)),)), None)
            for number, noise in enumerate((-spread, 0, spread), 1)
        }
        for name, ttft in ttfts.items()
    }
    return outcome(PLANS[dataset], contenders, timed)[0]


def test_a_machine_that_became_faster_does_not_favour_a_later_baseline():
    def runs(ttfts):
        return {number: Timed(ServerRun(1, (Request(9, 1, ttft, ()),)), None) for number, ttft in ttfts.items()}

    timed = {"stock": runs({1: 10, 2: 10}), "patched": runs({1: 8, 2: 8, 3: 2, 4: 2}), "later": runs({3: 4, 4: 4})}
    found, _ = outcome(PLANS["single"], [*lineup.pair("patched"), lineup.Contender("later", "stock")], timed)
    assert found.best_stock == "stock"
    assert metric_named(found.baselines[0].metrics, "mean TTFT").ratio.value == pytest.approx(0.5)


def test_the_best_stock_is_compared_too():
    for dataset in ("mixed", "saturated"):
        found = judged(dataset, stock=10, patched=4, slow=12, quick=5)
        assert found.best_stock == "quick"
        assert {each.name: each.ratio.value for each in found.baselines[1].metrics}["mean TTFT"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("mixed", "history", "spread", "verdicts"),
    [
        (88, 30, 0.001, ["met", "met", "met"]),
        (91, 35, 0.001, ["missed", "missed", "met"]),
        (88, 30, 0.1, ["undecided", "undecided", "met"]),
        (105, 30, 0.001, ["missed", "met", "missed"]),
    ],
)
def test_a_goal_is_met_only_beyond_the_noise(mixed, history, spread, verdicts):
    found = goals(
        [judged(name, spread, stock=100, patched=ttft) for name, ttft in (("mixed", mixed), ("history", history))]
    )
    assert [each.verdict for each in found] == verdicts
