"""Starting a pin: from what the index says about a release, or from a commit."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from vllm_patchset.index.client import Artifact, Index, Listing
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.progress import note
from vllm_patchset.system.redaction import without_password
from vllm_patchset.system.storage import staged
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.pin import Pin, is_version, render_pin
from vllm_patchset.upstream.remote import GitTarget
from vllm_patchset.upstream.source import UPSTREAM_REF, upstream_repository


def _artifact(listing: Listing, index: Index) -> Artifact:
    if listing.sha256:
        return Artifact(listing.file, listing.sha256)
    with tempfile.TemporaryDirectory() as folder:  # Plain folder indexes list no hashes.
        return Artifact(listing.file, index.download(listing, Path(folder) / "download"))


def _commit(pin: Pin, index: Index) -> str:
    """The abbreviated commit that setuptools-scm recorded in the sdist, if it did."""
    file = Tree(upstream_repository(pin, index), UPSTREAM_REF).get("vllm/_version.py")
    match = file and re.search(rb"""commit_id = ['"]g?([0-9a-f]+)['"]""", file.data)
    return match[1].decode() if match else ""


def _with_test_tools(pin: Pin, index: Index) -> Pin:
    """Without these, upstream's conftest.py does not load and its asynchronous tests do not run."""
    tree = Tree(upstream_repository(pin, index), UPSTREAM_REF)
    lists = (tree.get(path) for path in tree.paths() if re.fullmatch(r"requirements.*test.*\.(in|txt)", path))
    text = b"\n".join(file.data for file in lists if file)
    wanted = (name for name in ("pytest-asyncio", "tblib") if re.search(rf"(?m)^{name}\b".encode(), text))
    return replace(pin, requirements=(*pin.requirements, *wanted))


def _without_yanked(listings: list[Listing], index: Index) -> list[Listing]:
    """One file of a release may have been withdrawn, and another uploaded in its place."""
    yanked = [each for each in listings if each.yanked is not None]
    kept = [each for each in listings if each.yanked is None]
    kinds = {each.file.endswith(".whl") for each in kept}
    if lost := [each for each in yanked if each.file.endswith(".whl") not in kinds]:
        problem = f"vLLM {lost[0].version} has been yanked from the index: {lost[0].yanked or 'no reason is given'}."
        if not index.allow_yanked:
            raise BadInput(f"{problem} Choose another release, or pass --allow-yanked.")
        note(f"warning: {problem}")
        return listings
    for each in yanked:
        note(f"warning: {each.file} is left out, since it has been yanked: {each.yanked or 'no reason is given'}.")
    return kept


def describe_release(project: Project, version: str, index: Index) -> Pin:
    """The pin that `version` would get. Writes nothing but the cache."""
    try:
        wanted = Version(version)
    except InvalidVersion:
        raise BadInput(f"{version!r} is not a version. Name a vLLM release, such as 0.11.0.") from None
    if wanted.local:
        raise BadInput(
            f"vLLM {version} cannot be pinned: a patched wheel's own label takes the place of +{wanted.local}. Pin "
            f"{wanted.public} and import that build's changes, or pin its commit with `pin VERSION --git URL@REF`."
        )
    every = index.listings()
    listings = sorted((each for each in every if Version(each.version) == wanted), key=lambda each: each.file)
    if not listings:
        newest = ", ".join(sorted({each.version for each in every}, key=Version)[-5:]) or "none"
        raise BadInput(f"The package index has no vLLM {version}. Its newest releases: {newest}.")
    listings = _without_yanked(listings, index)
    source = next((each for each in listings if each.file.endswith(".tar.gz")), None)
    if source is None:
        raise BadInput(f"vLLM {version} has no sdist, so there is no source to patch. Pin another release.")
    sdist = _artifact(source, index)
    bundled = Project.bundled()
    pin = Pin(
        project.patches / source.version,
        source.version,
        sdist,
        wheels=tuple(_artifact(each, index) for each in listings if each.file.endswith(".whl")),
        requires_python=source.requires_python,
    )
    pin = replace(pin, commit=_commit(pin, index))
    if pin.version not in bundled.versions():
        return _with_test_tools(pin, index)
    known = bundled.pin(pin.version)  # It knows which transformers and the like this release needs.
    return replace(pin, requirements=known.requirements, bounds=known.bounds)


def describe_commit(project: Project, version: str, source: GitTarget, index: Index) -> Pin:
    """The pin for a commit, whose wheels will call themselves `version`. Writes nothing but the cache."""
    if not is_version(version) or Version(version).local:
        raise BadInput(f"{version!r} cannot name a pin. Choose a version without a +, such as 0.35.0.post1.")
    pin = Pin(project.patches / version, version, None, (), commit=source.commit(), git=source.url)
    settings = Tree(upstream_repository(pin, index), UPSTREAM_REF).get("pyproject.toml")
    python = settings and re.search(rb'(?m)^requires-python *= *"(.*)"', settings.data)
    pin = _with_test_tools(pin, index)
    return replace(pin, git=without_password(source.url), requires_python=python[1].decode() if python else "")


def latest_release(index: Index) -> str:
    """The newest version that is not yanked, not a pre-release or a local build, and has an sdist."""
    sources = (each for each in index.listings() if each.file.endswith(".tar.gz") and each.yanked is None)
    versions = [Version(each.version) for each in sources]
    if not (final := [version for version in versions if not (version.is_prerelease or version.local)]):
        raise MachineError("The package index lists no release of vLLM with an sdist.")
    return str(max(final))


def empty_pin_files(pin: Pin) -> dict[str, bytes]:
    return {"pin.toml": render_pin(pin), "series": b""}


def write_empty_pin(pin: Pin) -> None:
    """Write `patches/VERSION/` with an empty series."""
    if pin.folder.exists():
        raise BadInput(f"{pin.folder} exists already. Remove it first to start that pin again.")
    with staged(pin.folder) as folder:
        folder.mkdir()
        for name, data in empty_pin_files(pin).items():
            (folder / name).write_bytes(data)
