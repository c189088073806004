import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from vllm_patchset.index import Index
from vllm_patchset.series import read_names


def tool(root, *args):
    return subprocess.run([sys.executable, "-m", "vllm_patchset", "-C", root, *args], capture_output=True, text=True)


def table_rows(markdown):
    return re.findall(r"^\| `(\S+)` \| (\d+) \| (\d+) \|$", markdown, re.MULTILINE)


def documented_pins(project):
    """The sections of docs/patches.md, by vLLM version."""
    sections = re.split(r"^## ", (project.root / "docs/patches.md").read_text(), flags=re.MULTILINE)
    found = {section.split()[1]: section for section in sections if section.startswith("vLLM ")}
    assert project.roles()["default"] in found
    return found


@pytest.fixture
def copy(project, tmp_path):
    """The series in a folder of its own, so that nobody's checkout is touched."""
    shutil.copytree(project.patches, tmp_path / "patches")
    yield tmp_path
    shutil.rmtree(tmp_path / "dist", ignore_errors=True)


def test_release(project, copy, pin):
    done = tool(copy, "release", "--pin", pin.version)
    assert done.returncode == 0, done.stderr
    wheel = Path(done.stdout.splitlines()[-1])
    assert list((copy / "dist").iterdir()) == [wheel]
    assert "0 that no test runs" in done.stdout
    assert "has no proof" not in done.stdout
    assert "fail on stock too" not in done.stdout
    assert (
        wheel.read_bytes()
        == Path(tool(copy, "build", "--pin", pin.version, "--out", copy / "dist/2").stdout.strip()).read_bytes()
    )

    with zipfile.ZipFile(wheel) as ours, zipfile.ZipFile(Index().fetch(pin.wheel_for_this_machine())) as theirs:
        members = [
            {(info.filename, info.CRC, info.compress_size) for info in each.infolist()} for each in (ours, theirs)
        ]
    changed = {name for name, _, _ in members[0] ^ members[1] if ".dist-info/" not in name}
    patched = subprocess.check_output(["git", "diff", "--name-only", "upstream"], cwd=copy / ".work" / pin.version)
    assert changed == {*patched.decode().split(), "vllm/_version.py"}

    measured = re.findall(r"^(\S+) +(\d+) +(\d+)$", done.stdout, re.MULTILINE)
    if pin.version == project.roles()["default"]:
        assert table_rows((project.root / "README.md").read_text()) == measured
    # A pin that the nightly has just made has no section yet.
    if section := documented_pins(project).get(pin.version):
        assert table_rows(section) == measured
        assert set(re.findall(r"`(\S+)`: (\d+) to (\d+)", section)) <= set(measured)
        assert {
            name for name in read_names(pin.folder) if f"| `{name.removesuffix('.patch')}` |" not in section
        } == set()


def test_a_planted_sync_stops_the_release(copy):
    file = Path(tool(copy, "apply", "--pin", "0.11.0").stdout.strip(), "vllm/model_executor/models/qwen3_vl.py")
    lines = file.read_text().splitlines(keepends=True)
    number = lines.index("        hidden_states = hidden_states + pos_embeds\n") + 1
    lines.insert(number - 1, "        pos_embeds.sum().item()\n")
    file.write_text("".join(lines))
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *identity, "commit", "--no-verify", "-qam", "Plant a sync"], cwd=file.parent, check=True)
    assert tool(copy, "export", "--pin", "0.11.0").returncode == 0

    done = tool(copy, "release", "--pin", "0.11.0")
    assert done.returncode == 1, done.stderr
    assert f"a new sync at vllm/model_executor/models/qwen3_vl.py:{number} in forward: 1 x item" in done.stderr
    assert not (copy / "dist").exists()
