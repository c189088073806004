"""The wheel's version and the records that change with it."""

import base64
import csv
import hashlib
import io
import json
import re
from collections.abc import Mapping
from zipfile import ZipFile

from packaging.version import Version

from vllm_patchset.pin import Artifact, Pin
from vllm_patchset.tree import Changes, File

WHEEL_FORMAT = 1
"""Raise this whenever the same inputs would give other bytes."""


def _sha256(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def local_version(pin: Pin, changes: Changes) -> str:
    """`<upstream>+patchset.<revision>.g<digest of all that decides the contents>`."""
    inputs = [
        WHEEL_FORMAT,
        sorted(artifact.sha256 for artifact in (pin.sdist, *pin.wheels)),
        [[path, file and file.mode, _sha256(file.data if file else None)] for path, file in sorted(changes.items())],
    ]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    return f"{Version(pin.version).public}+patchset.{pin.revision}.g{digest[:8]}"


def restamp_metadata(metadata: bytes, version: str) -> bytes:
    return re.sub(rb"(?m)^Version: [^\r\n]*", b"Version: " + version.encode(), metadata, count=1)


def restamp_module(source: bytes, version: str) -> bytes:
    """`vllm/_version.py` with the new version. As in setuptools-scm, the tuple ends with the local part."""
    local = version.partition("+")[2]
    text = re.sub(r"""(?m)^((?:(?:__version__|version) = )+)['"].*""", rf"\1{version!r}", source.decode())
    return re.sub(r"(?m)^((?:(?:__version_tuple__|version_tuple) = )+\(.*?),?\)", rf"\1, {local!r})", text).encode()


def provenance(pin: Pin, wheel: Artifact, official: ZipFile, version: str, changes: Changes) -> bytes:
    """`patchset.json`: the official wheel, and each file that differs from it."""
    members = set(official.namelist())
    record = {
        "format": WHEEL_FORMAT,
        "version": version,
        "revision": pin.revision,
        "upstream": {"version": pin.version, "wheel": vars(wheel), "sdist": vars(pin.sdist)},
        "files": [
            {
                "path": path,
                "official_sha256": _sha256(official.read(path) if path in members else None),
                "patched_sha256": _sha256(file.data if file else None),
            }
            for path, file in sorted(changes.items())
        ],
    }
    return json.dumps(record, indent=2).encode() + b"\n"


def rewrite_record(official: bytes, dropped: set[str], added: Mapping[str, File], own_path: str) -> bytes:
    """RECORD, keeping upstream's rows for the members that stay. It is CSV: some names hold commas."""
    rows = [row for row in csv.reader(io.StringIO(official.decode())) if row and row[0] not in dropped]
    for path, file in added.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.data).digest()).rstrip(b"=").decode()
        rows.append([path, f"sha256={digest}", str(len(file.data))])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([*rows, [own_path, "", ""]])
    return text.getvalue().encode()
