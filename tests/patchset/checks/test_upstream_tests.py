"""Upstream's tests follow the patch."""

import json
import os
import subprocess
import sys

import pytest

from modelcheck.wire.definitions import BUNDLED

HARMLESS = ("x * self.scale", "self.scale * x")
COUNTED = """
import os
import vllm.tower

def test_it():
    with open(os.environ["RUNS"], "a") as runs:
        print(vllm.__version__.count("patchset"), end="", file=runs)
"""


def upstream_tests(project):
    project.run("release")
    reports = sorted(project.root.glob("dist/report-*.json"), key=lambda path: path.stat().st_mtime)
    return json.loads(reports[-1].read_text())["upstream_tests"]


def test_the_nearest_run_first_and_unrelated_ones_not_at_all(zoo):
    (project := zoo()).edit(*HARMLESS)
    found = upstream_tests(project)
    assert found["files"] == ["tests/test_tower.py", "tests/a/test_heir.py"]
    assert (found["passed"], found["skipped"], found["failed_on_stock"], found["left_out"]) == (2, 1, 1, [])


@pytest.mark.parametrize(
    ("new", "test", "cause"),
    [
        ("2", "tests/a/test_heir.py::test_heir", "assert 2 == 3"),
        ("x if x == 3 else __import__('os')._exit(9)", "tests/test_tower.py::test_encode", "ended with status 9"),
        ("x if x == 3 else __import__('pytest').skip()", "tests/test_tower.py::test_encode", "skipped"),
    ],
)
def test_one_that_passes_on_stock_must_pass_patched(zoo, new, test, cause):
    (project := zoo()).edit("x * self.scale", new)
    error = project.run("release", code=1).err
    assert f"pass on stock vLLM and not patched:\n  {test}\n  | " in error
    assert cause in error


def test_the_bound_names_what_it_left_out_and_the_pin_adds_more(zoo):
    slow = "import time\nfrom vllm.tower import Tower\ndef test_slow():\n    time.sleep(1.1)\n    Tower().encode(1)\n"
    project = zoo({f"tests/test_slow_{number}.py": slow for number in range(12)})
    project.edit(*HARMLESS)
    project.checks('upstream_seconds = 1\nupstream_tests = ["tests/a/test_unrelated.py::test_version"]')
    cold = upstream_tests(project)
    assert cold["files"][0] == "tests/a/test_unrelated.py"
    assert cold["left_out"][-1] == "tests/a/test_heir.py"
    assert len(cold["files"]) + len(cold["left_out"]) == 15
    assert upstream_tests(project) == cold
    assert f"the time bound left out {len(cold['left_out'])} further files" in project.run("test").out
    project.checks('upstream_tests = ["tests/test_typo.py"]')
    assert "has no tests/test_typo.py" in project.run("test", code=2).err
    project.checks('upstream_tests = ["tests/test_tower.py::test_typo"]')
    assert "has no test tests/test_tower.py::test_typo" in project.run("test", code=2).err


