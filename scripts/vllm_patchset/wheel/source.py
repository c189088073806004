"""Driving vLLM's own build, in a tree that is kept so that only what has changed compiles again."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import uv_binary
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Replay
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, CheckFailed, MachineError
from vllm_patchset.system.git import Repository
from vllm_patchset.system.locks import locked
from vllm_patchset.system.processes import latest_line, log_tail, started
from vllm_patchset.system.progress import step
from vllm_patchset.system.storage import staged
from vllm_patchset.system.tree import SYMLINK, Commit, write_commits
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.source import UPSTREAM_REF
from vllm_patchset.wheel.contents import built_changes, packaged_changes, require_as_patched
from vllm_patchset.wheel.provenance import Change, Provenance
from vllm_patchset.wheel.records import local_version
from vllm_patchset.wheel.repack import Repack

# Objects and fetched dependencies. build/lib is not among them: a file that a patch removes would stay in it.
_KEPT = ("/build/temp*", "/.deps", "/rust/target", "/target")
_FOREIGN = ("GIT_", "PIP_", "UV_", "PYTHON", "SETUPTOOLS_SCM_", "VLLM_VERSION_OVERRIDE", "VIRTUAL_ENV")


@dataclass(frozen=True)
class SourceBuild:
    target: str = "cuda"
    """vLLM's `VLLM_TARGET_DEVICE`."""
    jobs: int | None = None
    """vLLM's `MAX_JOBS`, unless that is to come from the environment."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[a-z]+", self.target):
            raise BadInput(f"{self.target!r} is not a target device, such as cuda, cpu or empty.")
        if os.environ.get("VLLM_USE_PRECOMPILED", "0").lower() not in ("", "0", "false"):
            raise BadInput("With VLLM_USE_PRECOMPILED, vLLM would download binaries that lack the patches. Unset it.")


def _build_requirements(series: Replay) -> list[str]:
    file = series.tree.get("pyproject.toml")
    try:
        settings = tomllib.loads(file.data.decode() if file else "")
    except ValueError as error:
        raise BadInput(f"The patched pyproject.toml is not valid TOML: {error}") from None
    return list(settings.get("build-system", {}).get("requires", ["setuptools"]))


def _update_tree(path: Path, series: Replay) -> None:
    """git touches only the files that differ, and setuptools-scm asks it which files belong to the package."""
    repository = Repository(path)
    if not repository.git_dir.is_dir() or repository.attempt("fsck", "--connectivity-only").returncode:
        with staged(path) as partial:
            Repository.create(partial).fetch(series.upstream, UPSTREAM_REF, UPSTREAM_REF)
    with repository.updating():
        base = repository.text("rev-parse", UPSTREAM_REF)
        commit = write_commits(repository, "refs/heads/series", [Commit(b"The series\n", built_changes(series))], base)
        repository.run("checkout", "--quiet", "--force", "--detach", commit)
        repository.run("clean", "--quiet", "-ffdx", *(f"--exclude={pattern}" for pattern in _KEPT))


def _variables(build: SourceBuild, python: Path, version: str) -> dict[str, str]:
    return {
        "SOURCE_DATE_EPOCH": "315532800",  # The earliest that a zip file can hold.
        **({"Torch_ROOT": str(Path(__file__).parent)} if build.target == "cpu" else {}),
        **{name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)},
        **({"MAX_JOBS": str(build.jobs)} if build.jobs else {}),
        "PATH": os.pathsep.join((str(python.parent), os.environ.get("PATH", os.defpath))),
        "VLLM_TARGET_DEVICE": build.target,
        "SETUPTOOLS_SCM_PRETEND_VERSION": version,  # vLLM appends the target to it, and looks for no tag.
    }


def _contents(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def compile_wheel(series: Replay, build: SourceBuild, version: str, index: Index, out: Path, log: Path) -> Path:
    """What vLLM's build makes of the series, in the empty folder `out`."""
    python = environment.build_interpreter(series.pin, _build_requirements(series), index)
    tree = cache.path(f"builds/{series.pin.source_id[:16]}-{build.target}-{python.parents[1].name}")
    tree.parent.mkdir(exist_ok=True)
    options = ("--wheel", "--no-build-isolation", "--no-config", "--offline", "--python", python, "--out-dir", out)
    with locked(Path(f"{tree}.lock")):
        _update_tree(tree, series)
        with (
            started([uv_binary(), "build", *options], log, tree, _variables(build, python, version)) as child,
            step(f"Building vllm {version} for {build.target}; the log is {log}", lambda: latest_line(log)),
        ):
            failed = child.process.wait()
        if not failed:  # What is compiled or steers the build shows in no file of the wheel.
            sources = [path for path, file in built_changes(series).items() if file and file.mode != SYMLINK]
            require_as_patched(series, lambda path: _contents(tree / path), sources)
    if failed:
        is_full = "No space left on device" in log.read_text(errors="replace")
        raise (MachineError if is_full else CheckFailed)(f"vLLM's build failed.\n{log_tail(log)}")
    wheel = next(out.glob("*.whl"))
    if not re.match(rf"vllm-{re.escape(version)}[-+.]", wheel.name):
        raise CheckFailed(f"The build made {wheel.name}, and ignored SETUPTOOLS_SCM_PRETEND_VERSION={version}.")
    with ZipFile(wheel) as built:
        members = {name: built.read(name) for name in packaged_changes(series) if name in built.NameToInfo}
    require_as_patched(series, members.get, packaged_changes(series))
    return wheel


def build_from_source(project: Project, series: Replay, build: SourceBuild, index: Index, out: Path) -> Path:
    """Write the patched wheel, with its provenance, into `out`."""
    pin, changes = series.pin, built_changes(series)
    log = project.logs(pin) / f"build-{build.target}.log"
    with cache.scratch() as scratch:
        built = compile_wheel(series, build, local_version(pin, changes, target=build.target), index, scratch, log)
        version = built.name.split("-")[1]
        described = {path: Change(series.tree.original(path), file) for path, file in changes.items()}
        members = Provenance(pin, version, described, target=build.target).members()
        added = {f"vllm-{version}.dist-info/{name}": file for name, file in members.items()}
        return Repack.plan(built, built.name, (), added).write(out)
