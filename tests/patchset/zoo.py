"""A tiny vllm 0.20.0, which no adapter serves, with the ways in which the real one's modules hang together."""

from workbench import Workbench, diff

VERSION = "0.20.0"
FILES = {
    "vllm/envs.py": """
PORT: int


def __getattr__(name):
    if name == "PORT":
        return 8000
    raise AttributeError(name)
""",
    "vllm/tower.py": """
import math

from vllm import envs

LIMIT = 1


def helper(x):
    return x


class Tower:
    def __init__(self):
        self.scale = 1

    def encode(self, x, lora=False):
        if lora:
            x = -x
        return x * self.scale

    def unused(self):
        return math.pi, envs.PORT
""",
    "vllm/heirs.py": """
from .tower import Tower


class Heir(Tower):
    pass


class Skipper(Tower):
    def __init__(self):
        self.scale = 1


class Borrower:
    scale = 1
    embed = Tower.encode


class Overrider(Tower):
    def encode(self, x):
        return 0
""",
    "vllm/far.py": """
from vllm.heirs import Heir

Base = Heir


class Grandchild(Base):
    def encode(self, x):
        return super().encode(x)
""",
    "vllm/lazy.py": "def later():\n    from vllm.tower import helper\n\n    return helper\n",
    "vllm/gpu.py": "import a_gpu_driver\n\nfrom vllm.tower import Tower\n\n\nclass OnGpu(Tower):\n    pass\n",
    "tests/__init__.py": "",
    "tests/conftest.py": "import vllm\n",
    "tests/test_tower.py": """
import pytest

from vllm.tower import Tower


def test_encode():
    assert Tower().encode(2) == 2


def test_needs_a_gpu():
    import vllm.gpu


def test_skips():
    pytest.skip()
""",
    "tests/a/test_heir.py": "from vllm.heirs import Heir\n\n\ndef test_heir():\n    assert Heir().encode(3) == 3\n",
    "tests/a/test_unrelated.py": "import vllm\n\n\ndef test_version():\n    assert vllm.__version__\n",
    "requirements/test/cuda.in": "pytest\n",
}


class Zoo(Workbench):
    def __init__(self, root, index, files):
        super().__init__(root, VERSION)
        self.files = {path: text.lstrip("\n") for path, text in (FILES | files).items()}
        index.release(VERSION, {path: text.encode() for path, text in self.files.items()})
        self.pinned = self.run("pin", VERSION)
        self.run("lock")

    def edit(self, *pairs, path="vllm/tower.py", **options):
        """Add a patch that replaces each old text by the new one after it. A new file has one text, its own."""
        old = self.files.get(path)
        new = pairs[0] if old is None else old
        for before, after in zip(pairs[::2], pairs[1::2], strict=False):
            assert before in new
            new = new.replace(before, after)
        self.files[path] = new
        number = len((self.folder / "series").read_text().split())
        self.add(f"p{number}.patch", diff(path, None if old is None else old.encode(), new.encode()), **options)

    def remove(self, path):
        number = len((self.folder / "series").read_text().split())
        self.add(f"p{number}.patch", diff(path, self.files.pop(path).encode(), None))

    def checks(self, text):
        pin = self.folder / "pin.toml"
        pin.write_text(f"{pin.read_text().partition('[checks]')[0]}\n[checks]\n{text}\n")
