"""`syncs --model`: the syncs of a model that has no family, on both builds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from modelcheck.wire.messages import Examined, ExamineJob, Finding
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.measurements import Measurements, Scenario
from vllm_patchset.surveys import users_model
from vllm_patchset.system.errors import BadInput, CheckFailed

_ADVICE = {
    "trust_remote_code": "If you trust its code, add --engine-args '{\"trust_remote_code\": true}'.",
    "Cannot find any model weights": "To examine it without weights, add --dummy-weights.",
    "are not supported for now": "This vLLM does not have its architecture. Try a later pin.",
    "does not recognize this architecture": "This pin's transformers does not have its architecture. Try a later pin.",
    "gated repo": "Ask for access on the hub, and set HF_TOKEN.",
    "pip install": "Add that package to `requirements` in the pin's pin.toml, and run `vllm-patchset lock`.",
    "'_OpNamespace'": "It needs a compiled kernel that has no stand-in. Count on a GPU, with --device cuda.",
    "there is no rule for": "The simulation lacks an operation that it uses. Count on a GPU, with --device cuda.",
}
_OTHERWISE = "--engine-args changes how vLLM starts it. With --device cuda no kernel has to be simulated."


@dataclass(frozen=True)
class Examination:
    model: str
    measurements: Measurements
    findings: Mapping[str, Sequence[Finding]]
    """By build."""
    not_run: Mapping[str, str]
    """By kind of request, why stock vLLM gave no count."""
    broken: Mapping[str, str]
    """The same for those that fail on the patched vLLM alone."""

    def as_json(self) -> dict[str, Any]:
        findings = {build: list(map(asdict, each)) for build, each in self.findings.items()}
        own = {"model": self.model, "findings": findings, "not_run": self.not_run, "broken": self.broken}
        return self.measurements.as_json() | own


def advice_on(cause: str) -> str:
    return next((advice for sign, advice in _ADVICE.items() if sign in cause), _OTHERWISE)


def examine(
    runner: Runner, name: str, images: Sequence[str], dummy_weights: bool, options: Mapping[str, Any]
) -> Examination:
    """The builds run in turn, since each may take all the memory."""
    runner, model = users_model.prepare(runner, name)
    (job := runner.scratch / "job.json").write_text(dumps(ExamineJob(model, tuple(images), dummy_weights, options)))
    results = {}
    for build in (STOCK, PATCHED):
        out = runner.scratch / f"examined-{build}.json"
        command = {build: ["-m", "modelcheck.jobs.examine", str(job), str(out)]}
        if (run := runner.run(f"Counting the syncs of {name} on {build} vLLM", "examine", command)[build]).exit_code:
            if build == PATCHED:
                raise CheckFailed(f"{name} starts on stock vLLM, and not on the patched one.\n{run.tail()}")
            raise BadInput(f"Stock vLLM cannot start {name} here.\n{run.tail()}\n{advice_on(run.tail())}")
        results[build] = runner.read(Examined, out.read_text())
        if build == STOCK and not results[STOCK].measured.counts:
            cause = next(iter(results[STOCK].measured.failures.values()), "it takes no request that is known here")
            raise BadInput(f"Stock vLLM starts {name}, and no request to it ran: {cause}\n{advice_on(cause)}")
    stock, patched = results[STOCK].measured, results[PATCHED].measured
    both = [kind for kind in stock.counts if kind in patched.counts]
    scenarios = tuple(Scenario(kind, stock.counts[kind], patched.counts[kind]) for kind in both)
    found = Measurements(runner.series.pin.version, stock.device, stock.torch, stock.covers, stock.stand_ins, ())
    broken = {kind: cause for kind, cause in patched.failures.items() if kind in stock.counts}
    findings = {build: result.findings for build, result in results.items()}
    return Examination(name, replace(found, scenarios=scenarios), findings, stock.failures, broken)
