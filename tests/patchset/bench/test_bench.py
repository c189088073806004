import json
import math
import random
import re
import signal
import sys

import pytest

from vllm_patchset.bench.intervals import SAME, median_ratio, student_t
from vllm_patchset.bench.metrics import Request, ServerRun, compare_runs
from workbench import is_running, wait_until


@pytest.mark.parametrize(("freedom", "tabled"), [(2, 4.303), (4, 2.776), (10, 2.228), (120, 1.980)])
def test_student_t_matches_the_tables(freedom, tabled):
    assert student_t(0.95, freedom) == pytest.approx(tabled, abs=1e-3)


@pytest.mark.parametrize("freedom", [0, 1, 5])
def test_student_t_refuses_what_its_series_does_not_cover(freedom):
    with pytest.raises(ValueError, match="even"):
        student_t(0.95, freedom)


@pytest.mark.parametrize(("count", "low", "high"), [(5, 0, math.inf), (6, 1, 6), (15, 4, 12)])
def test_the_medians_interval_is_the_sign_tests(count, low, high):
    ratio = median_ratio(range(count, 0, -1))
    assert (ratio.value, ratio.low, ratio.high) == ((count + 1) / 2, low, high)


def noisy_runs(seed, rounds, factor, drift):
    """Requests that differ from each other, and servers that differ by `drift` from start to start."""
    generator = random.Random(seed)
    sizes = [generator.lognormvariate(0, 0.5) for _ in range(20)]

    def run(scale):
        def seconds(size):
            return scale * size * generator.lognormvariate(0, 0.03)

        return ServerRun(2 * scale, tuple(Request(9, 3, seconds(s), (seconds(s), seconds(s))) for s in sizes))

    return [run(side * generator.lognormvariate(0, drift)) for side in (1, factor) * rounds]


@pytest.mark.parametrize(("rounds", "drift"), [(2, 0.001), (2, 0.1), (3, 0.02)])
def test_equal_servers_are_seldom_called_different(rounds, drift):
    verdicts = [{metric.verdict for metric in compare_runs(noisy_runs(seed, rounds, 1, drift))} for seed in range(20)]
    assert sum(found != {SAME} for found in verdicts) <= 1


def test_a_gain_of_a_tenth_is_found():
    metrics = {metric.name: metric for metric in compare_runs(noisy_runs(0, 3, 0.9, 0.005))}
    assert metrics["mean TTFT"].verdict == metrics["request throughput"].verdict == "better"
    assert metrics["mean TTFT"].ratio.low < 0.9 < metrics["mean TTFT"].ratio.high


