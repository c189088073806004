"""`python -m modelcheck.smoke`: does the adapter get each model of this vLLM to answer at all?"""

import synccount
from modelcheck.adapters import adapter
from modelcheck.engine import engine_for
from modelcheck.scenarios import SCENARIOS


def main() -> None:
    adapter()
    with synccount.open_device("simulated"):
        for scenario in {scenario.setup.model: scenario for scenario in reversed(SCENARIOS)}.values():
            if not all(answer.finished for answer in engine_for(scenario.setup).generate(*scenario.requests)):
                raise RuntimeError(f"{scenario.name} did not finish")


if __name__ == "__main__":
    main()
