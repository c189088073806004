"""What a wheel says about where it came from: `patchset.json`, a CycloneDX SBOM and a notice of changes."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from vllm_patchset.index.client import Artifact
from vllm_patchset.system.redaction import without_password
from vllm_patchset.system.tree import File
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.wheel.patch_list import NamedPatch
from vllm_patchset.wheel.records import WHEEL_FORMAT, sha256

RECORD_NAME = "patchset.json"


@dataclass(frozen=True)
class Change:
    before: File | None
    after: File | None

    @property
    def kind(self) -> str:
        return "removed" if self.after is None else "added" if self.before is None else "changed"


@dataclass(frozen=True)
class Provenance:
    pin: Pin
    version: str
    changes: Mapping[str, Change]
    """What the series does, by path."""
    patches: Sequence[NamedPatch]
    official: Artifact | None = None
    """The wheel that was repacked; None for a build from source."""
    target: str | None = None
    """A source build's `VLLM_TARGET_DEVICE`."""
    stamped: Mapping[str, Change] | None = None
    """The files in which only the version changed."""
    wheel_format: int = WHEEL_FORMAT

    @property
    def git_url(self) -> str:
        return without_password(self.pin.git)

    @property
    def every_change(self) -> list[tuple[str, Change]]:
        return sorted({**self.changes, **(self.stamped or {})}.items())

    @property
    def names_patches(self) -> bool:
        return self.wheel_format >= 3

    def members(self) -> dict[str, File]:
        """The files for the `.dist-info` folder."""
        texts = {RECORD_NAME: json.dumps(_record(self), indent=2)}
        if self.wheel_format >= 2:
            texts["sboms/vllm-patchset.cdx.json"] = json.dumps(_sbom(self), indent=2)
            texts["licenses/NOTICE.patchset"] = _notice(self)
        return {name: File(f"{text}\n".encode()) for name, text in texts.items()}


def _record(origin: Provenance) -> dict[str, Any]:
    pin = origin.pin
    upstream = {
        "version": pin.version,
        "wheel": origin.official and vars(origin.official),
        "sdist": pin.sdist and vars(pin.sdist),
    }
    return {
        "format": origin.wheel_format,
        "version": origin.version,
        "revision": pin.revision,
        "upstream": upstream | ({"git": origin.git_url, "commit": pin.commit} if pin.git else {}),
        **({"from_source": {"target_device": origin.target}} if origin.target else {}),
        **({"plain_version": True} if pin.plain_version else {}),
        **({"patches": list(map(vars, origin.patches))} if origin.names_patches else {}),
        "files": [
            {"path": path, "official_sha256": sha256(change.before), "patched_sha256": sha256(change.after)}
            for path, change in sorted(origin.changes.items())
        ],
    }


def _hashes(digest: str | None) -> dict[str, Any]:
    return {"hashes": [{"alg": "SHA-256", "content": digest}]} if digest else {}


def _library(version: str, qualifier: str = "") -> dict[str, Any]:
    purl = f"pkg:pypi/vllm@{quote(version)}{qualifier}"
    licenses = [{"license": {"id": "Apache-2.0"}}]
    return {"type": "library", "bom-ref": purl, "name": "vllm", "version": version, "purl": purl, "licenses": licenses}


def _ancestor(origin: Provenance) -> dict[str, Any]:
    if artifact := origin.official or origin.pin.sdist:
        return _library(origin.pin.version, f"?file_name={quote(artifact.file)}") | _hashes(artifact.sha256)
    return _library(origin.pin.version, "?vcs_url=" + quote(f"git+{origin.git_url}@{origin.pin.commit}", safe=":/"))


def _file(path: str, change: Change) -> dict[str, Any]:
    earlier = {"type": "file", "name": path, **_hashes(sha256(change.before))}
    return {
        "type": "file",
        "bom-ref": f"file:{path}",
        "name": path,
        **_hashes(sha256(change.after)),
        **({"scope": "excluded"} if change.after is None else {}),
        **({"pedigree": {"ancestors": [earlier]}} if change.before else {}),
        "properties": [{"name": "vllm-patchset:change", "value": change.kind}],
    }


def _patch(patch: NamedPatch) -> dict[str, Any]:
    """CycloneDX gives a patch no name or hash of its own, so they go to what it resolves."""
    about = {"type": "enhancement", "id": f"sha256:{patch.sha256}", "name": patch.name, "description": patch.subject}
    return {"type": "unofficial", "resolves": [about]}


def _sbom(origin: Provenance) -> dict[str, Any]:
    """CycloneDX 1.6, with no timestamp and a derived serial number, so that the wheel stays reproducible."""
    ancestor = _ancestor(origin)
    pedigree = {"ancestors": [ancestor], "notes": f"Revision {origin.pin.revision} of a vllm-patchset series."}
    patches = list(map(_patch, origin.patches)) if origin.names_patches else []
    # Another document needs another serial number, and a reworded subject leaves the version as it is.
    identity = f"{ancestor['purl']}#{origin.version}" + (json.dumps(patches) if patches else "")
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, identity).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "vllm-patchset"}]},
            "component": _library(origin.version) | {"pedigree": pedigree | ({"patches": patches} if patches else {})},
        },
        "components": [_file(path, change) for path, change in origin.every_change],
    }


def _notice(origin: Provenance) -> str:
    artifact = origin.official or origin.pin.sdist
    source = f"{artifact.file}\n(sha256 {artifact.sha256})" if artifact else f"{origin.git_url} at {origin.pin.commit}"
    return "\n".join(
        [
            f"vllm {origin.version} is a modified version of vLLM, and no release of the vLLM project.",
            f"It was made with vllm-patchset from {source}.",
            "Upstream's licence files are kept. Besides the package's metadata, these files differ:",
            "",
            *(f"{change.kind:8}{path}" for path, change in origin.every_change),
        ]
    )
