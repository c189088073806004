"""Saying at once that an imported patch rules out the official wheel."""

from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from vllm_patchset.checkout.history import changes_between
from vllm_patchset.importing.draft import Draft
from vllm_patchset.index.client import Index
from vllm_patchset.system.errors import PatchsetError
from vllm_patchset.system.tree import File
from vllm_patchset.wheel.contents import source_objections


def _in_wheel(wheel: Path, paths: list[str]) -> dict[str, File | None]:
    with ZipFile(wheel) as archive:
        return {path: File(archive.read(path)) if path in archive.NameToInfo else None for path in paths}


def source_build_warnings(draft: Draft, index: Index) -> list[str]:
    if not draft.pin.wheels:  # Such a pin is built from source anyway.
        return []
    changes = changes_between(draft.repository, draft.job.start, draft.job.head)
    (tree := draft.series.tree.copy()).update(changes)
    shipped = {path: tree.original(path) for path in changes}
    with suppress(PatchsetError, BadZipFile):  # Without the wheel the paths still say most, and `build` says the rest.
        shipped = _in_wheel(index.fetch(draft.pin.wheel_for_this_machine()), list(changes))
    if not (objections := source_objections(tree, list(changes), shipped.get)):
        return []
    listed = "".join(f"  {path} {why}\n" for path, why in objections.items())
    return [
        f"the series now needs --from-source, which compiles all of vLLM and gives no overlay:\n{listed}"
        "If the rest works without those changes, take the patch out and import it again with `--exclude GLOB`."
    ]
