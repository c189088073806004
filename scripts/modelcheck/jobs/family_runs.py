"""Running scenarios with one forked process for each family, so that a crash or a hang loses that family alone."""

import os
import sys
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from modelcheck.adapters import import_for_forks
from modelcheck.device import ON_GPU
from modelcheck.probes.forks import in_forks, note_progress
from modelcheck.scenarios import Scenario, chosen_scenarios
from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.messages import BAD_DEFINITION
from modelcheck.wire.settings import SETTINGS

_SHOWN_FRAMES = 6


def prepare() -> tuple[Scenario, ...]:
    """Import what the forks can share, and return the pin's scenarios."""
    try:
        if not ON_GPU:
            import_for_forks()
        return chosen_scenarios()
    except BadDefinition as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_DEFINITION)


def run_by_family(scenarios: Sequence[Scenario], work: Callable[[Scenario], None]) -> dict[str, str]:
    """Call `work` on each, in a fork. Returns what stopped each family that did not get through."""
    by_family = defaultdict[str, list[Scenario]](list)
    for scenario in scenarios:
        by_family[scenario.setup.model].append(scenario)
    order = sorted(by_family, key=lambda family: -len(by_family[family]))  # So that the workers end together.
    in_order = (scenario for family in order for scenario in by_family[family])
    numbers = {scenario.name: number for number, scenario in enumerate(in_order, 1)}
    notes, limit = Path(tempfile.mkdtemp()), SETTINGS.family_seconds

    def run(family: str) -> None:
        for scenario in by_family[family]:
            note_progress()
            print(f"scenario {numbers[scenario.name]} of {len(numbers)}: {scenario.name}", flush=True)
            os.environ["MODELCHECK_SCENARIO"] = scenario.name  # The tracer notes which functions each one runs.
            (notes / family).write_text(f" in {scenario.name}")
            try:
                work(scenario)
            except Exception:
                (notes / family).write_text(f" in {scenario.name}\n{traceback.format_exc(-_SHOWN_FRAMES).rstrip()}")
                raise

    ended = in_forks(run, order, 1 if ON_GPU else SETTINGS.workers, lambda _: limit)
    stopped = {each.name: each.how for each in ended if each.how}
    return {
        family: stopped[family] + ((notes / family).read_text() if (notes / family).exists() else "")
        for family in by_family
        if family in stopped
    }
