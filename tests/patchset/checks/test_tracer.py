"""What the tracer sees of branches, in its form for each Python."""

import ast
import os
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelcheck.wire.definitions import BUNDLED
from modelcheck.wire.messages import TracerJob
from modelcheck.wire.protocol import dumps
from vllm_patchset.checks.branches import unreached_branches
from vllm_patchset.index.uv_tool import uv_binary
from vllm_patchset.runner.trace import read_trace


@pytest.fixture(scope="module", params=["3.11", os.environ.get("TRACED_PYTHON", ">=3.12")])
def python(request):
    find = [uv_binary(), "python", "find", "--no-project", "--no-python-downloads", request.param]
    return subprocess.check_output(find, text=True).strip()


def trace_of(python, folder, source):
    """And what `source` has printed."""
    (folder / "subject.py").write_text(source)
    (folder / "trace").write_text("")
    (folder / "job.json").write_text(dumps(TracerJob({str(folder / "subject.py"): [[1, 1000]]}, str(folder / "trace"))))
    command = [python, "-B", "-S", "-m", "modelcheck.probes.tracer", "job.json", "-m", "subject"]
    variables = {"PYTHONPATH": str(BUNDLED.parent)}
    printed = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=True).stdout
    return read_trace(SimpleNamespace(scratch=folder, in_source=lambda path: "subject"))["subject"], printed


def traced_labels(python, folder, source):
    """Run `source` under the tracer, and list the unreached branches of its function `f`."""
    trace, printed = trace_of(python, folder, source)
    (function,) = (node for node in ast.parse(source).body if getattr(node, "name", "") == "f")
    return [label for _, label in unreached_branches(function, trace)], printed


@pytest.mark.parametrize(
    ("body", "arguments", "expected"),
    [
        ("return 1", [], ["any call"]),
        ("if x:\n  if x > 1:\n    return 1\nreturn 2", [0], ["if x: true"]),
        ("if x:\n  return 1\nreturn 2", [1], ["if x: false"]),
        ("if x: return 1\nreturn 2", [1], ["if x: false"]),
        ("if x:\n  print()", [1], ["if x: false"]),
        ("if x:\n  print()", [0, 1], []),
        ("if 1 / x:\n  print()", [0, 1], ["if 1 / x: false"]),
        ("if x == 1:\n  pass\nelif x == 2:\n  pass\nelse:\n  pass", [1, 3], ["if x == 2: true"]),
        ("return 1 if x else None", [1], ["... if x else: false"]),
        ("return [1 if y else 2 for y in [x]]", [0], ["... if y else: true"]),
        ("for y in range(x):\n  if y:\n    continue\nelse:\n  pass", [1], ["if y: true"]),
        ("for y in range(x):\n  pass", [0], ["for y in range(x)"]),
        ("try:\n  1 / x\nexcept ZeroDivisionError:\n  pass\nelse:\n  print()", [1], ["except ZeroDivisionError"]),
        ("match x:\n  case 0:\n    pass\n  case _:\n    return 1 if x else 2", [1], ["case 0", "... if x else: false"]),
        ("def g():\n  return 1\nreturn lambda y: y", [1], ["def g", "lambda y"]),
        ("import os\nif os.fork():\n  os.wait()\nelse:\n  os._exit(0)", [1], []),
        ("if x:\n  f(0)\n  print()\nprint()", [1], []),
        ("def g():\n  return 0\nif g():\n  pass\nprint()", [1], ["if g(): true"]),
        ("def g():\n  return 1\nif g():\n  pass\nprint()", [1], ["if g(): false"]),
        ("try:\n  if 1 / x:\n    print()\nexcept ZeroDivisionError:\n  pass", [0, 1], ["if 1 / x: false"]),
        ("if all(y for y in [x]):\n  return 1\nreturn 2", [1], ["if all((y for y in [x])): false"]),
        ("if (lambda: x)():\n  return 1\nreturn 2", [1], ["if (lambda: x)(): false"]),
        ("if [y for y in [x]]:\n  return 1\nreturn 2", [1], ["if [y for y in [x]]: false"]),
        ("if {y for y in [x] if y}:\n  return 1", [0, 1], []),
        (
            "try:\n  if [1 / y for y in [x]]:\n    print()\nexcept ZeroDivisionError:\n  pass",
            [0, 1],
            ["if [1 / y for y in [x]]: false"],
        ),
    ],
)
def test_branches(python, tmp_path, body, arguments, expected):
    source = "def f(x):\n" + "".join(f"  {line}\n" for line in body.split("\n"))
    source += f"for x in {arguments}:\n  try:\n    f(x)\n  except ZeroDivisionError:\n    pass\n"
    assert traced_labels(python, tmp_path, source)[0] == expected


