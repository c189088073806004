"""Counting a running model's syncs on one request of each kind."""

import linecache
import traceback
from collections import Counter
from collections.abc import Sequence
from typing import Any

import synccount
from modelcheck.adapters import adapter
from modelcheck.device import DEVICE, opened_device
from modelcheck.jobs.counting import TORCH, count_of, portable_path
from modelcheck.jobs.examine.prompts import Kind, Prompts
from modelcheck.jobs.examine.surroundings import noting_surroundings
from modelcheck.jobs.excuses import noting_excuses
from modelcheck.wire.messages import Count, Examined, Excuse, Finding, Measured

_NEW_TOKENS = 2
COVERS = (
    "whole engine steps of vllm.LLM for one request, from input processing to the second new token, with greedy "
    "sampling and vLLM's default scheduling. Each modality has run once before."
)


def cause_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}".removesuffix(": ")


def _by_line(log: synccount.SyncLog) -> Counter[tuple[str, int]]:
    found = Counter[tuple[str, int]]()
    for site in log.sites:
        if not adapter().is_read_back(site):
            found[site.file, site.line] += site.count
    return found


class _Examination:
    def __init__(self, llm: Any, prompts: Prompts) -> None:
        self._llm, self._prompts = llm, prompts
        self.counts: dict[str, Count] = {}
        self.findings: list[Finding] = []
        self.excuses: list[Excuse] = []
        self._with_one_item = dict[str, Counter[tuple[str, int]]]()

    def _run(self, kind: Kind) -> synccount.SyncLog:
        from vllm import SamplingParams

        prompt = self._prompts.make(kind)
        sampling = SamplingParams(**{"temperature": 0, "max_tokens": _NEW_TOKENS, "ignore_eos": True, **kind.sampling})
        with synccount.count_syncs() as log:
            self._llm.generate(prompt, sampling, use_tqdm=False, lora_request=kind.lora)
        return log

    def examine(self, kind: Kind) -> None:
        if kind.count == 1:
            self._run(kind)  # What happens only once in a server's life is left out.
        device, runner = opened_device(), adapter().runner_of(self._llm)
        with noting_excuses(device) as excuses, noting_surroundings(device, runner) as around:
            log = self._run(kind)
        self.counts[kind.name], lines = count_of(log, excuses), _by_line(log)
        self.excuses += [Excuse(kind.name, portable_path(at[0]), at[1], syncs) for at, syncs in excuses.entered.items()]
        with_one = self._with_one_item.setdefault(kind.modality, lines)
        for at, count in lines.items():
            grows = {"step": len(around[at].steps) > 1, "layer": around[at].is_in_several_layers}
            grows["item"] = kind.count > 1 and 0 < with_one[at] < count
            repeats, source = tuple(name for name in grows if grows[name]), linecache.getline(*at).strip()
            self.findings.append(Finding(kind.name, portable_path(at[0]), at[1], source, repeats, excuses.covers(*at)))


def examine(llm: Any, prompts: Prompts, kinds: Sequence[Kind], own_stand_ins: Sequence[str] = ()) -> Examined:
    examination, not_run = _Examination(llm, prompts), dict[str, str]()
    for number, kind in enumerate(kinds, 1):
        print(f"request {kind.name}", flush=True)
        try:
            examination.examine(kind)
        except Exception as error:
            traceback.print_exc()
            not_run[kind.name] = cause_of(error)
            if llm.llm_engine.has_unfinished_requests():  # It broke off in a step, so nothing more can be trusted.
                not_run |= dict.fromkeys(
                    (each.name for each in kinds[number:]), f"the engine had failed on {kind.name}"
                )
                break
    stand_ins = (*adapter().stand_ins_for_any(), *own_stand_ins)
    measured = Measured(DEVICE, TORCH, COVERS, stand_ins, examination.counts, failures=not_run)
    return Examined(measured, tuple(examination.findings), tuple(examination.excuses))
