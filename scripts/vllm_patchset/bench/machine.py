"""The machine that figures are measured on."""

from modelcheck.wire.bench_messages import Machine
from vllm_patchset.runner.core import STOCK, Runner
from vllm_patchset.system.errors import MachineError

GIB = 1 << 30


def look_at(runner: Runner) -> Machine:
    out = runner.scratch / "machine.json"
    command = {STOCK: ["-m", "modelcheck.jobs.machine", str(out)]}
    if (run := runner.run("Looking at the machine", "machine", command)[STOCK]).exit_code:
        raise MachineError(f"Cannot find out which card and versions this machine has.\n{run.tail()}")
    return runner.read(Machine, out.read_text())


def facts(machine: Machine) -> dict[str, str]:
    found = {"card": "none: the GPU is simulated on the CPU"}
    if card := machine.card:
        memory = f"{card.free_bytes / GIB:.1f} of {card.total_bytes / GIB:.1f} GiB free"
        found = {"card": f"{card.name}, compute capability {card.capability}, {memory}"}
        found |= {"driver": card.driver, "CUDA": card.cuda}
    return {**found, "processor": f"{machine.processor}, {machine.cores} cores", **machine.versions}
