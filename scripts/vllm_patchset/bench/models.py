"""The model that `bench serve` serves: any that `--model` takes elsewhere, or `full-size:NAME`."""

import os
import re
from dataclasses import dataclass

from modelcheck.wire.bench_messages import FULL_SIZE, PLUGIN, FullSize
from vllm_patchset.runner.core import STOCK, Runner
from vllm_patchset.surveys import users_model
from vllm_patchset.system.errors import BadInput

_LENGTH = 32768
"""Room for eight screenshots. vLLM starts only if a request of the greatest length fits in the KV cache."""


@dataclass(frozen=True)
class Model:
    runner: Runner
    path: str
    """A folder, or a name on the hub."""
    server_args: tuple[str, ...] = ()
    full_size: FullSize | None = None

    @property
    def label(self) -> str:
        is_shrunk = self.full_size and self.full_size.shrunk
        return f"{self.runner.label}, with a shrunken network" if is_shrunk else self.runner.label


def checked_name(name: str) -> str:
    return name if re.fullmatch(rf"{FULL_SIZE}\w[\w.-]*", name) else users_model.checked_name(name)


def _with_plugin(runner: Runner) -> Runner:
    """vLLM finds plugins as the entry points of installed packages, in each of its processes."""
    (package := runner.scratch / f"lib/{PLUGIN}-1.dist-info").mkdir(exist_ok=True)
    (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PLUGIN}\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        f"[vllm.general_plugins]\n{PLUGIN} = modelcheck.plugins.{PLUGIN}:register\n"
    )
    allowed = os.environ.get("VLLM_PLUGINS")
    return runner if allowed is None else runner.with_variables({"VLLM_PLUGINS": f"{allowed},{PLUGIN}"})


def prepare(runner: Runner, name: str) -> Model:
    """A full-size network is shrunk unless vLLM's own kernels run it."""
    if not name.startswith(FULL_SIZE):
        return Model(*users_model.prepare(runner, name))
    family = name.removeprefix(FULL_SIZE)
    folder = runner.scratch / f"full-size-{family}"
    command = ["-m", "modelcheck.jobs.full_size", family, str(folder), *([] if runner.is_native else ["--shrunk"])]
    if (run := runner.run(f"Writing the configuration of {name}", "checkpoint", {STOCK: command})[STOCK]).exit_code:
        raise BadInput(f"Cannot make {name} for vLLM {runner.series.pin.version}.\n{run.tail()}")
    full_size = runner.read(FullSize, folder.with_name(f"{folder.name}.json").read_text())
    runner, path = users_model.prepare(_with_plugin(runner), str(folder))
    length = [f"--max-model-len={_LENGTH}"] if runner.is_native else []
    return Model(runner, path, (f"--load-format={PLUGIN}", *length), full_size)
