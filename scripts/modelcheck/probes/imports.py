"""`python -m modelcheck.probes.imports JOB.json OUT.json`: import modules, and describe the classes in them."""

import gc
import importlib
import inspect
import itertools
import json
import math
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from modelcheck.probes import tracer
from modelcheck.probes.classes import functions_of, missing_attributes
from modelcheck.probes.delivered import HiddenLibraries
from modelcheck.probes.forks import in_forks
from modelcheck.wire.first_start import start_afresh
from modelcheck.wire.messages import Imported, ImportFailure, ImportJob, LoadedClass
from modelcheck.wire.protocol import dumps, loads
from modelcheck.wire.settings import SETTINGS


def _failure(module: str, hidden: HiddenLibraries) -> tuple[ImportFailure | None, bool]:
    """And whether it is for want of a hidden library, whose name is then the error."""
    try:
        importlib.import_module(module)
    except BaseException as error:
        traceback.print_exc()
        frames = [each for each in traceback.extract_tb(error.__traceback__) if "/vllm/" in each.filename]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        library = hidden.behind(error)
        return ImportFailure(library or f"{type(error).__name__}: {error}", place), bool(library)
    return None, False


def _undelivered(imports: Sequence[str], hidden: HiddenLibraries) -> dict[str, str]:
    """`from a import b` may name a module or anything else, so each start of a dotted name is imported."""
    found = dict[str, str]()
    for dotted in imports:
        try:
            for name in itertools.accumulate(dotted.split("."), "{}.{}".format):
                importlib.import_module(name)
        except BaseException as error:
            found |= {dotted: library} if (library := hidden.behind(error)) else {}
    return found


def _resolve(dotted: str) -> tuple[str, bool | None]:
    """The start of `dotted` up to the first part that is no module, and whether it exists. None if that is unknown."""
    name, found = "", None
    for part in dotted.split("."):
        parent, name = found, f"{name}.{part}".lstrip(".")
        try:
            found = getattr(parent, part) if parent and hasattr(parent, part) else importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name or parent is None:
                return name, None
            # A name that the module's source mentions may be defined on other hardware.
            return name, None if re.search(rf"\b{part}\b", inspect.getsource(parent)) else False
        if not isinstance(found, ModuleType):
            break
    return name, True


def _look_up(references: Sequence[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """What a type checker cannot tell: a module may make its names up when asked, as vllm.envs does."""
    existing, absent = [], dict[str, str]()
    for dotted in references:
        with suppress(BaseException):
            name, exists = _resolve(dotted)
            existing += [name] if exists else []
            absent |= {dotted: name} if exists is False else {}
    return tuple(existing), absent


def _classes_in(namespace: Any, module: str, prefix: str = "") -> Iterator[type]:
    for name, value in list(vars(namespace).items()):
        if issubclass(type(value), type) and (value.__module__, value.__qualname__) == (module, prefix + name):
            yield value
            yield from _classes_in(value, module, f"{prefix}{name}.")


def _describe(modules: Sequence[str], changed: Sequence[str]) -> dict[str, LoadedClass]:
    """For each class that runs a function of a changed module: those functions, and what any of its own lack."""
    described = {}
    for cls in (cls for name in modules if name in sys.modules for cls in _classes_in(sys.modules[name], name)):
        ours = [each for each in functions_of(cls) if each.__globals__.get("__name__", "").startswith("vllm.")]
        runs = [each.__code__ for each in ours if each.__globals__["__name__"] in changed]
        if runs or any(base.__module__ in changed for base in cls.__mro__):
            described[f"{cls.__module__}.{cls.__qualname__}"] = LoadedClass(
                runs=tuple(f"{code.co_filename}:{code.co_firstlineno}" for code in runs),
                lacks={
                    name: f"{function.__code__.co_filename}:{line}"
                    for function in ours
                    for name, line in missing_attributes(cls, function).items()
                },
            )
    return described


def main(job: ImportJob, out: Path) -> None:
    modules = job.modules
    latest = out.with_suffix(".latest")  # An import may end its process, and the others are then tried without it.
    gc.disable()  # Imports make little garbage, and collecting would take a fifth of their time.

    (hidden := HiddenLibraries(job.test_only)).hide()

    def together(_: str) -> None:
        start_afresh(out.parent)
        failed, undelivered = list(fatal), dict[str, ImportFailure]()
        for number, module in enumerate(modules, 1):
            print(f"module {number} of {len(modules)}: {module}", flush=True)
            latest.write_text(module)
            failure, is_hidden = (None, False) if module in fatal else _failure(module, hidden)
            failed += [module] if failure else []
            undelivered |= {module: failure} if failure and is_hidden else {}
        latest.write_text("")
        tracer.stop()
        libraries = [name for name in sys.modules if name.partition(".")[0] not in ("vllm", "__main__")]
        imports = _undelivered(job.imports, hidden)
        hidden.show()  # Whoever installs those libraries uses these modules, so they are checked too.
        for module in undelivered:
            latest.write_text(module)
            _failure(module, hidden)
        latest.write_text("")
        out.write_text(
            dumps(Imported({}, _describe(modules, job.changed), *_look_up(job.references), undelivered, imports))
        )
        latest.write_text(json.dumps([failed, libraries]))

    def alone(module: str) -> None:
        start_afresh(out.parent)  # What the first import has left on the disk must not help this one.
        failure, is_hidden = _failure(module, hidden)
        if is_hidden:
            hidden.show()
            failure, _ = _failure(module, hidden)
        if failure:
            out.with_suffix(f".{module}").write_text(dumps(failure))

    _failure("vllm", hidden)  # Every import of one of its modules begins with this.
    fatal: list[str] = []
    while (ended := next(in_forks(together, ["together"], 1, lambda _: math.inf))).how:
        if not (culprit := latest.read_text()):
            sys.exit(f"The classes could not be described: {ended.how}.")
        fatal.append(culprit)
    failed, libraries = json.loads(latest.read_text())

    # Whether a cycle of imports breaks depends on where it is entered, and one failure can cause the next. So the
    # changed modules, and all that have failed, get a process each, in which only the other libraries are loaded.
    tracer.stop()
    for library in libraries:
        with suppress(BaseException):
            importlib.import_module(library)
    failures, singles = {}, list(dict.fromkeys([*job.first, *failed]))
    for number, ended in enumerate(in_forks(alone, singles, SETTINGS.workers, lambda _: math.inf), 1):
        print(f"module {number} of {len(singles)} on its own: {ended.name}", flush=True)
        if ended.how:
            failures[ended.name] = ImportFailure(ended.how)
        elif (file := out.with_suffix(f".{ended.name}")).exists():
            failures[ended.name] = loads(ImportFailure, file.read_text())
    in_order = {name: failures[name] for name in singles if name in failures}
    out.write_text(dumps(replace(loads(Imported, out.read_text()), failures=in_order)))


if __name__ == "__main__":
    main(loads(ImportJob, Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
