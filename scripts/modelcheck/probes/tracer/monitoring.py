"""The tracer from Python 3.12 on. Only the watched code reports, and all else runs at full speed."""

import sys
import threading
from dataclasses import dataclass
from types import CodeType, FrameType

from modelcheck.probes.tracer.recorder import Recorder, Watched

assert sys.version_info >= (3, 12)

_TOOL = 4  # Python reserves 0 to 2 and 5 for debuggers and the like, and hypothesis takes 3.
_EVENTS = sys.monitoring.events
_EVERYWHERE = _EVENTS.PY_START | _EVENTS.RAISE | _EVENTS.RERAISE | _EVENTS.PY_UNWIND
_IN_WATCHED_CODE = _EVENTS.PY_RESUME | _EVENTS.INSTRUCTION | _EVENTS.PY_YIELD | _EVENTS.PY_RETURN
_LISTENERS = {
    _EVENTS.PY_START: "on_entry",
    _EVENTS.PY_RESUME: "on_entry",
    _EVENTS.INSTRUCTION: "on_instruction",
    _EVENTS.PY_YIELD: "on_yield",
    _EVENTS.PY_RETURN: "on_exit",
    _EVENTS.RAISE: "on_exception",
    _EVENTS.RERAISE: "on_exception",
    _EVENTS.PY_UNWIND: "on_exception",
}


@dataclass(slots=True)
class _Frame:
    watched: Watched
    place: int = 0


class _Thread(threading.local):
    running: _Frame | None = None
    """Known until a watched frame is left. Asking Python for each instruction would start the audit hooks."""


class _Listener:
    def __init__(self, recorder: Recorder) -> None:
        self._watched, self._files, self._thread = recorder.watched, recorder.spans, _Thread()
        self._frames: dict[int, _Frame] = {}  # By id: keeping a frame would keep its variables.

    def on_entry(self, code: CodeType, offset: int) -> object:
        if not (watched := self._watched(code)):
            return sys.monitoring.DISABLE
        sys.monitoring.set_local_events(_TOOL, code, _IN_WATCHED_CODE)
        watched.enter(frame := sys._getframe(1))
        self._thread.running = self._frames[id(frame)] = _Frame(watched)
        return None

    def on_instruction(self, code: CodeType, offset: int) -> None:
        if (frame := self._thread.running) is None:
            if not (watched := self._watched(code)):
                return
            frame = self._thread.running = self._frames.setdefault(id(sys._getframe(1)), _Frame(watched))
        frame.place = frame.watched.step(frame.place, offset)

    def _forget(self, frame: FrameType) -> _Frame | None:
        self._thread.running = None
        return self._frames.pop(id(frame), None)

    def on_yield(self, code: CodeType, offset: int, value: object) -> None:
        self._forget(sys._getframe(1))

    def on_exit(self, code: CodeType, offset: int, value: object) -> None:
        if frame := self._forget(sys._getframe(1)):
            frame.watched.leave(frame.place)

    def on_exception(self, code: CodeType, offset: int, error: BaseException) -> None:
        """No step leads to its handler."""
        if code.co_filename in self._files:
            self._forget(sys._getframe(1))


def start(recorder: Recorder, *, in_imports: bool) -> None:
    """Imports are always followed, since that costs little here."""
    sys.monitoring.use_tool_id(_TOOL, "modelcheck")
    listener = _Listener(recorder)
    for event, method in _LISTENERS.items():
        sys.monitoring.register_callback(_TOOL, event, getattr(listener, method))
    sys.monitoring.set_events(_TOOL, _EVERYWHERE)


def stop() -> None:
    for event in _LISTENERS:
        sys.monitoring.register_callback(_TOOL, event, None)
