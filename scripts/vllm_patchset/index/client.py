"""vLLM's files on the package index, downloaded by hash."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import parse_sdist_filename, parse_wheel_filename

from vllm_patchset.index.config import resolve
from vllm_patchset.index.settings import Network, Source
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, CheckFailed, MachineError
from vllm_patchset.system.files import sha256_of
from vllm_patchset.system.progress import step
from vllm_patchset.system.storage import require_space

if TYPE_CHECKING:
    from unearth import Link
    from unearth.fetchers import PyPIClient

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Artifact:
    file: str
    sha256: str


@dataclass(frozen=True)
class Listing:
    """One file as the index lists it."""

    version: str
    file: str
    sha256: str | None
    requires_python: str
    yanked: str | None
    """Why it was withdrawn, which may be empty. None if it was not."""
    link: "Link"
    source: Source


def _listings(source: Source, links: list["Link"]) -> Iterator[Listing]:
    for link in links:
        try:
            name, version = (parse_wheel_filename if link.is_wheel else parse_sdist_filename)(link.filename)[:2]
        except ValueError:
            continue
        if name == "vllm":
            sha256 = (link.hash_option or {}).get("sha256", [None])[0]
            yanked = link.yank_reason if isinstance(link.yank_reason, str | None) else ""  # JSON may say just `true`.
            yield Listing(str(version), link.filename, sha256, link.requires_python or "", yanked, link, source)


@dataclass(frozen=True)
class Index:
    """All the indexes that the user's pip or uv is set up with. `url` takes the place of the main one."""

    url: str | None = None
    folder: Path | None = None
    """Where to look for a project's uv settings before the working folder."""
    allow_yanked: bool = False
    """Whether a new pin may name files that their publisher has withdrawn."""

    @functools.cached_property
    def network(self) -> Network:
        return resolve(self.url, self.folder)

    def reachable(self, *, by_hash: bool) -> Network:
        """The same without the extra indexes that do not answer, if the job can spare them."""
        if not (self.network.beside_main or self.network.missing):
            return self.network
        from vllm_patchset.index.pages import links_of, without_unreachable

        network = without_unreachable(self.network, self.timeout(), by_hash=by_hash)
        if by_hash or not (main := network.main) or main.is_public:
            return network
        # Any mirror has an official vLLM. Without one, the main index is the private one, and an extra is the mirror.
        listings = _listings(main, links_of(network, main, self.timeout(), "vllm"))
        return replace(network, main_is_private=all("+" in each.version for each in listings))

    def timeout(self) -> float:
        """How long the index may stay silent."""
        if not (setting := self.network.timeout):
            return _TIMEOUT_SECONDS
        if not re.fullmatch(r"\d+(\.\d*)?", setting.value) or float(setting.value) < 1:
            raise BadInput(f"{setting.origin} is {setting.value!r}; it must be 1 or more, in seconds.")
        return float(setting.value)

    def _each_listing(self, *, by_hash: bool = False) -> Iterator[Listing]:
        # Imported here because a warm cache needs no network, and this takes longer to import than the rest.
        from vllm_patchset.index.pages import pages

        for source, links in pages(self.network, self.timeout(), by_hash=by_hash):
            yield from _listings(source, links)

    def listings(self) -> list[Listing]:
        """Every sdist and wheel of vLLM, each from the first source that has it."""
        by_file: dict[str, Listing] = {}
        for listing in self._each_listing():
            by_file.setdefault(listing.file, listing)
        return list(by_file.values())

    def _find(self, artifact: Artifact) -> Listing:
        """The first listing that may have the right hash. Failing that, one whose download shows the wrong one."""
        wrong = None
        for listing in self._each_listing(by_hash=True):
            if listing.file == artifact.file:
                if listing.sha256 in (None, artifact.sha256):
                    return listing
                wrong = wrong or listing
        if wrong is None:
            raise MachineError(
                f"The package index has no {artifact.file}. Try another with --index-url.\n{self.network.describe()}"
            )
        return wrong

    def download(self, listing: Listing, target: Path) -> str:
        """Write the file to `target` and return its sha256."""
        from vllm_patchset.index.session import ask

        def request(client: "PyPIClient") -> None:
            with (
                client.stream("GET", listing.link.normalized, headers={"Accept-Encoding": "identity"}) as response,
                target.open("wb") as stream,
            ):
                response.raise_for_status()
                require_space(target.parent, int(response.headers.get("Content-Length", 0)), listing.file)
                stream.writelines(response.iter_bytes(1 << 20))

        target.touch()
        with step(f"Downloading {listing.file}", lambda: f"{target.stat().st_size / 1e6:,.0f} MB"):
            ask(self.network, listing.source, self.timeout(), request)
        return sha256_of(target)

    def fetch(self, artifact: Artifact) -> Path:
        """The cached file, which has been checked against its hash on this very call."""

        def make(target: Path) -> None:
            if (found := self.download(self._find(artifact), target)) != artifact.sha256:
                raise CheckFailed(
                    f"{artifact.file} has the wrong hash, and was discarded.\n"
                    f"  pinned sha256:     {artifact.sha256}\n  downloaded sha256: {found}\n"
                    "Either pin.toml was edited or the index serves another file. Find out which before you go on."
                )

        name = f"downloads/{artifact.sha256}/{artifact.file}"
        return cache.entry(name, make, intact=lambda path: sha256_of(path) == artifact.sha256)
