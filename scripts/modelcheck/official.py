"""Calling a function on the official vLLM, in a process of its own, where nothing of the patched build is loaded."""

import functools
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


@functools.cache
def _process() -> subprocess.Popen[bytes]:
    """It ends when this one does, which closes its input."""
    paths = (os.environ["MODELCHECK_STOCK"], os.environ["PYTHONPATH"].partition(os.pathsep)[2])  # The build is first.
    variables = {name: value for name, value in os.environ.items() if name != "MODELCHECK_VERSION"}
    variables["PYTHONPATH"] = os.pathsep.join(paths)
    command = [sys.executable, "-m", "modelcheck.official"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)


def on_stock(function: Callable[..., Result], *args: object) -> Result:
    """`function` lies at the top level of a test file or a module. Its arguments and result are pickled."""
    with start_on_stock(function, *args) as call:
        pass
    return call.result()


@contextmanager
def start_on_stock(function: Callable[..., Result], *args: object) -> Iterator[Future[Result]]:
    """The same, while this process does something else. The result is there once the block has ended."""
    process, call = _process(), Future[Result]()
    assert process.stdin
    assert process.stdout
    pickle.dump((str(Path(function.__code__.co_filename).parent), pickle.dumps((function, args))), process.stdin)
    process.stdin.flush()
    try:
        yield call
    finally:
        result, error = pickle.load(process.stdout)
    if error:
        raise RuntimeError(f"{function.__name__} failed on stock vLLM:\n{error}")
    call.set_result(result)


def _call(folder: str, call: bytes) -> tuple[Any, str | None]:
    sys.path.append(folder)
    try:
        function, args = pickle.loads(call)
        return function(*args), None
    except Exception:
        return None, traceback.format_exc()
    finally:
        sys.path.remove(folder)


def _serve() -> None:
    from modelcheck.adapters import chosen_adapter, collecting_no_garbage
    from modelcheck.device import hold_open

    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever vLLM prints.
    with collecting_no_garbage():
        chosen_adapter().activate()
    import vllm

    if not Path(vllm.__file__).is_relative_to(os.environ["MODELCHECK_STOCK"]):
        raise RuntimeError(f"{vllm.__file__} is not stock vLLM's.")
    hold_open()
    calls = os.fdopen(0, "rb")
    while calls.peek():
        pickle.dump(_call(*pickle.load(calls)), results)
        results.flush()


if __name__ == "__main__":
    _serve()
    os._exit(0)  # Tearing down all that vLLM has imported would take seconds.
