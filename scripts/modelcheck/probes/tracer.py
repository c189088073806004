"""`python -m modelcheck.probes.tracer JOB.json [--in-imports] -m MODULE ...`: record what a run executes of the series.

coverage.py sees neither the arms of a conditional expression nor the class on which a method ran. The code itself is
left as it is. Each new fact is appended to the job's file at once, so that forks and crashes lose none.
"""

import inspect
import json
import os
import runpy
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from modelcheck.wire.messages import TracerJob
from modelcheck.wire.protocol import loads

Trace = Callable[[FrameType, str, Any], Any]


@cache
def _positions(code: CodeType, file: str) -> list[tuple[int | None, ...]]:
    """The file is part of the key because code objects from two files can compare equal."""
    return list(code.co_positions())


def _owner(frame: FrameType) -> str | None:
    """The class on which a method runs."""
    if not frame.f_code.co_argcount or (name := frame.f_code.co_varnames[0]) not in ("self", "cls"):
        return None
    value = frame.f_locals.get(name)
    kind: Any = value if issubclass(type(value), type) else type(value)
    return f"{kind.__module__}.{kind.__qualname__}"


class Tracer:
    def __init__(self, spans: dict[str, list[list[int]]], out: str) -> None:
        """`spans` has, by file, the first and last lines of the functions to watch."""
        self.spans = spans
        self._out = os.open(out, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._write = os.write  # A test may replace it.
        self._seen: set[tuple[object, ...]] = set()

    def _record(self, *fact: object) -> None:
        if fact not in self._seen:
            self._seen.add(fact)
            self._write(self._out, json.dumps(fact).encode() + b"\n")

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        # This runs for every call. Reading `f_code` first would start the audit hooks each time.
        if (file := frame.f_globals.get("__file__")) not in self.spans or (code := frame.f_code).co_filename != file:
            return None
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        if is_function and not any(first <= code.co_firstlineno <= last for first, last in self.spans[file]):
            return None
        if owner := _owner(frame):
            self._record("class", file, code.co_firstlineno, owner)
        if scenario := os.environ.get("MODELCHECK_SCENARIO"):
            self._record("scenario", file, code.co_firstlineno, scenario)
        positions, previous = _positions(code, file), None

        def on_step(frame: FrameType, event: str, argument: Any) -> Trace:
            nonlocal previous
            if event == "opcode" and None not in (position := positions[frame.f_lasti // 2]):
                self._record("step", file, previous, position)
                previous = position
            elif event == "return":
                self._record("step", file, previous, None)
            elif event == "exception":
                previous = None
            return on_step

        frame.f_trace = on_step  # From 3.13, opcodes are turned on only for a frame that has its function.
        frame.f_trace_opcodes = True
        return on_step

    @contextmanager
    def _only_for(self, file: str) -> Iterator[None]:
        outer = sys.gettrace()
        sys.settrace(self.on_call if file in self.spans else None)
        try:
            yield
        finally:
            sys.settrace(outer)

    def _pause_in_kernels(self, executor: Any) -> None:
        interpret = executor.__call__

        def call(launch: Any, *args: Any, **kwargs: Any) -> Any:
            with self._only_for(launch.fn.__code__.co_filename):
                return interpret(launch, *args, **kwargs)

        executor.__call__ = call

    def pause_in_other_files(self) -> None:
        """Python is two to four times slower while it traces. Imports and interpreted kernels are most of a run."""
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            with self._only_for(loader.path):
                execute(loader, module)
            if loader.name == "triton.runtime.interpreter" and hasattr(module, "GridExecutor"):
                self._pause_in_kernels(module.GridExecutor)

        SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]


def main() -> None:
    start = sys.argv.index("-m")
    job, (module, *arguments) = loads(TracerJob, Path(sys.argv[1]).read_text()), sys.argv[start + 1 :]
    tracer = Tracer(job.spans, job.out)
    if "--in-imports" not in sys.argv[:start]:
        tracer.pause_in_other_files()
    sys.argv = [module, *arguments]
    sys._getframe().f_trace_opcodes = True  # 3.12 reports no opcodes unless a frame has asked before tracing starts.
    threading.settrace(tracer.on_call)
    sys.settrace(tracer.on_call)
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
