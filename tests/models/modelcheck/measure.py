"""`python -m modelcheck.measure OUT.json [MEDIA...]`: run every scenario, and record its syncs.

Each MEDIA also records its answers: to its "own" pictures, or as a control to "other_media".
MODELCHECK_SCENARIOS, a JSON list of globs, leaves the other scenarios out.
"""

import json
import os
import sys
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

import synccount
from modelcheck.adapters import adapter
from modelcheck.device import DEVICE
from modelcheck.engine import engine_for
from modelcheck.scenarios import OPT_IN, SCENARIOS, Scenario
from modelcheck.watch import watch


def _portable(sites: list[synccount.Site]) -> list[dict]:
    """The sites, with paths such as vllm/v1/worker/utils.py."""
    roots = sorted(map(Path, filter(None, sys.path)), key=lambda root: -len(root.parts))

    def relative(file: Path) -> str:
        return str(next((file.relative_to(root) for root in roots if file.is_relative_to(root)), file))

    return [asdict(site) | {"file": relative(Path(site.file))} for site in sites]


def _count(device: synccount.Device, scenario: Scenario) -> dict:
    engine = engine_for(scenario.setup)
    with watch(engine.model, engine.encoder_method) as encoder_calls, device.count() as log:
        answers = engine.generate(*scenario.requests)
    if not (encoder_calls and all(answer.finished for answer in answers)):
        raise RuntimeError(f"{scenario.name} did not run its encoder and finish, so its count means nothing")
    return {
        "sites": _portable([site for site in log.sites if not adapter().is_read_back(site)]),
        "read_back": _portable([site for site in log.sites if adapter().is_read_back(site)]),
        "pageable": _portable(log.pageable),
        "overwritten": _portable(log.overwritten),
        "unawaited": _portable(log.unawaited),
    }


def _answers(scenario: Scenario, media: str) -> list[dict]:
    requests = [request if media == "own" else request.with_other_media() for request in scenario.requests]
    return list(map(asdict, engine_for(scenario.setup).generate(*requests, logprobs=True)))


def main(out: Path, media: list[str]) -> None:
    counts, answers = {}, {}
    chosen, globs = adapter(), json.loads(os.environ.get("MODELCHECK_SCENARIOS", '["*"]'))
    wanted = [scenario for scenario in SCENARIOS if any(fnmatchcase(scenario.name, glob) for glob in globs)]
    with synccount.open_device(DEVICE) as device:
        for number, scenario in enumerate(wanted, 1):
            print(f"scenario {number} of {len(wanted)}: {scenario.name}")
            os.environ["MODELCHECK_SCENARIO"] = scenario.name  # The tool's tracer notes which functions each one runs.
            if scenario.counted:
                counts[scenario.name] = _count(device, scenario)
            answers[scenario.name] = {each: _answers(scenario, each) for each in media}
    about = {
        "device": device.name,
        "torch": device.torch,
        "covers": chosen.COVERS,
        "stand_ins": chosen.STAND_INS,
        "known": [scenario.name for scenario in SCENARIOS],
        "opt_in": [scenario.name for scenario in OPT_IN],
    }
    out.write_text(json.dumps(about | {"counts": counts, "answers": answers}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
    os._exit(0)  # Shutting the engines down would take a second for each.
