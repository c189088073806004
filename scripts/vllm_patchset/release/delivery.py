"""What `release` puts in its folder: the wheels, the overlay, a requirements file, the test report and SHA256SUMS."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from vllm_patchset.checks.stages import Report
from vllm_patchset.checks.summary import as_json, summary
from vllm_patchset.system.files import read_text, sha256_of
from vllm_patchset.system.locks import locked
from vllm_patchset.system.progress import note
from vllm_patchset.system.storage import staged
from vllm_patchset.upstream.pin import Pin, this_machine
from vllm_patchset.upstream.requirements import for_production, has_cuda_torch, read_lock

_REPORT_FORMAT = 1
_LINKER_TABLES_BYTES = 64 << 20
"""How much of a library is searched for the names of those that it needs. Linkers put them before the code."""


@dataclass(frozen=True)
class Delivery:
    wheel: Path
    untested: tuple[Path, ...]
    """Wheels for processors on which the checks could not run."""
    others: tuple[Path, ...]
    """The overlay and the records."""


def _needs_cuda_torch(wheel: Path) -> bool:
    with ZipFile(wheel) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".so")):
            with archive.open(name) as library:
                if b"\0libtorch_cuda.so\0" in library.read(_LINKER_TABLES_BYTES):
                    return True
    return False


def _can_load(pin: Pin, wheel: Path) -> bool:
    if has_cuda_torch(read_lock(pin), this_machine()) or not _needs_cuda_torch(wheel):
        return True
    note(
        f"warning: no requirements file is delivered. On {this_machine()} the lock gives a torch without CUDA, which "
        "the wheel cannot load. Install a CUDA build of that torch first, or put the overlay on vLLM's image."
    )
    return False


def _requirements(pin: Pin, version: str, digest: str) -> str:
    return (
        f"# vllm {version} for {this_machine()} from this folder, and its dependencies as they were tested.\n"
        "# Install with `pip install --require-hashes -r` or `uv pip install --require-hashes -r`.\n"
        f"--find-links .\nvllm=={version} \\\n    --hash=sha256:{digest}\n{for_production(read_lock(pin))}"
    )


def _report(pin: Pin, report: Report, digests: Mapping[str, str], tested: str, overlay: Path | None) -> str:
    data = {
        "format": _REPORT_FORMAT,
        "version": report.version,
        "plain_version": pin.plain_version,
        "without": sorted(pin.left_out),
        "machine": this_machine(),
        "wheels": [{"file": name, "sha256": digest, "tested": name == tested} for name, digest in digests.items()],
        "overlay": overlay and {"file": overlay.name, "sha256": sha256_of(overlay)},
        **as_json(report),
    }
    return json.dumps(data, indent=2) + "\n"


def _checksums(path: Path, digests: Mapping[str, str]) -> str:
    """In `sha256sum`'s form. Another release's lines stay for as long as its files do."""
    rows = (line.partition("  ") for line in (read_text(path).splitlines() if path.exists() else ()))
    kept = {name: digest for digest, _, name in rows if (path.parent / name).is_file()}
    return "".join(f"{digest}  {name}\n" for name, digest in sorted({**kept, **digests}.items()))


def deliver(
    pin: Pin, report: Report, wheel: Path, overlay: Path | None, untested: Sequence[Path], out: Path
) -> Delivery:
    """Move the wheels and the overlay to `out`. Nothing appears there until all has been written."""
    wheels = {wheel.name: wheel} | {f"untested/{other.name}": other for other in untested}
    digests = {name: sha256_of(path) for name, path in wheels.items()}
    overlays = {overlay.name: overlay} if overlay else {}
    texts = {
        f"report-{report.version}.json": _report(pin, report, digests, wheel.name, overlay),
        f"report-{report.version}.txt": summary(report, list(wheels)[1:]) + "\n",
    }
    if _can_load(pin, wheel):
        texts[f"requirements-{report.version}.txt"] = _requirements(pin, report.version, digests[wheel.name])
    digests |= {name: sha256_of(path) for name, path in overlays.items()}
    out.mkdir(parents=True, exist_ok=True)
    with locked(out), ExitStack() as stack:  # They are renamed into place in reverse, so SHA256SUMS comes last.
        sums = stack.enter_context(staged(out / "SHA256SUMS"))
        for name, text in texts.items():
            (partial := stack.enter_context(staged(out / name))).write_text(text, encoding="utf-8")
            digests[name] = sha256_of(partial)
        for name, path in (wheels | overlays).items():
            shutil.move(path, stack.enter_context(staged(out / name)))
        sums.write_text(_checksums(out / "SHA256SUMS", digests), encoding="utf-8")
    first, *foreign = (out / name for name in wheels)
    return Delivery(first, tuple(foreign), tuple(out / name for name in (*overlays, *texts, "SHA256SUMS")))
