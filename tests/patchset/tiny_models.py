"""Model tests for the tiny vllm, so that `release` and the nightly run end to end in seconds.

Its one scenario counts a sync for each line of vllm/model.py that calls `.tolist()` or `.item()`.
"""

import functools
import importlib.metadata

import tiny_engines
from fake_vllm import wheel

FILES = {
    "modelcheck/__init__.py": "",
    "modelcheck/fixtures.py": "",
    "modelcheck/smoke.py": "import vllm.model",
    "modelcheck/upstream.py": """
def pytest_addoption(parser):
    parser.addoption("--upstream")

def pytest_configure(config):
    config.args = [config.getoption("--upstream")]
""",
    "modelcheck/measure.py": """
import inspect, json, os, sys
import vllm.model

sites = [
    {"file": "vllm/model.py", "line": number, "function": name, "op": "item", "count": 1}
    for name, function in inspect.getmembers(vllm.model, inspect.isfunction)
    for number, line in enumerate(inspect.getsourcelines(function)[0], function.__code__.co_firstlineno)
    if ".tolist()" in line or ".item()" in line
]
about = {"device": os.environ["MODELCHECK_DEVICE"], "torch": "none", "covers": "text.", "stand_ins": ["everything"]}
open(sys.argv[1], "w").write(json.dumps(about | {"counts": {"only": {"sites": sites}}}))
""",
    "test_model.py": """
import inspect
import pytest
import vllm.model

def test_area():
    assert round(vllm.model.area(2), 2) == 12.57

@pytest.mark.proof
def test_image():
    assert "tolist" not in inspect.getsource(vllm.model.process_image)

@pytest.mark.proof
def test_video():
    assert "tolist" not in inspect.getsource(vllm.model.process_video)
""",
}


@functools.cache
def _repacked(name):
    """A wheel of a package that is installed here, for the loopback index."""
    installed = importlib.metadata.distribution(name)
    files = {
        str(path): path.read_binary() for path in installed.files if path.suffix == ".py" and ".." not in path.parts
    }
    return f"{name}-{installed.version}-py3-none-any.whl", wheel(name, installed.version, files)


def equip(bench, index):
    for path, text in (FILES | tiny_engines.FILES).items():
        (bench.root / "tests/models" / path).parent.mkdir(parents=True, exist_ok=True)
        (bench.root / "tests/models" / path).write_text(text)
    add_test_tools(index)


def add_test_tools(index):
    needed = ["pluggy", "iniconfig", "packaging", "pygments"]
    for name in ("pytest", *needed):
        index.add(*_repacked(name))
    index.add("helper-1.0-py3-none-any.whl", wheel("helper", "1.0", {}, needed))
