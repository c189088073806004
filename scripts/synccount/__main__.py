"""`python -m synccount calibrate`."""

import argparse
import importlib.util
import json
import sys
from dataclasses import asdict

from synccount.device import NoGPUError, open_device

_AGREE, _DISAGREE, _NO_GPU, _INTERRUPTED = 0, 1, 3, 130


def calibrate(as_json: bool) -> int:
    import torch

    from synccount.calibration.compare import count_rows, disagreements

    try:
        with open_device("cuda") as device:
            gpu, real = torch.cuda.get_device_name(), count_rows(device)
    except NoGPUError:
        print(f"error: calibration needs a GPU, and torch {torch.__version__} sees none.", file=sys.stderr)
        return _NO_GPU
    with open_device("simulated") as device:
        found = disagreements(count_rows(device), real)
    if as_json:
        about = {"torch": torch.__version__, "gpu": gpu, "rows": len(real)}
        print(json.dumps(about | {"disagreements": list(map(asdict, found))}, indent=2))
    else:
        for row in found:
            print(f"{row.statement}\n    {row.mode} mode: simulated {row.simulated}, cuda {row.cuda}")
        print(f"{len(real) - len(found)} of {len(real)} rows agree ({gpu}, torch {torch.__version__})")
    return _DISAGREE if found else _AGREE


def main() -> int:
    parser = argparse.ArgumentParser("python -m synccount", description="Count GPU-CPU syncs in torch code.")
    about = "Run every row of the table on the simulated device and on a GPU, and print where they disagree."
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
    except KeyboardInterrupt:
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
