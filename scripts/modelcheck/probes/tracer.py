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
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    MethodDescriptorType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from modelcheck.wire.messages import TracerJob
from modelcheck.wire.protocol import loads

Trace = Callable[[FrameType, str, Any], Any]
_COMPILED = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)


class _Code:
    """A code object of a changed file. Its places in the source are numbered, and 0 stands for none."""

    def __init__(self, code: CodeType, spans: list[list[int]]) -> None:
        self.code = code  # Its id must stay its own.
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        self.is_watched = not is_function or any(first <= code.co_firstlineno <= last for first, last in spans)
        positions = [None if None in each else each for each in code.co_positions()] if self.is_watched else []
        self.places = list(dict.fromkeys([None, *positions]))
        numbers = {place: number for number, place in enumerate(self.places)}
        self.number_by_instruction = [numbers[each] for each in positions]
        self.seen_after = [set[int]() for _ in self.places]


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
        self._codes: dict[int, _Code] = {}  # By id: hashing one is slow, and those of two files can compare equal.

    def _record(self, *fact: object) -> None:
        if fact not in self._seen:
            self._seen.add(fact)
            self._write(self._out, json.dumps(fact).encode() + b"\n")

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        # This runs for every call. Reading `f_code` first would start the audit hooks each time.
        if (file := frame.f_globals.get("__file__")) not in self.spans or (code := frame.f_code).co_filename != file:
            return None
        if (known := self._codes.get(id(code))) is None:
            known = self._codes[id(code)] = _Code(code, self.spans[file])
        return self._follow(frame, file, known) if known.is_watched else None

    def _follow(self, frame: FrameType, file: str, known: _Code) -> Trace:
        if owner := _owner(frame):
            self._record("class", file, known.code.co_firstlineno, owner)
        if scenario := os.environ.get("MODELCHECK_SCENARIO"):
            self._record("scenario", file, known.code.co_firstlineno, scenario)
        places, numbers, seen_after, previous = known.places, known.number_by_instruction, known.seen_after, 0

        def on_step(frame: FrameType, event: str, argument: Any) -> Trace:
            nonlocal previous
            if event == "opcode" and (number := numbers[frame.f_lasti // 2]):
                if number not in seen_after[previous]:
                    self._record("step", file, places[previous], places[number])
                    seen_after[previous].add(number)
                previous = number
            elif event == "return":
                self._record("step", file, places[previous], None)
            elif event == "exception":
                previous = 0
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

    def _pause_in_simulation(self, mode: Any) -> None:
        """Only in torch's compiled functions on its own tensors. Other operators and subclasses may be vLLM's."""
        simulate = mode.__torch_function__

        def call(own: Any, function: Any, kinds: Any, *args: Any, **kwargs: Any) -> Any:
            outer = sys.gettrace()
            if isinstance(function, _COMPILED) and (not kinds or kinds == (sys.modules["torch"].Tensor,)):
                sys.settrace(None)
            try:
                return simulate(own, function, kinds, *args, **kwargs)
            finally:
                sys.settrace(outer)

        # The counter blames the innermost frame outside its own folder.
        call.__code__ = call.__code__.replace(co_filename=f"{simulate.__code__.co_filename} (tracer)")
        mode.__torch_function__ = call

    def pause_in_other_files(self) -> None:
        """Python is two to four times slower while it traces. Imports, kernels and the simulation are most of a run."""
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            with self._only_for(loader.path):
                execute(loader, module)
            if loader.name == "triton.runtime.interpreter" and hasattr(module, "GridExecutor"):
                self._pause_in_kernels(module.GridExecutor)
            # From 3.12, each switch makes Python instrument all running code anew.
            if loader.name == "synccount.simulated.functions" and sys.version_info < (3, 12):
                self._pause_in_simulation(module.FunctionMode)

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
