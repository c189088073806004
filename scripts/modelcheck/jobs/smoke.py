"""`python -m modelcheck.jobs.smoke`: does the adapter get each family to answer at all on this vLLM?"""

import sys

from modelcheck.jobs import counting
from modelcheck.jobs.family_runs import prepare, run_by_family
from modelcheck.scenarios import Scenario


def _answer(scenario: Scenario) -> None:
    if not all(answer.finished for answer in counting.answers(scenario, "own")):
        raise RuntimeError(f"{scenario.name} did not finish")


def main() -> None:
    first_of_each = {scenario.setup.model: scenario for scenario in reversed(prepare())}
    if failures := run_by_family(list(first_of_each.values()), _answer):
        sys.exit("\n".join(f"{family}: {why}" for family, why in failures.items()))


if __name__ == "__main__":
    main()
