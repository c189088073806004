"""Making room on a hosted runner."""

import os
import re
import subprocess
from pathlib import Path

import pytest

GITHUB = Path(__file__).parents[3] / ".github"


@pytest.mark.parametrize(("needed", "kept"), [(13, "abc"), (25, "c"), (45, "")])
def test_folders_go_until_there_is_room(tmp_path, needed, kept):
    """This df reports 13 GB, and 10 more for each folder that is gone."""
    for name in "abc":
        (tmp_path / "tools" / name).mkdir(parents=True)
    (tmp_path / "df").write_text('#!/bin/sh\necho Avail; echo " $((43 - 10 * $(ls tools | wc -l)))GB"\n')
    (tmp_path / "df").chmod(0o755)
    command = [GITHUB / "actions/prepare/free-disk", str(needed), "missing", "tools/a", "tools/b", "tools/c"]
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert {path.name for path in (tmp_path / "tools").iterdir()} == set(kept)
    assert ("::warning::" in output) == (needed > 43)


def test_the_real_df_is_understood(tmp_path):
    output = subprocess.check_output([GITHUB / "actions/prepare/free-disk", "0"], cwd=tmp_path, text=True)
    assert re.fullmatch(r"\d+ GB of disk are free.\n", output)
