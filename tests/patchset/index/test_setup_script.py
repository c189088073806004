"""The index from which the scripts install the tool."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from company import EXTRA, MAIN, TOKEN, add
from vllm_patchset.index.uv_tool import uv_binary

pytestmark = pytest.mark.usefixtures("outside")
ROOT = Path(__file__).parents[3]


@pytest.fixture
def set_up(tmp_path, extra):
    """Sources scripts/setup.sh in a repository whose tool is `ours`, which only the extra index has."""
    add(extra, "ours", "1.0")
    for folder in ("scripts", "bin", "site"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "scripts/setup.sh", tmp_path / "scripts")
    (tmp_path / "scripts/tool.txt").write_text("ours\n")
    # Installing pip into each environment would take seconds.
    (tmp_path / "site/pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
    (tmp_path / "bin/python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@" --without-pip\n')
    (tmp_path / "bin/python3").chmod(0o755)
    for program in ("git", "grep", "cat", "dirname", "realpath", "touch"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))

    def run(*, with_uv):
        if with_uv:
            (tmp_path / "bin/uv").symlink_to(uv_binary())
        variables = os.environ | {"PATH": str(tmp_path / "bin"), "PYTHONPATH": str(tmp_path / "site"), "PYTHON": ""}
        del variables["PIP_INDEX_URL"]
        command = [shutil.which("bash"), "-euo", "pipefail", "-c", "extras=; source scripts/setup.sh"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == (0 if any(tmp_path.glob(".venv/lib/*/site-packages/ours-*")) else 3), done.stderr
        return done

    return run


@pytest.mark.parametrize(
    ("settings", "with_uv"),
    [({"config/uv/uv.toml": EXTRA}, True), ({"UV_DEFAULT_INDEX": "our-own={extra}"}, False)],
)
def test_the_scripts_set_up_from_uvs_index(set_up, extra, configure, settings, with_uv):
    extra.require_password("me", "s3cr/et")
    configure(settings | {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "s3cr/et"}, extra=extra.url)
    assert set_up(with_uv=with_uv).returncode == 0


@pytest.mark.parametrize(("name", "with_uv"), [("pip.conf", False), ("UV_DEFAULT_INDEX", True)])
def test_the_scripts_show_no_token(set_up, configure, name, with_uv):
    url = f"http://me:s3cret@127.0.0.1:1/{TOKEN}/simple"
    configure({name: url if with_uv else f"[global]\nretries = 1\nindex-url = {url}", "UV_HTTP_RETRIES": "0"})
    printed = set_up(with_uv=with_uv).stderr
    assert "/****" in printed
    assert not re.search(f"{TOKEN}|s3cret", printed)


def test_the_scripts_do_not_take_the_public_index_for_want_of_uv(set_up, extra, configure):
    configure({"UV_INDEX": extra.url})
    assert "UV_INDEX names an index for uv, which is not on PATH" in set_up(with_uv=False).stderr


def test_the_scripts_say_when_pips_index_wins(set_up, index, extra, configure):
    configure({"pip.conf": f"[global]\nindex-url = {extra.url}", "uv.toml": MAIN}, main=index.url)
    done = set_up(with_uv=True)
    assert (done.returncode, index.requests) == (0, [])
    assert "uv.toml is not used" in done.stderr
