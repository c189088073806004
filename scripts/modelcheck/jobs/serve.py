"""`python -m modelcheck.jobs.serve ...`: the `vllm` command under the adapter."""

import os
import sys

from modelcheck.adapters import Adapter, adapter
from modelcheck.adapters.common import options_for_any
from modelcheck.wire.bench_messages import PLUGIN


def _flag(name: str, value: object) -> str:
    name = name.replace("_", "-")
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


def _activate() -> Adapter:
    chosen = adapter()
    os.environ["VLLM_PLUGINS"] = PLUGIN  # The adapter allows none. This one exists only beside a full-size model.
    return chosen


def main() -> None:
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"  # So that the engine's process has the adapter too.
    own = _activate().ENGINE_OPTIONS
    if sys.argv[1] == "serve":  # After the model's name, and before the user's options, which then win.
        options = options_for_any(sys.argv[2], "--trust-remote-code" in sys.argv) | dict(own)
        sys.argv[3:3] = [_flag(name, value) for name, value in options.items()]
    from vllm.entrypoints.cli.main import main as vllm

    vllm()


# Where vLLM insists on spawning, as on a GPU, the new process imports this module under another name.
if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":
    _activate()
