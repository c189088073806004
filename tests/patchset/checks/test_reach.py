"""Reach: the branches and heirs of changed functions that no test has run."""

import ast
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from modelcheck.wire.definitions import BUNDLED
from vllm_patchset.checks.branches import unreached_branches
from vllm_patchset.runner.trace import read_trace
from vllm_patchset.series.reasons import load_reasons, reason_for
from vllm_patchset.system.errors import BadInput

REASON = """
[[unreached]]
file = "vllm/tower.py"
function = "Tower.encode"
what = ["if lora: true", "class vllm.gpu.OnGpu"]
reason = "They need a GPU."
"""


def unreached(project):
    project.run("release")
    report = json.loads(next(project.root.glob("dist/report-*.json")).read_text())
    return {(each["function"], each["what"]): each["reason"] for each in report["reach"]["unreached"]}


def test_upstreams_branches_and_every_heir_are_listed(zoo):
    project = zoo()
    project.edit("x * self.scale", "self.scale * x", "return x\n", '"""Only a docstring."""\n    return x\n')
    project.edit("math.pi", "math.e")
    (project.folder / "reach.toml").write_text(REASON.replace("\n", "\r\n"), encoding="utf-16")
    found = unreached(project)
    # Heir ran it in upstream's test, and Overrider has its own.
    assert {what: reason for (function, what), reason in found.items() if function == "Tower.encode"} == {
        "if lora: true": "They need a GPU.",
        "class vllm.gpu.OnGpu": "They need a GPU.",
        "class vllm.far.Grandchild": None,
        "class vllm.heirs.Borrower": None,
        "class vllm.heirs.Skipper": None,
    }
    assert ("Tower.unused", "any call") in found
    assert {function for function, _ in found} == {"Tower.encode", "Tower.unused"}
    summary = next(project.root.glob("dist/report-*.txt")).read_text()
    assert "vllm/tower.py:17 in Tower.encode: class vllm.heirs.Borrower" in summary
    assert "besides 2 with a reason" in summary


def test_new_code_does_not_hide_under_an_old_reason(zoo):
    (project := zoo()).edit("math.pi", "math.e")
    reasons = project.folder / "reach.toml"
    reasons.write_text(old := REASON.replace("encode", "unused").replace("if lora: true", "any call"))
    out = project.run("test").out
    assert "in Tower.unused: any call" in out
    reasons.write_text(old + re.search(r'Tower.unused takes (code = "\w+")', out)[1])
    project.edit("    def unused(self):\n", '    def unused(self):\n        """Words."""\n        # More.\n')
    assert "in Tower.unused: any call" not in project.run("test").out
    project.edit("math.e", "math.e / 0")
    errors = [project.run("release", code=1).err]
    reasons.write_text(old)
    errors.append(project.run("release", code=1).err)
    for error in errors:
        assert re.search(r'reach.toml:2: code = "\w{8}\+\w{8}" for Tower.unused \(see p0.patch, p2.patch\)', error)


def test_a_file_that_is_not_python_is_named(zoo):
    (project := zoo()).edit("{}\n", path="vllm/configs/new.json")
    assert "vllm/configs/new.json is not Python, and no check follows it" in project.run("test").out


@pytest.mark.parametrize("text", [REASON.replace("They need a GPU.", ""), REASON.replace('["if', '[1, "if'), "[[x]]"])
def test_a_broken_reason(tmp_path, text):
    (tmp_path / "reach.toml").write_text(text)
    with pytest.raises(BadInput, match=r"reach\.toml"):
        load_reasons(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REASON + "reasons = 'x'", r"reach.toml:2: unknown key 'reasons'. Each reason is"),
        (REASON + REASON.replace("what", "wat"), r"reach.toml:8: unknown key 'wat'. Did you mean `what`"),
        (REASON + "optional_names = []", r"It belongs in pin.toml, under \[checks]"),
        (REASON + "[[site]]", "It belongs in budgets.toml"),
        ("code = 'x'" + REASON, r"unknown key 'code'. It belongs in an \[\[unreached]] table"),
        (REASON.replace("[[unreached]]", "[unreached]"), "double brackets"),
        (REASON + "code = 1", "`code` must be a string"),
    ],
)
def test_a_key_that_is_unknown_or_misplaced(tmp_path, text, message):
    (tmp_path / "reach.toml").write_text(text)
    with pytest.raises(BadInput, match=message):
        load_reasons(tmp_path)


@given(st.lists(st.tuples(st.text(), st.text().filter(str.strip), st.none() | st.text()), max_size=4))
def test_reasons_are_read_as_written(tmp_path, rows):
    entries = [
        {"file": "a.py", "function": f"f{number}", "what": [what], "reason": why} | ({"code": code} if code else {})
        for number, (what, why, code) in enumerate(rows)
    ]
    (tmp_path / "reach.toml").write_text(tomlkit.dumps({"unreached": entries}), encoding="utf-8")
    found = [(key[2], each.text, each.code) for key, each in load_reasons(tmp_path).items()]
    assert found == [(what, why, code or None) for what, why, code in rows]


def test_only_classes_are_named_by_a_glob():
    reasons = {("a.py", "f", "class vllm.heirs.*"): "Why.", ("a.py", "f", "if a * b: true"): "Because."}
    labels = ("class vllm.heirs.One", "class vllm.far.Two", "if a * b: true", "if a + b: true")
    assert [reason_for(reasons, "a.py", "f", what) for what in labels] == ["Why.", None, "Because.", None]
    assert reason_for(reasons, "a.py", "g", labels[0]) is None


def traced_labels(folder, source):
    """Run `source` under the tracer, and list the unreached branches of its function `f`."""
    (folder / "subject.py").write_text(source)
    (folder / "trace").write_text("")
    job = {"protocol": 1, "spans": {str(folder / "subject.py"): [[1, 1000]]}, "out": str(folder / "trace")}
    (folder / "job.json").write_text(json.dumps(job))
    command = [
        os.environ.get("TRACED_PYTHON", sys.executable),
        "-B",
        "-m",
        "modelcheck.probes.tracer",
        "job.json",
        "-m",
        "subject",
    ]
    variables = {"PYTHONPATH": str(BUNDLED.parent)}
    printed = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=True).stdout
    trace = read_trace(SimpleNamespace(scratch=folder, in_source=lambda path: "subject"))["subject"]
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
    ],
)
def test_branches(tmp_path, body, arguments, expected):
    source = "def f(x):\n" + "".join(f"  {line}\n" for line in body.split("\n"))
    source += f"for x in {arguments}:\n  try:\n    f(x)\n  except ZeroDivisionError:\n    pass\n"
    assert traced_labels(tmp_path, source)[0] == expected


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
def test_the_report_is_what_the_conditions_themselves_saw(tmp_path, block, seed, calls):
    lines = (f"  {line.replace('NUMBER', str(number))}\n" for number, line in enumerate(block))
    source = (
        f"import random\nfrom contextlib import nullcontext\nrandom.seed({seed})\n"
        "def ask(number):\n  print(number, answer := random.random() < 0.5)\n  return answer\n"
        f"def f(x):\n  x += 0\n{''.join(lines)}for _ in range({calls}):\n  f(0)\n"
    )
    labels, printed = traced_labels(tmp_path, source)
    seen = {tuple(line.lower().split()) for line in printed.splitlines()}
    expected = {
        f"if ask({number}): {answer}"
        for number, _ in seen
        for answer in ("true", "false")
        if (number, answer) not in seen
    }
    asked = tuple(f"if ask({number}):" for number, _ in seen)
    assert {label for label in labels if label.startswith(asked)} == expected
