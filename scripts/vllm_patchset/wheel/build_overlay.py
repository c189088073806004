"""Making an overlay from the same plan as the wheel."""

import tomllib
from pathlib import Path
from zipfile import ZipFile

from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.storage import write_whole
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.source import source_ref
from vllm_patchset.wheel.build import plan_wheel
from vllm_patchset.wheel.overlay.program.payload import Build, Content, Payload, digest_of, pack
from vllm_patchset.wheel.overlay.program.site import parse_record
from vllm_patchset.wheel.repack import Repack

_PARTS = Path(__file__).parent / "overlay"
_MAIN = b"from pathlib import Path\n\nfrom vllm_overlay.main import main\n\nmain(Path(__file__).parent)\n"


def _is_installed_as_it_is(name: str) -> bool:
    """Installers write their own RECORD, and spread a .data folder over other places."""
    top, _, rest = name.partition("/")
    return not (name.endswith("/") or top.endswith(".data") or (top.endswith(".dist-info") and rest == "RECORD"))


def _official(path: Path, file: str) -> Build:
    """The wheel is pinned by its hash, so its RECORD can spare inflating a gigabyte."""
    with ZipFile(path) as wheel:
        rows = parse_record(wheel.read(f"{Build(file, {}).dist_info}/RECORD"))
        recorded = {name: digest for name, (digest, _) in rows.items() if digest.startswith("sha256=")}
        names = filter(_is_installed_as_it_is, wheel.namelist())
        return Build(file, {name: recorded.get(name) or digest_of([wheel.read(name)]) for name in names})


def _payload(series: Replay, plan: Repack, official: Artifact) -> Payload:
    added = {
        name: Content(file.data, 0o755 if file.mode & 0o111 else 0o644)
        for name, file in plan.added.items()
        if _is_installed_as_it_is(name)
    }
    dropped = frozenset(filter(_is_installed_as_it_is, plan.dropped))
    build = _official(plan.source, official.file)
    source = set(Tree(series.upstream, source_ref(series.upstream)).paths())
    built = frozenset(name for name in build.digests if name.startswith("vllm/") and name not in source)
    earlier = tomllib.loads((_PARTS / "earlier.toml").read_text(encoding="utf-8"))
    return Payload(build, plan.name, dropped, added, built, earlier)


def _program() -> dict[str, Content]:
    modules = (_PARTS / "program").glob("*.py")
    return {"__main__.py": Content(_MAIN)} | {f"vllm_overlay/{p.name}": Content(p.read_bytes()) for p in modules}


def build_overlay(series: Replay, index: Index, out: Path, machine: str | None = None) -> Path:
    """Write the overlay into `out`. It is for this machine's wheel, or for `machine`'s and then says so in its name."""
    pin = series.pin
    if not pin.wheels:
        raise BadInput(
            f"The pin {pin.version} has no official wheel for an overlay to change. Deploy the wheel that "
            "`release --from-source` gives."
        )
    official = pin.wheel_for(machine) if machine else pin.wheel_for_this_machine()
    payload = _payload(series, plan_wheel(series, index, official), official)
    path = out / ".".join([f"vllm-{payload.patched.version}", *([machine] if machine else []), "overlay.pyz"])
    write_whole(path, pack(_program() | payload.members()))
    return path
