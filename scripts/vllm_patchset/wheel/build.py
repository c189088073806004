"""Repacking: upstream's compressed members are moved as they are, never inflated."""

import shutil
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import zipremove

from vllm_patchset.errors import BadInput
from vllm_patchset.files import require_space, staged
from vllm_patchset.index import Index
from vllm_patchset.pin import Artifact, Pin
from vllm_patchset.replay import Replay
from vllm_patchset.tree import Changes, File
from vllm_patchset.wheel import records
from vllm_patchset.wheel.contents import VERSION_FILE, shipped_changes

_UNIX = 3


def _new_members(
    pin: Pin, wheel: Artifact, official: ZipFile, version: str, changes: Changes
) -> tuple[set[str], dict[str, File]]:
    """The members to take out of the official wheel, and those to append, RECORD last."""
    names = official.namelist()
    old_info, new_info = f"vllm-{pin.version}.dist-info/", f"vllm-{version}.dist-info/"
    added = {path: file for path, file in changes.items() if file}
    if VERSION_FILE in names:
        added[VERSION_FILE] = File(records.restamp_module(official.read(VERSION_FILE), version))
    # The .dist-info and .data folders carry the version in their names.
    versioned = [name for name in names if name.startswith((old_info, f"vllm-{pin.version}.data/"))]
    for name in versioned:
        if not name.endswith(("/", ".dist-info/RECORD")):
            mode = official.getinfo(name).external_attr >> 16
            added[name.replace(pin.version, version, 1)] = File(official.read(name), mode)
    added[new_info + "METADATA"] = File(records.restamp_metadata(official.read(old_info + "METADATA"), version))
    added[new_info + "patchset.json"] = File(records.provenance(pin, wheel, official, version, changes))
    dropped = {*changes, *added, *versioned}.intersection(names)
    record = records.rewrite_record(official.read(old_info + "RECORD"), dropped, added, new_info + "RECORD")
    return dropped, added | {new_info + "RECORD": File(record)}


def _repack(path: Path, dropped: set[str], added: dict[str, File]) -> None:
    with zipremove.ZipFile(path, "a") as archive:
        archive.repack([archive.remove(name) for name in sorted(dropped)])
        for name, file in added.items():
            # Undated and uncompressed: deflate's output varies between zlib builds, and these are small.
            info = ZipInfo(name)
            info.create_system, info.external_attr = _UNIX, file.mode << 16
            archive.writestr(info, file.data)


def build_wheel(series: Replay, index: Index, out: Path) -> Path:
    """Write the patched wheel into the folder `out`. The same inputs give the same bytes."""
    pin = series.pin
    wheel = pin.wheel_for_this_machine()
    source = index.fetch(wheel)
    try:
        with ZipFile(source) as official:
            changes = shipped_changes(series, official)
            version = records.local_version(pin, changes)
            dropped, added = _new_members(pin, wheel, official, version, changes)
    except (BadZipFile, KeyError) as error:
        raise BadInput(f"{wheel.file} is not a wheel of vLLM {pin.version}: {error}") from None
    require_space(out, source.stat().st_size + sum(len(file.data) for file in added.values()), "the wheel")
    # The tags come from the file name: the WHEEL file inside says plain "linux".
    target = out / f"vllm-{version}-{wheel.file.split('-', 2)[2]}"
    with staged(target) as partial:
        shutil.copyfile(source, partial)
        _repack(partial, dropped, added)
    return target
