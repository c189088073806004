"""A wheel that passes works as delivered. Each series here makes many mistakes, since a run takes seconds."""

import re
from functools import partial

import pytest

from fake_vllm import wheel

LIBRARY = {"vllm/bench.py": "import sheets\n\nROWS = 1\n", "vllm/hasher.py": "def digest():\n    return 1\n"}


def problems(project, command="test"):
    """Each line of the refusal, by the patches that it names."""
    found = {}
    for text, patches in re.findall(r"(?m)^  (\S.*) \(see (.*)\)$", project.run(command, code=1).err):
        found.setdefault(patches.replace(".patch", ""), []).append(text)
    return found


def test_a_library_that_only_the_tests_have(zoo, index):
    index.add("Sheets_Lib-1-py3-none-any.whl", wheel("Sheets_Lib", "1", {"sheets.py": b"ROWS = 1\n"}))
    (index.folder / "simple/Sheets_Lib").rename(index.folder / "simple/sheets-lib")
    project = zoo(LIBRARY)
    pin = project.folder / "pin.toml"
    pin.write_text(pin.read_text().replace('["pytest"', '["sheets-lib", "pytest"'))
    project.run("lock")
    project.edit("import math\n", "import math\nimport sheets\n")
    project.edit("    return 1", "    from sheets import ROWS\n\n    return ROWS", path="vllm/hasher.py")
    project.edit("def f():\n    from vllm.bench import ROWS\n", path="vllm/by_way_of_stock.py")
    project.edit("import importlib\n\ndef f():\n    importlib.import_module('sheets')\n", path="vllm/by_string.py")
    project.edit("try:\n    import sheets\nexcept ImportError:\n    sheets = None\n", path="vllm/prepared.py")
    project.edit("ROWS = 1", "ROWS = 2", path="vllm/bench.py")
    project.edit("import iniconfig\n", path="vllm/delivered.py")
    found = problems(project, "release")
    assert {patch: [text.partition(": ")[0] for text in texts] for patch, texts in found.items()} == {
        "p0": ["vllm/tower.py:2"],
        "p1": ["vllm/hasher.py:2"],
        "p2": ["vllm/by_way_of_stock.py:2"],
        "p3": ["vllm/by_string.py:4"],
    }
    assert "`sheets-lib`, which only the tests' environment has" in found["p0"][0]
    project.checks('optional_names = ["sheets-lib"]')
    assert "sheets" not in next(project.run("release").path.parent.glob("requirements-*")).read_text()


CALLED = {
    "vllm/kernels/__init__.py": "from vllm.kernels.ops import *\n",
    "vllm/kernels/ops.py": "def scale(x):\n    pass\ndef shift(x, by):\n    pass\ndef grow(x):\n    pass\n",
    "vllm/rare.py": """
from vllm.kernels import grow, scale, shift


def run(x, model, torch):
    scale(x)
    shift(x, 1)
    grow(x)
    model.embed_pixels(x)
    model.encode(x, 1, 2)
    torch.ops.vllm.fused(x)
""",
    "vllm/vision.py": """
class Module:
    def __call__(self, *args):
        pass


class Vision(Module):
    def forward(self, x):
        return x

    def embed_pixels(self, x):
        return x


class Base:
    def run(self, x):
        return self.hook(x), self.other(x)

    def hook(self, x):
        return x

    def other(self, x):
        return x
""",
    "vllm/user.py": """
from vllm.vision import Base, Vision as Eyes


class User(Base):
    def __init__(self):
        self.vision = Eyes()

    def hook(self, x):
        return self.vision(x)

    def other(self, y):
        return y
""",
    "vllm/fused.py": """
def direct_register_custom_op(**given):
    pass


def fused_impl(x):
    return x


direct_register_custom_op(op_name="fused", op_func=fused_impl)
""",
}


def test_a_call_that_no_longer_fits(zoo):
    project = zoo(CALLED)
    project.edit("scale(x)", "scale(x, factor)", path="vllm/kernels/ops.py")
    project.edit("shift(x, by)", "shift(x)", path="vllm/kernels/ops.py")
    project.edit("grow(x)", "grow(x, by=1)", path="vllm/kernels/ops.py")
    project.edit("forward(self, x)", "forward(self, x, grid)", path="vllm/vision.py")
    project.edit("embed_pixels(self, x)", "embed_pixels(self, x, *, sizes)", path="vllm/vision.py")
    project.edit("hook(self, x)", "hook(self, x, fast=False)", "hook(x)", "hook(x, fast=True)", path="vllm/vision.py")
    project.edit("other(self, y)", "other(self, y, z)", path="vllm/user.py")
    project.edit("fused_impl(x)", "fused_impl(x, out)", path="vllm/fused.py")
    found = problems(project)
    assert {patch: [text.partition(": ")[0] for text in texts] for patch, texts in found.items()} == {
        "p0": ["vllm/rare.py:5"],
        "p1": ["vllm/rare.py:6"],
        "p3": ["vllm/user.py:9"],
        "p4": ["vllm/rare.py:8"],
        "p5": ["vllm/vision.py:16"],
        "p5, p6": ["vllm/vision.py:16"],
        "p7": ["vllm/rare.py:10"],
    }
    assert "does not fit `User.hook`: got an unexpected keyword argument 'fast'" in found["p5"][0]


