"""`census.json`: where each family blocks on a pin's stock vLLM, for the nightly to tell which syncs are new."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from vllm_patchset.runner.family_rows import Rows, counts
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_text
from vllm_patchset.system.storage import write_whole

RECORD = "census.json"
_FORMAT = 1
Record = Mapping[str, Mapping[str, int]]
"""By scenario, then by "FILE in FUNCTION". Line numbers would change with every release."""


def record_of(rows: Rows) -> Record:
    found = {name: Counter[str]() for name in counts(rows)}
    for name, count in counts(rows).items():
        for site in count.sites:
            found[name][f"{site.file} in {site.function}"] += site.count
    return found


def write_record(folder: Path, record: Record) -> None:
    text = json.dumps({"format": _FORMAT, "syncs": record}, indent=1, sort_keys=True)
    write_whole(folder / RECORD, f"{text}\n".encode())


def load_record(folder: Path) -> Record | None:
    """None if the pin has none."""
    if not (path := folder / RECORD).exists():
        return None
    try:
        data = json.loads(read_text(path))
        if data["format"] != _FORMAT:
            raise ValueError(f"its format is {data['format']!r}")
        return {name: {site: int(count) for site, count in sites.items()} for name, sites in data["syncs"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} is not a census ({error!r}). Write it again with `syncs --census --record`.") from None


def news(old: Record, new: Record) -> Iterator[str]:
    """A line for each function that blocks more often than before, and for each scenario that no longer runs."""
    for name, sites in new.items():
        for site, count in sites.items():
            if count > (before := old.get(name, {}).get(site, 0)):
                yield f"{name}: {site}: {count}, " + (f"up from {before}" if name in old else "in a new scenario")
    yield from (f"{name}: no longer runs, so it has no count" for name in old if name not in new)
