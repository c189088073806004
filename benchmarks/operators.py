"""How much of torch's own operator database the simulated device can count: the half of `calibrate` that needs no GPU.

PYTHONPATH=scripts PYTHON benchmarks/operators.py    # a Python with torch
"""

import importlib
import warnings
from collections import defaultdict


def main() -> None:
    # By name, since this folder's types are checked without torch.
    torch, database, trials = map(
        importlib.import_module, ("torch", "synccount.calibration.database", "synccount.calibration.trials")
    )
    entries, stopped = database.entries(), defaultdict[str, set[str]](set)
    warnings.simplefilter("ignore")
    counts = [(entry, trials.simulated_count(case)) for entry in entries for case in database.cases_of(entry)]
    for entry, count in counts:
        if isinstance(count, str):
            stopped[count].add(entry.full_name)
    for cause, names in sorted(stopped.items()):
        print(f"{cause}\n    {', '.join(sorted(names))}")
    whole = len(entries) - len(set[str]().union(*stopped.values()))
    print(
        f"{sum(isinstance(count, int) for _, count in counts)} of {len(counts)} samples are counted, and "
        f"{whole} of {len(entries)} entries have no other (simulated, torch {torch.__version__})"
    )


if __name__ == "__main__":
    main()
