"""It loads: imports, missing names, and attributes that an heir lacks."""

import pytest

UNUSED = "return math.pi, envs.PORT"


def in_unused(*lines):
    return UNUSED, "\n        ".join([*lines, UNUSED])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("import math\n", "import math\nimport vllm.token_buffer\n"), "tower.py:2: ModuleNotFoundError"),
        (("LIMIT = 1", "LIMIT = 1 / 0"), "ZeroDivisionError: division by zero (on importing vllm.tower and"),
        (("LIMIT = 1", "import os; os._exit(7)"), "ended with status 7"),
        (("LIMIT = 1", "LIMIT = ("), "does not parse"),
        (("import math\n", "import math\nfrom vllm.heirs import Heir\n"), "circular import"),
        (("class Tower", "class Spire"), "cannot import name 'Tower'"),
        (("def helper", "def renamed"), "vllm/lazy.py:2: Module `vllm.tower` has no member `helper`"),
        (in_unused("from vllm.token_buffer import Buffer  # type: ignore"), "tower.py:22: Cannot resolve"),
        (in_unused("from .model import volume"), "has no member `volume`"),
        (in_unused("import not_a_library"), "`not_a_library`"),
        (in_unused("print(undefined)"), "`undefined` used when not defined"),
        (in_unused("math.tau_squared"), "has no member `tau_squared`"),
        (in_unused("envs.NEW_SWITCH"), "`vllm.envs.NEW_SWITCH` does not exist"),
        (in_unused("helper(1, strict=True)"), "Argument `strict`"),
        (in_unused("try:", "    print()", "    import vllm.nothing", "except Exception:", "    pass"), "vllm.nothing"),
        (in_unused("try:", "    print(undefined)", "except ImportError:", "    pass"), "`undefined`"),
        (in_unused("self.never_set"), "has no attribute `never_set`"),
        (
            in_unused(
                "try:", "    import vllm.token_buffer", "except ImportError as error:", "    raise OSError from error"
            ),
            "vllm.token_buffer",
        ),
    ],
)
def test_what_does_not_load_is_not_released(zoo, edit, message):
    (project := zoo()).edit(*edit)
    assert message in project.run("release", code=1).err
    assert not (project.root / "dist").exists()


@pytest.mark.parametrize(
    ("edit", "lacking"),
    [
        (("x * self.scale", "self.unused() and x"), ["Borrower"]),
        (("x * self.scale", "x * self.gain", "self.scale = 1", "self.scale = self.gain = 1"), ["Borrower", "Skipper"]),
    ],
)
def test_a_class_that_runs_a_function_needs_its_attributes(zoo, edit, lacking):
    (project := zoo()).edit(*edit)
    lines = [line for line in project.run("test", code=1).err.splitlines() if "runs this line" in line]
    assert sorted(line.split()[1] for line in lines) == [f"vllm.heirs.{name}" for name in lacking]


def test_a_cycle_that_breaks_only_from_its_other_end(zoo):
    project = zoo({"vllm/side.py": "import vllm.tower\n\nX = 1\n"})
    project.edit("LIMIT = 1", "from vllm.side import X")
    assert "(on importing vllm.side)" in project.run("test", code=1).err


def test_a_cycle_that_breaks_from_the_same_end_on_stock_passes(zoo):
    cycle = {"vllm/a.py": "A = 1\nfrom vllm.b import B\n", "vllm/b.py": "import vllm.a\n\nB = 1\n"}
    project = zoo(cycle)
    project.edit("A = 1", "A = 2", path="vllm/a.py")
    project.edit("B = 1", "B = 2", path="vllm/b.py")
    assert "vllm.b does not import on this machine" in project.run("test").out


def test_what_is_absent_by_design_passes(zoo):
    project = zoo()
    project.edit(
        *in_unused(
            *("try:", "    import not_a_library", "except ImportError:", "    pass"),
            "import a_gpu_driver",  # Stock imports it too, elsewhere.
            *("if hasattr(self, 'perhaps'):", "    self.perhaps"),
            "import only_on_a_tpu",
        )
    )
    project.edit("import vllm.gpu\n", path="vllm/new_kernel.py")
    assert "only_on_a_tpu" in (error := project.run("test", code=1).err)
    assert error.count("vllm/tower.py:") == 1
    project.checks('optional_names = ["only_on_a_tpu"]')
    assert "vllm.new_kernel does not import on this machine" in project.run("test").out


def test_an_added_module_that_nothing_imports_must_load(zoo):
    (project := zoo()).edit("import json\n\njson.loads('')\n", path="vllm/new.py")
    assert "JSONDecodeError" in project.run("test", code=1).err
