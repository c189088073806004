"""Reach: the branches and heirs of changed functions that no test has run."""

import json
import re

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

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