NAMED = {
    "vllm/models/__init__.py": "from vllm.models.shared import *\n",
    "vllm/models/shared.py": "def pad():\n    pass\n\n\ndef image():\n    pass\n",
    "vllm/models/rare.py": "class Rare:\n    pass\n\n\nclass Kept:\n    pass\n\n\nclass RareConfig:\n    pass\n",
    "vllm/models/gone.py": "class Gone:\n    pass\n",
    "vllm/models/registry.py": """
MODELS = {
    "Rare": ("rare", "Rare"),
    "Kept": ("rare", "Kept"),
    "Gone": ("gone", "Gone"),
}
CONFIGS = dict(rare="RareConfig")
WORKER = "vllm.worker.Worker"
LAZY = {"Engine": "..worker:Engine"}
TEMPLATE = "chat.txt"
KINDS = ["image"]
IS_KEPT = "Kept" in MODELS
""",
    "vllm/chat.txt": "Hello\n",
    "vllm/cli.py": "def main():\n    pass\n",
    "vllm/worker.py": "class Worker:\n    pass\n\n\nclass Engine:\n    def load_now(self):\n        pass\n",
    "vllm/exported.py": '__all__ = ["one"]\n\none = 1\n',
    "vllm/far_away.py": """
from vllm import envs


def run(torch, engine):
    from vllm.models import pad

    torch.ops.vllm.fused(envs.PORT)
    engine.collective_rpc("load_now")
""",
    "vllm/fused.py": CALLED["vllm/fused.py"],
}


def test_a_name_that_is_gone_however_it_is_reached(zoo, monkeypatch):
    scripts = {
        "vllm-0.20.0.dist-info/entry_points.txt": b"[console_scripts]\nvllm = vllm.cli:main\nold = vllm.cli:no\n"
    }
    monkeypatch.setattr("fake_vllm.wheel", partial(wheel, dist_info=scripts))
    project = zoo(NAMED)
    project.edit("class Rare:", "class Rarer:", path="vllm/models/rare.py")
    project.edit("class RareConfig", "class Settings", path="vllm/models/rare.py")
    project.remove("vllm/models/gone.py")
    project.edit("class Worker", "class Labourer", path="vllm/worker.py")
    project.edit("class Engine", "class Motor", path="vllm/worker.py")
    project.remove("vllm/chat.txt")
    project.edit("def pad", "def fill", path="vllm/models/shared.py")
    project.edit('"fused"', '"fused_v2"', path="vllm/fused.py")
    project.edit("one = 1", "two = 2", path="vllm/exported.py")
    project.edit('name == "PORT"', 'name == "API_PORT"', path="vllm/envs.py")
    project.edit("def f(torch):\n    torch.ops._C.newer()\n    torch.ops.aten.add()\n", path="vllm/backport.py")
    project.edit('"Gone"),\n', '"Gone"),\n    "New": ("new", "New"),\n', path="vllm/models/registry.py")
    project.edit("def load_now", "def load", path="vllm/worker.py")
    project.edit("def main", "def start", path="vllm/cli.py")
    # These two are sound: a plain word in a list, and a class renamed in the registry too.
    project.edit("def image", "def picture", path="vllm/models/shared.py")
    project.edit("class Kept", "class KeptModel", path="vllm/models/rare.py")
    project.edit('"Kept"),', '"KeptModel"),', path="vllm/models/registry.py")
    found = {patch: {re.findall(r"`(.*?)`", text)[-1] for text in texts} for patch, texts in problems(project).items()}
    assert found == {
        "p0": {"vllm.models.rare"},
        "p1": {"RareConfig"},
        "p2": {"vllm.models.gone"},
        "p3": {"vllm.worker.Worker"},
        "p4": {"vllm.worker.Engine"},
        "p5": {"vllm/chat.txt"},
        "p6": {"pad"},
        "p7": {"torch.ops.vllm.fused"},
        "p8": {"one"},
        "p9": {"vllm.envs.PORT"},
        "p10": {"torch.ops._C.newer"},
        "p11": {"new"},
        "p12": {"load_now"},
        "p13": {"vllm.cli.main"},
    }


def test_a_data_file_that_no_longer_parses(zoo):
    project = zoo({"vllm/tuned.json": '{"a": 1}\n', "vllm/commented.json": "// 1\n{}\n"})
    project.edit("1}", "1,}", path="vllm/tuned.json")
    project.edit("a = \n", path="vllm/new.toml")
    project.edit("// 1", "// 2", path="vllm/commented.json")
    project.edit("[]\n", path="vllm/sound.json")
    found = {patch: texts[0].split(": ")[:2] for patch, texts in problems(project, "release").items()}
    assert found == {
        "p0": ["vllm/tuned.json does not parse", "JSONDecodeError"],
        "p1": ["vllm/new.toml does not parse", "TOMLDecodeError"],
    }


@pytest.mark.parametrize("when", ["import", "call"])
def test_a_failure_on_every_first_start(zoo, when):
    """It passes if any of these places holds what an earlier start has left."""
    first_start = """
def warm():
    import os, pathlib, tempfile
    places = ["~", ".", tempfile.gettempdir(), os.environ["VLLM_CACHE_ROOT"]]
    marks = [pathlib.Path(each, "warm").expanduser() for each in places + EXTRA]
    was_warm = any(mark.exists() for mark in marks)
    for mark in marks:
        mark.mkdir(parents=True, exist_ok=True)
    assert was_warm, "the cache is cold"
"""
    project = zoo()
    project.edit("X = 1\n", path="vllm/innocent.py")
    if when == "import":
        project.edit("LIMIT = 1", f"EXTRA = []\n{first_start}\nwarm()")
    else:
        extra = "import os\nEXTRA = [os.path.dirname(__file__)]\n"
        project.edit("LIMIT = 1", extra + first_start, "x * self.scale", "warm() or x")
    error = project.run("release", code=1).err
    assert ("the cache is cold" in error, "(see p1.patch)" in error, "p0.patch" in error) == (True, True, False)
