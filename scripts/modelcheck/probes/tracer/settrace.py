"""The tracer for Python 3.11, where a trace function slows all code. It pauses where no watched code can run."""

import opcode
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from types import (
    BuiltinFunctionType,
    FrameType,
    MethodDescriptorType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from modelcheck.probes.tracer.recorder import Recorder, Watched

Trace = Callable[[FrameType, str, Any], Any]
_YIELD = opcode.opmap["YIELD_VALUE"]
_COMPILED = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)


def _follow(frame: FrameType, watched: Watched) -> Trace:
    place = 0

    def on_step(frame: FrameType, event: str, argument: Any) -> Trace:
        nonlocal place
        if event == "opcode":
            place = watched.step(place, frame.f_lasti)
        elif event == "return" and frame.f_code.co_code[frame.f_lasti] != _YIELD:
            watched.leave(place)
        elif event == "exception":
            place = 0
        return on_step

    watched.enter(frame)
    frame.f_trace_opcodes = True
    return on_step


class _Tracer:
    def __init__(self, recorder: Recorder) -> None:
        self._spans, self._watched = recorder.spans, recorder.watched

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Trace | None:
        # This runs for every call. Reading `f_code` first would start the audit hooks each time.
        if frame.f_globals.get("__file__") in self._spans and (watched := self._watched(frame.f_code)):
            return _follow(frame, watched)
        return None

    @contextmanager
    def _only_for(self, file: str) -> Iterator[None]:
        outer = sys.gettrace()
        sys.settrace(self.on_call if file in self._spans else None)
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
            if loader.name == "synccount.simulated.functions":
                self._pause_in_simulation(module.FunctionMode)

        SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]


def start(recorder: Recorder, *, in_imports: bool) -> None:
    tracer = _Tracer(recorder)
    if not in_imports:
        tracer.pause_in_other_files()
    threading.settrace(tracer.on_call)
    sys.settrace(tracer.on_call)


def stop() -> None:
    sys.settrace(None)
