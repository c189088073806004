"""`python -m modelcheck.jobs.measure OUT.json [MEDIA...]`: run the scenarios, and record their syncs.

Each MEDIA also records their answers: to their "own" pictures, or as a control to "other_media".
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from modelcheck.adapters import chosen_adapter
from modelcheck.device import DEVICE
from modelcheck.jobs import counting
from modelcheck.jobs.family_runs import prepare, run_by_family
from modelcheck.scenarios import Scenario, runnable_scenarios
from modelcheck.wire.messages import Measured
from modelcheck.wire.names import matches
from modelcheck.wire.protocol import dumps, loads
from modelcheck.wire.settings import SETTINGS


def main(out: Path, media: list[str]) -> None:
    chosen, folder = prepare(), Path(tempfile.mkdtemp())
    wanted = [scenario for scenario in chosen if matches(scenario.name, SETTINGS.only)]
    files = {scenario.name: folder / f"{number}.json" for number, scenario in enumerate(wanted)}
    about = Measured(DEVICE, counting.TORCH, chosen_adapter().COVERS, chosen_adapter().STAND_INS)

    def measure(scenario: Scenario) -> None:
        counts = {scenario.name: counting.count(scenario)} if scenario.counted else {}
        answers = {scenario.name: {each: counting.answers(scenario, each) for each in media}}
        (partial := files[scenario.name].with_suffix("")).write_text(
            dumps(replace(about, counts=counts, answers=answers))
        )
        partial.rename(files[scenario.name])  # The fork may be stopped at any moment.

    failures = run_by_family(wanted, measure)
    parts = [loads(Measured, file.read_text()) for file in files.values() if file.exists()]
    whole = replace(
        about,
        counts={name: count for part in parts for name, count in part.counts.items()},
        answers={name: answers for part in parts for name, answers in part.answers.items()},
        failures=failures,
        known=tuple(scenario.name for scenario in chosen),
        left_out=tuple(scenario.name for scenario in runnable_scenarios() if scenario not in chosen),
        dtype=chosen_adapter().DTYPE,
    )
    out.write_text(dumps(whole))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
    os._exit(0)  # Tearing down all that vLLM has imported would take seconds.
