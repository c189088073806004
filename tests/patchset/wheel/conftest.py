"""An overlay, and the official files for it."""

import pytest

from fake_vllm import MODEL, FakeIndex, wheel
from overlaid import BINARY, OFFICIAL, PATCHED, SCRIPT, SHIPPED, SOURCE, Built, unpacked
from vllm_patchset.wheel.overlay.program.main import run
from workbench import Workbench, diff, use_only


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A series that changes a file, adds one package, removes another, and puts a folder in a file's place."""
    folder = tmp_path_factory.mktemp("overlay")
    index, bench = FakeIndex(folder / "index"), Workbench(folder / "project")
    index.release("1.0", SOURCE, tags=[])
    index.add(OFFICIAL, wheel("vllm", "1.0", SHIPPED | BINARY, ["helper"], SCRIPT))
    (helper := folder / "helper-1-py3-none-any.whl").write_bytes(wheel("helper", "1", {}, ["vllm==1.0"]))
    with pytest.MonkeyPatch.context() as patch:
        use_only(index, patch, folder / "cache")
        bench.run("pin", "1.0")
        bench.add("limit.patch", diff("vllm/model.py", MODEL, PATCHED) + diff("vllm/new/a,b.py", None, b"X = 1\n"))
        bench.add("drop.patch", b"".join(diff(path, data, None) for path, data in SOURCE.items()))
        bench.add("folder.patch", diff("vllm/table/one", None, b"in a folder\n"))
        made = Built(index.file(OFFICIAL), helper, bench.run("build").path, bench.run("overlay").path)
    index.close()
    return made


@pytest.fixture
def site(built, tmp_path):
    return unpacked(built.official, tmp_path / "site pâckages")


@pytest.fixture
def overlay(built, site, capsys):
    """Runs the overlay on `site` in this process, and returns what it printed."""

    def call(*words, code=0):
        found = run(built.overlay, ["--target", str(site), *words])
        printed = "".join(capsys.readouterr())
        assert found == code, printed
        return printed

    return call
