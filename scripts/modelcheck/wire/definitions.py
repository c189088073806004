"""Finding and importing the files that define families, scenarios and adapters: the bundled ones and a project's."""

import functools
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

BUNDLED = Path(__file__).parents[1]


class BadDefinition(ValueError):
    """A family, scenario or adapter does not exist, or its file lacks something."""


def file_name(family: str) -> str:
    """The family qwen2.5-vl is in qwen2_5_vl.py."""
    return re.sub(r"\W", "_", family)


def files_in(root: str | Path | None, kind: str) -> dict[str, Path]:
    """The modules and packages in the folder `kind`, by name. Those that begin with `_` are helpers."""
    folder = Path(root, kind) if root else None
    paths = (*folder.glob("*.py"), *folder.glob("*/__init__.py")) if folder else ()
    named = {path.parent.name if path.parent != folder else path.stem: path for path in paths}
    return {name: path for name, path in sorted(named.items()) if not name.startswith(("_", "."))}


@functools.cache
def load(root: str | Path, kind: str, name: str) -> ModuleType:
    """A project's file is imported apart from the bundled ones, so it can build on the one that it replaces."""
    if root == BUNDLED:
        return importlib.import_module(f"modelcheck.{kind}.{name}")
    package = sys.modules.setdefault(f"modelcheck_project_{kind}", ModuleType(f"modelcheck_project_{kind}"))
    package.__path__ = [str(Path(root, kind))]
    return importlib.import_module(f"{package.__name__}.{name}")


def provided(module: ModuleType, name: str, protocol: type) -> Any:
    """The object `name` in `module`, checked to have all that `protocol` declares. mypy does not see a project's."""
    if not hasattr(module, name) or isinstance(value := getattr(module, name), type):
        raise BadDefinition(f"{module.__file__} must set {name} to an instance of a subclass of {protocol.__name__}.")
    members = (member for member in (*protocol.__annotations__, *vars(protocol)) if not member.startswith("_"))
    if missing := [member for member in members if not hasattr(value, member)]:
        raise BadDefinition(f"{module.__file__}: {name} has no `{missing[0]}`, which every {protocol.__name__} needs.")
    return value
