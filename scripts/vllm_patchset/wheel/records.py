"""The wheel's version and the records that change with it."""

import base64
import csv
import hashlib
import io
import json
from collections.abc import Mapping

from packaging.version import Version

from vllm_patchset.system.tree import Changes, File
from vllm_patchset.upstream.pin import Pin

WHEEL_FORMAT = 3
"""Raise this whenever the same inputs would give other bytes. `verify` must still know the earlier ones."""


def sha256(file: File | None) -> str | None:
    return hashlib.sha256(file.data).hexdigest() if file else None


def local_version(pin: Pin, changes: Changes, wheel_format: int = WHEEL_FORMAT, target: str | None = None) -> str:
    """`<upstream>+patchset.<revision>.g<digest of all that decides the contents>`; `target` is a source build's."""
    inputs = [
        wheel_format,
        sorted([pin.source_id, *(wheel.sha256 for wheel in pin.wheels)]),
        [[path, file and file.mode, sha256(file)] for path, file in sorted(changes.items())],
        *([target] if target else []),
        *([{"plain_version": True}] if pin.plain_version else []),
    ]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    return f"{Version(pin.version).public}+patchset.{pin.revision}.g{digest[:8]}"


def rewrite_record(official: bytes, dropped: set[str], added: Mapping[str, File], own_path: str) -> bytes:
    """RECORD, keeping upstream's rows for the members that stay. It is CSV: some names hold commas."""
    rows = [row for row in csv.reader(io.StringIO(official.decode())) if row and row[0] not in dropped]
    for path, file in added.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.data).digest()).rstrip(b"=").decode()
        rows.append([path, f"sha256={digest}", str(len(file.data))])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([*rows, [own_path, "", ""]])
    return text.getvalue().encode()
