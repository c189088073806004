"""Is a wheel exactly the official one plus the series? Nothing that the wheel says about itself is believed."""

import filecmp
import hashlib
import json
import re
import stat
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.series.choice import Choice
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.wheel.build import plan_wheel
from vllm_patchset.wheel.provenance import RECORD_NAME
from vllm_patchset.wheel.records import WHEEL_FORMAT

_UNREADABLE = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OSError)
_LOCAL_HEADER, _LONGEST_DESCRIPTOR, _HAS_DESCRIPTOR = 30, 24, 0x08
_UNIX = 3


@dataclass(frozen=True)
class Difference:
    kind: str
    """"changed", "added" or "removed"."""
    member: str
    detail: str = ""

    def __str__(self) -> str:
        name = self.member if self.member.isprintable() else repr(self.member)
        return f"{self.kind:8} {name}" + (f" ({self.detail})" if self.detail else "")


@dataclass(frozen=True)
class Verdict:
    expected: str
    """The file name that the series gives."""
    official: Artifact
    same_bytes: bool
    differences: tuple[Difference, ...]


@dataclass(frozen=True)
class _Claims:
    """What the wheel says that it is. It only chooses what to compare with."""

    version: str
    official: str = ""
    wheel_format: int = WHEEL_FORMAT
    plain_version: bool = False
    subjects: Mapping[str, str] = field(default_factory=dict)
    """By the name of each patch."""


def _claims(path: Path, wheel: ZipFile) -> _Claims:
    found = (re.fullmatch(r"vllm-([^/]+)\.dist-info/.+", name) for name in wheel.namelist())
    match = next(filter(None, found), None) or re.match(r"vllm-([^-]+)-", path.name)
    if match is None:
        raise BadInput(f"{path} is not a wheel of vLLM.")
    with suppress(KeyError, TypeError, *_UNREADABLE), wheel.open(f"vllm-{match[1]}.dist-info/{RECORD_NAME}") as stream:
        record = json.loads(stream.read(1 << 24))
        wheel_format = record["format"] if record["format"] in range(1, WHEEL_FORMAT) else WHEEL_FORMAT
        subjects = {str(each["name"]): str(each["subject"]) for each in record.get("patches", ())}
        official, is_plain = str(record["upstream"]["wheel"]["file"]), record.get("plain_version") is True
        return _Claims(match[1], official, int(wheel_format), is_plain, subjects)
    return _Claims(match[1])


def _pinned_version(project: Project, claims: _Claims) -> str:
    """A wheel's version lacks the local part that a stored pin may have."""
    public = claims.version.partition("+")[0]
    return next((version for version in project.versions() if version.partition("+")[0] == public), public)


def _official(path: Path, claims: _Claims, pin: Pin) -> Artifact:
    """The file name decides, since installers go by it; a renamed file has only its record."""
    if not pin.wheels:
        raise BadInput(f"The pin {pin.version} has no official wheel to compare with.")
    by_name = (wheel for wheel in pin.wheels if path.name.split("-")[2:] == wheel.file.split("-")[2:])
    by_record = (wheel for wheel in pin.wheels if wheel.file == claims.official)
    return next(by_name, None) or next(by_record, None) or pin.wheel_for_this_machine()


def _members(wheel: ZipFile, version: str, as_version: str) -> dict[str, ZipInfo]:
    """By the names that they would have in `as_version`, so that another version is one finding and not many."""
    old, new = (f"vllm-{each}.dist-info/" for each in (version, as_version))
    return {
        new + info.filename.removeprefix(old) if info.filename.startswith(old) else info.filename: info
        for info in wheel.infolist()
    }


def _digest(wheel: ZipFile, info: ZipInfo) -> bytes:
    digest = hashlib.sha256()
    with wheel.open(info) as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.digest()