@pytest.fixture
def serve(locked, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    yield "bench", "serve", "--model", tmp_path / "model", "--requests=5", "--rounds=2"
    pids = (tmp_path / "pids").read_text().split()
    wait_until(lambda: not any(map(is_running, pids)))


def test_serve_gives_a_table_json_and_a_plot(locked, serve, monkeypatch):
    monkeypatch.setenv("FAULT", "is fast")
    out = locked.run(*serve).out
    assert out.splitlines()[-1] == "Result: mean TTFT is better; median TTFT is better; P99 TTFT is better."
    data = json.loads((locked.root / ".work/bench/serve.json").read_text())
    assert data["order"] == ["stock", "patched", "stock", "patched"]
    figures = {metric["name"]: (round(metric["stock"], 6), round(metric["patched"], 6)) for metric in data["metrics"]}
    assert (figures["mean TTFT"], figures["P99 TPOT"], figures["request throughput"]) == (
        (200, 100),
        (10, 10),
        (2.5, 2.5),
    )
    assert (locked.root / ".work/bench/serve.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = locked.run(*serve, "--against=stock")
    assert result.out.endswith("Result: no measurable difference.\n")
    assert "vllm-patchset[plot]" in result.err
    assert not (locked.root / ".work/bench/serve.png").exists()


def test_a_failed_request_is_reported_and_in_no_figure(locked, serve, monkeypatch):
    monkeypatch.setenv("FAULT", "refuses")
    data = json.loads(locked.run(*serve, "--json", code=1).out)
    assert [(each["run"], each["build"], each["request"]) for each in data["failures"]] == [
        (2, "patched", 3),
        (4, "patched", 3),
    ]
    assert data["compared_requests"] == 4
    assert [metric["ratio"]["value"] for metric in data["metrics"]] == pytest.approx([1] * 12)


@pytest.mark.parametrize(
    ("fault", "messages"),
    [
        ("does not start", ["patched server died as it started", "no such kernel"]),
        ("dies", ["patched server died under load", "out of memory"]),
        ("refuses all", ["No request has succeeded", "500"]),
    ],
)
def test_a_broken_server_gives_no_result(locked, serve, monkeypatch, fault, messages):
    monkeypatch.setenv("FAULT", fault)
    result = locked.run(*serve, code=1)
    assert (result.out, [message for message in messages if message not in result.err]) == ("", [])


def test_a_client_that_fails_or_a_process_that_stalls_gives_no_result(locked, serve, monkeypatch):
    monkeypatch.setenv("FAULT_OF_CLIENT", "1")
    assert re.search(r"(?s)serve` failed on the stock server.*no such data set", locked.run(*serve, code=1).err)
    monkeypatch.setenv("STALLS", "1")
    for words, what in ((serve, "The run of the stock server"), (("bench", "host"), "The benchmark of stock vLLM")):
        result = locked.run(*words, "--time-limit=1", code=1)
        assert (result.out, f"{what} was stopped after 1 s" in result.err) == ("", True)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_server_outlives_the_tool(locked, serve, tmp_path, monkeypatch, how, code):
    monkeypatch.setenv("FAULT", "hangs")
    monkeypatch.setenv("REACHED", str(tmp_path / "reached"))
    process = locked.spawn(*serve)
    wait_until((tmp_path / "reached").exists)
    assert is_running((tmp_path / "pids").read_text().split()[-1])
    process.send_signal(how)
    assert process.wait(60) == code


def test_the_reference_workload_needs_a_gpu(locked):
    assert "tiny:qwen3-vl" in locked.run("bench", "serve", code=3).err


def test_micro_interleaves_and_reports_ratios(locked, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNS", str(tmp_path / "turns"))
    quick, slow = json.loads(locked.run("bench", "micro", "--json", "--rounds=6").out)["cases"]
    assert (quick["speedup"]["value"], quick["verdict"], quick["relative_to"]["floor"]["value"]) == (4, "faster", 2)
    assert (slow["verdict"], slow["stock"]["operations"], slow["patched"]["operations"]) == ("slower", 9, 1)
    assert (tmp_path / "turns").read_text() == ("abf" + "abffba" * 3) * 2
    out = locked.run("bench", "micro", "--only=QUICK", "--against=stock").out
    assert SAME in out
    assert "slow" not in out
    assert "quick small float32" in locked.run("bench", "micro", "--only=other", code=2).err
    monkeypatch.setenv("FAULT", "1")
    assert "broken case" in locked.run("bench", "micro", code=1).err


def test_host_reports_ratios_and_what_did_not_run(locked, monkeypatch):
    result = json.loads(locked.run("bench", "host", "--json", "--rounds=6").out)
    small, large = result["cases"]
    assert (small["speedup"]["value"], small["floor"]["ratio"]["value"], small["rust"]["ratio"]["value"]) == (4, 2, 0.5)
    assert (small["dtype"], small["stock"]["bytes_sent"], small["patched"]["stages"]["decode"]) == ("bfloat16", 1200, 1)
    assert large["rust"] is None
    assert ["it answers 400" in result["not_run"][0], "too long" in result["not_run"][1]] == [True, True]
    out = locked.run("bench", "host", "--only=SMALL", "--against=stock").out
    assert SAME in out
    assert "large" not in out
    assert "Nothing was timed" in locked.run("bench", "host", "--only=other", code=2).err
    assert "They are tiny, small." in locked.run("bench", "host", "--model=real-size:other", code=2).err
    out = locked.run("bench", "host", "--model=real-size:all").out
    assert re.search(r"All models\n.*\nsmall JPEG +2 +4.00 ", out)
    monkeypatch.setenv("FAULT", "small JPEG")
    assert "the patched one refuses it" in locked.run("bench", "host", code=1).err
    monkeypatch.setenv("FAULT", "real-size:tiny")
    assert "the patched one does not: no such processor" in locked.run("bench", "host", code=1).err


def test_load_compares_rates_and_needs_a_model_that_takes_pictures(locked):
    (level,) = json.loads(locked.run("bench", "load", "--model=tiny:tiny", "--clients=2", "--json").out)["levels"]
    assert (level["clients"], level["stock"]["per_second"], level["speedup"]["value"]) == (2, 20, 3)
    assert "tiny:text takes no pictures" in locked.run("bench", "load", "--model=tiny:text", code=2).err
    assert "names no family" in locked.run("bench", "load", "--model=real-size:typo", code=2).err
