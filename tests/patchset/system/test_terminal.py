"""No text that the tool prints can command the terminal."""

import os
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from vllm_patchset.system.terminal import visible
from workbench import FASTER_DIFF, HEADER, diff


@given(st.binary().map(os.fsdecode) | st.text(st.characters(categories=["Cc", "Cs", "Ll"])))
def test_no_control_code_gets_through(text):
    arriving = visible(text).encode(errors="surrogateescape").decode(errors="replace")
    assert {each for each in arriving if unicodedata.category(each) == "Cc"} <= {"\n", "\t"}


def test_text_and_paths_stay_as_they_are():
    text = "my prøject/\udcff 図\t👩‍💻\n"
    assert visible(text) == text
    assert visible("\udcc2\udc9b2J") == r"\x9b2J"  # Two bytes of a path that the locale did not decode.


def test_a_subject_keeps_to_its_row(bench):
    header = HEADER.replace("{subject}", "=?utf-8?q?Fast=1B[2K=0D=C2=9B1A=0Aforged.patch?=")
    bench.add("faster.patch", FASTER_DIFF, header)
    assert bench.run("list").out.splitlines()[-1].endswith(r"Fast\x1b[2K\r\x9b1A\nforged.patch")


def test_problems_and_errors_are_text_too(bench):
    bench.add("odd.patch", diff("vllm/\x1b]0;title\x07.py", b"A\n", b"B\n"))
    for printed in (bench.run("lint", code=1).out, bench.run("build", code=1).err):
        assert r"vllm/\x1b]0;title\x07.py does not exist" in printed
    assert "\x1b" not in bench.run("list", "\x1b[2J", code=2).err