def test_stocks_results_are_kept_until_something_that_decides_them_changes(zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNS", str(runs := tmp_path / "runs"))
    project = zoo({"tests/test_counted.py": COUNTED})
    project.edit(*HARMLESS)
    project.run("test")
    project.edit("math.pi", "math.e")
    project.run("test")
    assert runs.read_text() == "011"
    monkeypatch.setenv("TORCH_ANYTHING", "1")
    project.run("test")
    assert runs.read_text() == "01101"
    for result in tmp_path.glob("cache/results/*.json"):
        result.write_text(result.read_text().replace("passed", "failed"))
    project.run("test")
    assert runs.read_text() == "0110101"


def test_a_test_that_fails_by_chance_is_named_and_blames_no_patch(zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    project = zoo({"tests/test_counted.py": COUNTED + "    assert open(os.environ['RUNS']).read() == '0'\n"})
    project.edit(*HARMLESS)
    assert "tests/test_counted.py::test_it is unsteady" in project.run("test").out


def test_a_patch_may_change_a_test_with_the_behaviour(zoo):
    project = zoo({"tests/a/test_heir.py": "from vllm.heirs import Heir\ndef test_a(): Heir()\ndef test_b(): Heir()\n"})
    project.edit("x * self.scale", "x + 1")
    project.run("test", code=1)
    project.edit("== 2", "== 3", path="tests/test_tower.py")
    project.edit("def test_b(): Heir()\n", "", path="tests/a/test_heir.py")
    project.edit("def test_new(): import vllm.gpu\n", path="tests/test_new.py")
    out = project.run("test").out
    assert "tests/a/test_heir.py::test_b is removed by the series" in out
    assert "tests/test_new.py::test_new is added by the series, and cannot run here" in out


def test_a_test_that_the_series_adds_must_pass(zoo):
    served = "def serve(): raise OSError('no server')\ndef test_old(): serve()\n"
    project = zoo({"tests/test_served.py": served, "tests/test_cut.py": "import os\ndef test_a(): os._exit(1)\n"})
    project.edit("def test_skips", "def test_total(): assert 1 == 2\n\n\ndef test_skips", path="tests/test_tower.py")
    project.edit("from vllm.tower import total\n", path="tests/test_uncollected.py")
    project.edit("import os\ndef test_crash(): os._exit(3)\n", path="tests/test_crash.py")
    project.edit("def test_old", "def test_as_on_stock(): serve()\ndef test_old", path="tests/test_served.py")
    project.edit("import socket\ndef test_it(): socket.getaddrinfo('hub.invalid', 1)\n", path="tests/test_hub.py")
    project.edit("_exit(1)\n", "_exit(1)\ndef test_b(): assert False\n", path="tests/test_cut.py")
    error = project.run("release", code=1).err.partition("The series adds these tests, and they fail")[2]
    assert sorted(line.strip() for line in error.splitlines() if line.startswith("  tests/")) == [
        "tests/test_crash.py::test_crash",
        "tests/test_cut.py::test_b",
        "tests/test_tower.py::test_total",
        "tests/test_uncollected.py",
    ]
    assert "tests/test_tower.py (see p0.patch)" in error


def test_a_conftest_that_lacks_a_package_says_what_to_do(zoo):
    (project := zoo({"tests/conftest.py": "import tblib\n"})).edit(*HARMLESS)
    error = project.run("test", code=2).err
    assert "No module named 'tblib'" in error
    assert "vllm-patchset lock" in error


def test_pin_adds_the_test_tools_that_upstream_lists(bench, index):
    index.release("2.0", {"requirements/test/cuda.in": b"tblib # for pickling\npytest-asyncio\nlm-eval\n"})
    bench.run("pin", "2.0")
    assert '["pytest", "pytest-asyncio", "tblib"]' in (bench.root / "patches/2.0/pin.toml").read_text()


def test_not_even_a_program_that_a_test_starts_gets_out(zoo, index):
    """The loopback index stands for the outside: the tests' own loopback is another."""
    fetch = f"import urllib.request; urllib.request.urlopen('{index.url}/outside', timeout=5)"
    test = (
        f"import subprocess, sys, vllm.tower\ndef test_it():\n    subprocess.run([sys.executable, '-c', {fetch!r}])\n"
    )
    (project := zoo({"tests/test_download.py": test})).edit(*HARMLESS)
    assert upstream_tests(project)["passed"] == 3
    assert "/simple/outside" not in index.requests


def test_without_namespaces_ip_sockets_are_forbidden():
    script = (
        "from modelcheck.probes.isolation import *\n"
        "forbid_ip_sockets(); socket.socketpair(); socket.socket(socket.AF_UNIX)\n"
        "for family in (socket.AF_INET, socket.AF_INET6):\n"
        "    try: socket.socket(family)\n"
        "    except PermissionError: print('refused')"
    )
    variables = os.environ | {"PYTHONPATH": str(BUNDLED.parent)}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables).split() == [b"refused"] * 2


def last_words(script, *starter):
    variables = os.environ | {"PYTHONPATH": str(BUNDLED.parent), "MODELCHECK_HUB": ""}
    done = subprocess.run([*starter, sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    return done.stderr.strip().rpartition("\n")[2]


def test_a_system_that_cannot_cut_the_tests_off_says_so():
    """A user whom the namespace does not map may make no other, and the kernel takes only so many filters."""
    start = "from modelcheck.probes.isolation import *\n"
    assert "no network namespace" in last_words(start + "enter_own_network()", "unshare", "--user")
    assert "neither network namespaces nor seccomp" in last_words(start + "for _ in range(9999): forbid_ip_sockets()")


@pytest.mark.parametrize(
    "event",
    ["'socket.getaddrinfo', host, 443", "'socket.connect', None, (host, 443)", "'socket.sendto', None, (host, 53)"],
)
def test_the_model_tests_reach_loopback_and_no_other_host(event):
    """Raises the audit event alone; no socket is opened."""
    script = "import sys; from modelcheck.wire.offline import go_offline; go_offline()\n"
    script += f"for host in ('127.0.0.1', '::1', 'localhost', 'example.invalid'): sys.audit({event})"
    assert last_words(script).endswith("run offline, and something tried to reach 'example.invalid'.")


def test_upstreams_tests_are_refused_a_look_up_at_once():
    script = "from modelcheck.probes.upstream_tests import _refuse_other_hosts as refuse\n"
    script += "for host in ('localhost', 'hub.invalid'): refuse('socket.getaddrinfo', (host, 443))"
    assert last_words(script).endswith("This test needs 'hub.invalid', and runs offline.")
