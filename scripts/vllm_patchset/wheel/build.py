"""The official wheel with the series' files swapped in."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.progress import note
from vllm_patchset.system.tree import File
from vllm_patchset.upstream.archives import require_sound_wheel
from vllm_patchset.wheel import records
from vllm_patchset.wheel.contents import swappable_changes
from vllm_patchset.wheel.overlay.program.stamps import VERSION_FILE, restamp_metadata, restamp_module
from vllm_patchset.wheel.patch_list import named_patches
from vllm_patchset.wheel.plain_version import labelled_keys
from vllm_patchset.wheel.provenance import Change, Provenance
from vllm_patchset.wheel.repack import Repack


def _plan(
    series: Replay, wheel: Artifact, source: Path, official: ZipFile, wheel_format: int, subjects: Mapping[str, str]
) -> Repack:
    pin, names = series.pin, official.namelist()

    def shipped(path: str) -> File | None:
        return File(official.read(path)) if path in official.NameToInfo else None

    changes = swappable_changes(series, shipped)
    if series.steps and not changes:
        note(f"warning: the series of vLLM {pin.version} changes no file that goes into the wheel.")
    version = records.local_version(pin, changes, wheel_format)
    stamps = {}
    if pin.plain_version:
        stamps = labelled_keys(
            {*names, *changes}, lambda path: changes[path] if path in changes else shipped(path), version
        )
    elif module := shipped(VERSION_FILE):
        stamps = {VERSION_FILE: File(restamp_module(module.data, version))}
    added = {path: file for path, file in changes.items() if file} | stamps
    # The .dist-info and .data folders carry the version in their names.
    old_info, new_info = f"vllm-{pin.version}.dist-info/", f"vllm-{version}.dist-info/"
    versioned = [name for name in names if name.startswith((old_info, f"vllm-{pin.version}.data/"))]
    for name in versioned:
        if not name.endswith(("/", ".dist-info/RECORD")):
            mode = official.getinfo(name).external_attr >> 16
            added[name.replace(pin.version, version, 1)] = File(official.read(name), mode)
    added[new_info + "METADATA"] = File(restamp_metadata(official.read(old_info + "METADATA"), version))
    described = {path: Change(shipped(path), added.get(path)) for path in changes}
    stamped = {path: Change(shipped(path), file) for path, file in stamps.items()}
    patches = [replace(each, subject=subjects.get(each.name, each.subject)) for each in named_patches(series)]
    origin = Provenance(pin, version, described, patches, official=wheel, stamped=stamped, wheel_format=wheel_format)
    added |= {new_info + name: file for name, file in origin.members().items()}
    # The tags come from the file name: the WHEEL file inside says plain "linux".
    return Repack.plan(source, f"vllm-{version}-{wheel.file.split('-', 2)[2]}", {*changes, *versioned}, added)


def plan_wheel(
    series: Replay,
    index: Index,
    wheel: Artifact,
    wheel_format: int = records.WHEEL_FORMAT,
    subjects: Mapping[str, str] | None = None,
) -> Repack:
    """What turns the official `wheel` into the patched one. `subjects` are the patches' earlier ones, by name."""
    source = index.fetch(wheel)
    try:
        with ZipFile(source) as official:
            require_sound_wheel(wheel.file, official)
            return _plan(series, wheel, source, official, wheel_format, subjects or {})
    except (BadZipFile, KeyError) as error:
        raise BadInput(f"{wheel.file} is not a wheel of vLLM {series.pin.version}: {error}") from None


def build_wheel(series: Replay, index: Index, out: Path, official: Artifact | None = None) -> Path:
    """Write the patched wheel into `out`, by default for this machine. The same inputs give the same bytes."""
    return plan_wheel(series, index, official or series.pin.wheel_for_this_machine()).write(out)
