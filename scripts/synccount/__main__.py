"""`python -m synccount calibrate`."""

import argparse
import functools
import importlib.util
import json
import sys
from collections.abc import Callable, Sequence

from synccount.calibration.compare import Calibration, Trial
from synccount.calibration.resuming import Job, Lost, NoJobsError, resumed

_AGREE, _DISAGREE, _NO_GPU, _INTERRUPTED = 0, 1, 3, 130


def _trials(what: str, make_jobs: Callable[[], Sequence[Job[list[Trial]]]]) -> list[Trial]:
    print(f"Running {what} on both devices", file=sys.stderr)
    found = list[Trial]()
    for result in resumed(make_jobs):
        found += [Trial(result.name, "any", "not known", result.cause)] if isinstance(result, Lost) else result
    return found


def calibrate(as_json: bool) -> int:
    import torch

    if not torch.cuda.is_available():
        print(f"error: calibration needs a GPU, and torch {torch.__version__} sees none.", file=sys.stderr)
        return _NO_GPU
    from synccount.calibration.trials import Gpu, row_jobs, sample_jobs

    rows = _trials("the table's rows", functools.partial(row_jobs, Gpu()))
    samples = _trials("torch's operator database", functools.partial(sample_jobs, Gpu()))
    found = Calibration(str(torch.__version__), torch.cuda.get_device_name(), rows, samples)
    print(json.dumps(found.as_json(), indent=2) if as_json else found)
    return _AGREE if found.holds else _DISAGREE


def main() -> int:
    parser = argparse.ArgumentParser("python -m synccount", description="Count GPU-CPU syncs in torch code.")
    about = "Run the table's rows and torch's operator database simulated and on a GPU, and print what disagrees."
    command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "calibrate", help=about, description=about, epilog="Exit codes: 0 all agree, 1 some do not, 3 no GPU."
    )
    command.add_argument("--json", action="store_true", help="print JSON")
    as_json = parser.parse_args().json
    if importlib.util.find_spec("torch") is None:
        print(f"error: calibration needs torch and a GPU, and {sys.executable} has no torch.", file=sys.stderr)
        return _NO_GPU
    try:
        return calibrate(as_json)
    except NoJobsError as error:
        print(f"error: {error}.", file=sys.stderr)
        return _NO_GPU
    except KeyboardInterrupt:
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