def test_an_error_that_passes_through_finally_has_not_run_its_last_branch(python, tmp_path):
    source = "def f(x):\n  try:\n    1 / x\n  finally:\n    if x:\n      return x\n"
    source += "try:\n  f(0)\nexcept ZeroDivisionError:\n  pass\n"
    assert "if x: true" in traced_labels(python, tmp_path, source)[0]


blocks = st.recursive(
    st.sampled_from([["x += 0"], ["return"], ["pass"]]),
    lambda inner: st.one_of(
        inner.map(lambda body: ["if ask(NUMBER):", *(f"  {line}" for line in body)]),
        st.tuples(inner, inner).map(lambda pair: [*pair[0], *pair[1]] if pair[0][-1] != "return" else pair[0]),
        st.tuples(inner, inner).map(
            lambda pair: [
                "if ask(NUMBER):",
                *(f"  {line}" for line in pair[0]),
                "else:",
                *(f"  {line}" for line in pair[1]),
            ]
        ),
        inner.map(lambda body: ["for _ in range(2):", *(f"  {line}" for line in body)]),
        inner.map(lambda body: ["with nullcontext():", *(f"  {line}" for line in body)]),
    ),
    max_leaves=8,
)


@settings(max_examples=40)
@given(blocks, st.integers(0, 99), st.integers(1, 3))
def test_the_report_is_what_the_conditions_themselves_saw(python, tmp_path, block, seed, calls):
    lines = (f"  {line.replace('NUMBER', str(number))}\n" for number, line in enumerate(block))
    source = (
        f"import random\nfrom contextlib import nullcontext\nrandom.seed({seed})\n"
        "def ask(number):\n  print(number, answer := random.random() < 0.5)\n  return answer\n"
        f"def f(x):\n  x += 0\n{''.join(lines)}for _ in range({calls}):\n  f(0)\n"
    )
    labels, printed = traced_labels(python, tmp_path, source)
    seen = {tuple(line.lower().split()) for line in printed.splitlines()}
    expected = {
        f"if ask({number}): {answer}"
        for number, _ in seen
        for answer in ("true", "false")
        if (number, answer) not in seen
    }
    asked = tuple(f"if ask({number}):" for number, _ in seen)
    assert {label for label in labels if label.startswith(asked)} == expected


TWO_AT_ONCE = {
    "generators": """
def f(x):
    if (yield x):
        x += 1
    yield x
one, other = f(1), f(2)
next(one), next(other), one.send(True), other.send(True)
""",
    "coroutines": """
import asyncio
async def f(x):
    if await asyncio.sleep(0, True):
        await asyncio.sleep(0)
    return x
async def both():
    await asyncio.gather(f(1), f(2))
asyncio.run(both())
""",
    "cancelled": """
import asyncio
async def f(wait):
    try:
        if await asyncio.sleep(wait, True):
            print()
    except asyncio.CancelledError:
        pass
async def both():
    late = asyncio.create_task(f(60))
    await f(0)
    late.cancel()
    await late
asyncio.run(both())
""",
    "threads": """
import threading
in_test, go_on = threading.Event(), threading.Event()
def f(tell, wait):
    if not tell() and wait():
        print()
    return tell
(other := threading.Thread(target=f, args=(in_test.set, go_on.wait))).start()
in_test.wait()
f(print, in_test.wait)
go_on.set()
other.join()
""",
}


@pytest.mark.parametrize("kind", TWO_AT_ONCE)
def test_a_condition_that_waits_for_another_call_has_not_been_false(python, tmp_path, kind):
    (label,), _ = traced_labels(python, tmp_path, TWO_AT_ONCE[kind])
    assert label.endswith(": false")


def test_each_class_and_scenario_is_noted_until_the_tracer_stops(python, tmp_path):
    source = """\
class Tower:
    def encode(self):
        yield
import os
from modelcheck.probes import tracer
for name in ("One", "Two", "Late"):
    if name == "Late":
        tracer.stop()
    os.environ["MODELCHECK_SCENARIO"] = name
    list(type(name, (Tower,), {})().encode())
"""
    trace, _ = trace_of(python, tmp_path, source)
    assert (trace.classes[2], trace.scenarios[2]) == ({"__main__.One", "__main__.Two"}, {"One", "Two"})
