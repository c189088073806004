"""`init`: a repository of one's own, from the series, proofs and workflows that came with the tool."""

import importlib.metadata
import json
from collections.abc import Sequence
from pathlib import Path

from vllm_patchset.series.folder import read_names, reordered
from vllm_patchset.series.new_pin import empty_pin_files
from vllm_patchset.series.origin import ORIGIN, dump_snapshots, recorded
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_text
from vllm_patchset.system.git import Repository
from vllm_patchset.system.redaction import without_password
from vllm_patchset.system.storage import staged
from vllm_patchset.system.tree import EXECUTABLE, REGULAR, File
from vllm_patchset.upstream.pin import Pin

TOOL_FILE = "scripts/tool.txt"
# pyproject.toml bundles these. The model tests beside v*/ hold for any series, and stay with the tool.
_SERIES = ("patches", "tests/models/v*")
_SCRIPTS = (".github", "ci", "scripts/apply-and-build", "scripts/setup.sh")
_CI = b"""\
#!/usr/bin/env bash
# The pull request's check, beside the wheels that its workflow builds and tests.
set -euo pipefail
extras=""
source "$(dirname "$(realpath "$0")")/../scripts/setup.sh"
exec vllm-patchset -C "$root" lint --pin all
"""
_README = """\
# Our patches on vLLM

A series of patches on an official vLLM release, which vllm-patchset turns into a checked wheel.

```sh
scripts/apply-and-build    # fetch vLLM by hash, patch, build, test; the last line is the wheel's path
```

That also installs the tool in `.venv/`, from the source that `scripts/tool.txt` names. After
`source .venv/bin/activate`:

| to | run |
|---|---|
| see the pins and their patches | `vllm-patchset list` |
| lock a new pin's test environment, before its first build | `vllm-patchset lock --pin VERSION` |
| add or change a patch | `cd "$(vllm-patchset apply)"`, commit there, then `vllm-patchset export` |
| take someone else's patch | `vllm-patchset import FILE`, or `vllm-patchset import REPO@COMMIT` |
| check the series | `vllm-patchset lint`, then `vllm-patchset test` |
| move to a newer vLLM | `vllm-patchset rebase --onto latest` |
| take a newer tool's fixes | name it in `scripts/tool.txt`, run `.ci/run`, then `vllm-patchset update` |
| audit a wheel | `vllm-patchset verify WHEEL` |

A patch's message says why it exists, and ends with an `Upstream-Status:` and a `Proof:` line. Each command's `--help`
has examples.

| path | holds |
|---|---|
| `patches/VERSION/` | the hashes of one vLLM release, our patches on it, and their order in `series` |
| `patches/pins.toml` | which release is built by default, and which follows upstream |
| `patches/origin.json.xz` | the bundled files as we last took them, which `update` needs to tell our edits |
| `tests/models/` | the place for our tests and proofs |
| `.github/`, `ci/` | the workflows that check pull requests, rebase nightly and release on a `v*` tag |
"""
_LINES = {
    ".gitignore": ("/.venv/", "/.work/", "/dist/", ".partial-*/", "__pycache__/"),
    ".gitattributes": ("*.patch -text -whitespace",),  # A patch's line endings are part of its content.
}


