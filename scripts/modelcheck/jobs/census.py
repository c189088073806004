"""`python -m modelcheck.jobs.census JOB.json OUT.json`: examine every family, each in a fork."""

import os
import sys
import tempfile
import traceback
from pathlib import Path

from modelcheck.adapters import adapter, import_for_forks
from modelcheck.checkpoints import checkpoint_of
from modelcheck.defaults.registry import census_families
from modelcheck.device import ON_GPU, hold_open
from modelcheck.family import Family
from modelcheck.jobs.examine.examination import cause_of, examine
from modelcheck.jobs.examine.prompts import Prompts
from modelcheck.jobs.examine.start import start
from modelcheck.jobs.examine.variants import VARIANTS
from modelcheck.probes.forks import in_forks
from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.messages import BAD_DEFINITION, Census, CensusJob, CensusRow
from modelcheck.wire.names import matches
from modelcheck.wire.protocol import dumps, loads
from modelcheck.wire.settings import SETTINGS

_NOTHING_TO_GUESS = "it has no family file, and transformers has no configuration and processor to make one from"
_engines: list[object] = []
"""A fork ends with its engine still alive, since shutting that down would take a fifth of its time."""


def _row(family: Family, variant: str) -> CensusRow:
    try:
        adapter()
        hold_open()
        options = {**family.engine_options(), **VARIANTS[variant].options}
        llm = start(str(checkpoint_of(family)), {"mm_processor_kwargs": dict(family.processor_options), **options})
        _engines.append(llm)
        prompts = Prompts(llm.llm_engine.model_config, (), family.marks)
        found = examine(llm, prompts, VARIANTS[variant].kinds(family, prompts.kinds), family.stand_ins)
        return CensusRow(family.architectures[0], found)
    except Exception as error:
        traceback.print_exc()
        return CensusRow(family.architectures[0], None, cause_of(error))


def _chosen(globs: tuple[str, ...]) -> tuple[dict[str, tuple[Family, str]], list[str]]:
    families, others = census_families()
    for glob in globs:
        if not any(matches(name, [glob]) for each in families for name in (each.name, each.architectures[0])):
            raise BadDefinition(f"No family matches {glob!r}. They are {', '.join(each.name for each in families)}.")
    jobs = {
        f"{each.name}+{variant}".removesuffix("+"): (each, variant)
        for each in families
        if matches(each.name, globs) or matches(each.architectures[0], globs)
        for variant in ("", *each.census_variants)
    }
    return jobs, [] if globs else others


def main(job: CensusJob, out: Path) -> None:
    if not ON_GPU:
        import_for_forks()
    (jobs, others), folder = _chosen(job.families), Path(tempfile.mkdtemp())

    def run(name: str) -> None:
        print(f"family {list(jobs).index(name) + 1} of {len(jobs)}: {name}", flush=True)
        (folder / name).write_text(dumps(_row(*jobs[name])))

    rows = {name: CensusRow(name, None, _NOTHING_TO_GUESS) for name in others}
    for ended in in_forks(run, jobs, 1 if ON_GPU else SETTINGS.workers, lambda _: SETTINGS.family_seconds):
        print(f"{ended.name} took {ended.seconds:.0f} s", flush=True)
        stopped = CensusRow(jobs[ended.name][0].architectures[0], None, ended.how)
        rows[ended.name] = stopped if ended.how else loads(CensusRow, (folder / ended.name).read_text())
    out.write_text(dumps(Census({name: rows[name] for name in (*jobs, *others)})))


if __name__ == "__main__":
    try:
        main(loads(CensusJob, Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
    except BadDefinition as error:
        print(error, file=sys.stderr)
        os._exit(BAD_DEFINITION)
    os._exit(0)  # Tearing down all that vLLM has imported would take seconds.