def _kind(info: ZipInfo) -> str:
    mode = info.external_attr >> 16
    kind = "a link" if stat.S_ISLNK(mode) else "executable" if mode & 0o111 else "a plain file"
    # Some installers read a mode only if the member says that it was packed on Unix.
    system = "" if info.create_system == _UNIX else " from another system than Unix"
    return f"{'a folder' if info.is_dir() else kind} with mode {mode:06o}{system}"


def _how_it_differs(wheel: ZipFile, info: ZipInfo, reference: ZipFile, expected: ZipInfo) -> str | None:
    try:
        if info.file_size != expected.file_size or _digest(wheel, info) != _digest(reference, expected):
            return ""
    except _UNREADABLE as error:
        return f"it cannot be read: {error}"
    return f"it is {_kind(info)}, and should be {_kind(expected)}" if _kind(info) != _kind(expected) else None


def _unlisted_bytes(path: Path, wheel: ZipFile) -> Iterator[Difference]:
    """An installer that reads from the front would see a member that the table at the end leaves out."""
    end, slack = 0, 0
    with path.open("rb") as stream:
        for info in (*sorted(wheel.infolist(), key=lambda info: info.header_offset), None):
            start = info.header_offset if info else wheel.start_dir
            if not 0 <= start - end <= slack:
                yield Difference("added", f"bytes {end} to {start}", "they belong to no listed member, or to two")
            if info:
                stream.seek(max(start, 0) + _LOCAL_HEADER - 4)
                end = start + _LOCAL_HEADER + sum(struct.unpack("<HH", stream.read(4).ljust(4))) + info.compress_size
                slack = _LONGEST_DESCRIPTOR if info.flag_bits & _HAS_DESCRIPTOR else 0


def _differences(path: Path, wheel: ZipFile, version: str, rebuilt: Path) -> Iterator[Difference]:
    wanted = rebuilt.name.split("-")[1]
    if version != wanted:
        yield Difference("changed", f"vllm-{version}.dist-info/", f"the series gives version {wanted}")
    with ZipFile(rebuilt) as reference:
        found, expected = _members(wheel, version, wanted), _members(reference, wanted, wanted)
        for name in sorted(found.keys() | expected.keys()):
            if name not in found:
                yield Difference("removed", name)
            elif name not in expected:
                yield Difference("added", found[name].filename)
            elif (how := _how_it_differs(wheel, found[name], reference, expected[name])) is not None:
                yield Difference("changed", found[name].filename, how)
    for name, count in Counter(wheel.namelist()).items():
        if count > 1:
            yield Difference("added", name, f"it is there {count} times")
    if version != wanted:  # Renaming must not let one .dist-info folder hide behind another.
        yield from (Difference("added", name) for name in wheel.namelist() if name.startswith(f"vllm-{wanted}.dist-"))
    yield from _unlisted_bytes(path, wheel)


def verify(
    project: Project, path: Path, index: Index, pin_name: str | None = None, choice: Choice = Choice()
) -> Verdict:
    """Build the wheel again from the pin and its series, and compare. By default the pin is the wheel's version."""
    try:
        wheel = ZipFile(path)
    except _UNREADABLE as error:
        raise BadInput(f"{path} cannot be read as a wheel: {error}") from None
    with wheel, cache.scratch() as scratch:
        claims = _claims(path, wheel)
        (pin,) = choice.on([project.pin(pin_name or _pinned_version(project, claims))])
        official = _official(path, claims, pin)
        series = replay(replace(pin, plain_version=claims.plain_version), index)
        for patch in (step.patch for step in series.steps):  # Rewording makes no new revision, so it is no difference.
            if (subject := claims.subjects.get(patch.name, patch.subject)) != patch.subject:
                note(f"warning: the wheel gives {patch.name} another subject than the series does: {subject!r}.")
        rebuilt = plan_wheel(series, index, official, claims.wheel_format, claims.subjects).write(scratch)
        if filecmp.cmp(path, rebuilt, shallow=False):
            return Verdict(rebuilt.name, official, True, ())
        return Verdict(rebuilt.name, official, False, tuple(_differences(path, wheel, claims.version, rebuilt)))