def tool_source() -> str:
    """Where the installer got this tool from (PEP 610). It is on no public index, so its name alone is not safe."""
    origin = json.loads(importlib.metadata.distribution("vllm-patchset").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return ""
    url = without_password(origin["url"])
    return f"git+{url}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else url


def _as_file(data: bytes) -> File:
    return File(data, EXECUTABLE if data.startswith(b"#!") else REGULAR)


def _files_in(root: Path, *globs: str) -> dict[str, File]:
    files = {}
    for path in (path for glob in globs for top in root.glob(glob) for path in (top, *sorted(top.rglob("*")))):
        name = path.relative_to(root).as_posix()
        if path.is_file() and "__pycache__" not in name and ".partial-" not in name:
            files[name] = _as_file(path.read_bytes())
    return files


def handed_out(tool: Project) -> dict[str, File]:
    """What `init` copies and `update` keeps up to date."""
    return _files_in(tool.root, *_SERIES, *_SCRIPTS) | {".ci/run": _as_file(_CI)}


def write_file(path: Path, data: bytes) -> None:
    with staged(path) as partial:
        partial.touch(0o777 if _as_file(data).mode == EXECUTABLE else 0o666)
        partial.write_bytes(data)


def _roles(pin: Pin) -> File:
    """Left unsaid, both would pass to any newer pin."""
    return File(f'default = "{pin.version}"\ntracking = "{pin.version}"\n'.encode())


def _empty_series(folder: Path, pin: Pin) -> dict[str, File]:
    if others := [version for version in Project(folder).versions() if version != pin.version]:
        raise BadInput(f"{folder} already has a pin of vLLM {others[0]}. Add another with `vllm-patchset pin VERSION`.")
    files, bundled = empty_pin_files(pin), Project.bundled()
    if pin.version in bundled.versions() and (known := bundled.pin(pin.version)).source_id == pin.source_id:
        files["requirements.txt"] = (known.folder / "requirements.txt").read_bytes()  # No patch decides the lock.
    placed = {f"patches/{pin.version}/{name}": File(data) for name, data in files.items()}
    return placed | {"patches/pins.toml": _roles(pin)}


def _kept_files(folder: Path) -> dict[str, File]:
    """Files that the folder may have already, and that are then left as they are or only added to."""
    comment = "# Where scripts/setup.sh installs vllm-patchset from: a wheel or a git URL that your CI can reach.\n"
    texts = {"README.md": _README, "CHANGELOG.md": "# Changelog\n", TOOL_FILE: f"{comment}{tool_source()}\n"}
    files = {name: File(text.encode()) for name, text in texts.items() if not (folder / name).exists()}
    for name, lines in _LINES.items():
        old = (folder / name).read_bytes() if (folder / name).exists() else b""
        if missing := [line.encode() + b"\n" for line in lines if line.encode() not in old.splitlines()]:
            files[name] = File(b"".join([old, b"\n" * (old[-1:] not in (b"", b"\n")), *missing]))
    return files


def _chosen(files: dict[str, File], tool: Project, pins: Sequence[Pin]) -> dict[str, File]:
    """Budgets, reasons and proofs stay whole, so that `update --add` need only bring the patch."""
    chosen = dict(files)
    for version in set(tool.versions()) - {pin.version for pin in pins}:
        chosen = {name: file for name, file in chosen.items() if not name.startswith(f"patches/{version}/")}
        chosen["patches/pins.toml"] = _roles(pins[0])
    for pin in (pin for pin in pins if pin.left_out):
        names = [name for name in read_names(pin.folder) if name not in pin.left_out]
        series = reordered(read_text(pin.folder / "series"), names)
        chosen[f"patches/{pin.version}/series"] = File(series.encode())
        for name in pin.left_out:
            del chosen[f"patches/{pin.version}/{name}"]
    return chosen


def init(folder: Path, tool: Project, empty: Pin | None = None, pins: Sequence[Pin] = ()) -> None:
    """Start with the tool's `pins`, by default all; or with the pin `empty` alone and no patches.

    It overwrites nothing, so it can be run again after it was interrupted.
    """
    files = handed_out(tool)
    if empty:
        files = {name: file for name, file in files.items() if not name.startswith(("patches/", "tests/"))}
    origin = File(dump_snapshots({name: recorded(name, file.data) for name, file in files.items()}))
    if empty:
        files |= _empty_series(folder, empty)
    elif pins:
        files = _chosen(files, tool, pins)
    files[ORIGIN] = origin
    there = [name for name in files if (folder / name).exists()]
    if clashes := [
        name for name in there if (folder / name).is_dir() or (folder / name).read_bytes() != files[name].data
    ]:
        listed = "".join(f"  {name}\n" for name in clashes[:10])
        raise BadInput(
            f"{folder} already has other files by these names:\n{listed}Nothing was changed. Use a new folder."
        )
    for name, file in (files | _kept_files(folder)).items():
        if name not in there:
            write_file(folder / name, file.data)
    if Repository.around(folder) is None:
        Repository(folder).run("init", "--quiet", "--initial-branch=main", variables={"GIT_WORK_TREE": "."})
