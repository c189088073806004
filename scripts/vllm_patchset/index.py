"""vLLM's files on the package index, downloaded by hash."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from vllm_patchset import cache
from vllm_patchset.errors import BadInput, CheckFailed, MachineError
from vllm_patchset.files import require_space, sha256_of
from vllm_patchset.index_config import configured_index, redact
from vllm_patchset.pin import Artifact
from vllm_patchset.progress import step

if TYPE_CHECKING:
    from unearth import Link
    from unearth.fetchers import Fetcher, PyPIClient

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Listing:
    """One file as the index lists it."""

    version: str
    file: str
    sha256: str | None
    requires_python: str
    yanked: bool
    link: "Link"


@dataclass(frozen=True)
class Index:
    """`url` overrides the index that pip or uv is set up with."""

    url: str | None = None

    def chosen_url(self) -> str | None:
        return self.url or configured_index()

    @contextmanager
    def _connect(self) -> Iterator[tuple["PyPIClient", str]]:
        # Imported here because a warm cache needs no network, and these take longer to import than the rest.
        import ssl

        import httpx2
        from unearth import PackageFinder
        from unearth.auth import MultiDomainBasicAuth
        from unearth.collector import LinkCollectError
        from unearth.fetchers import PyPIClient

        url = self.chosen_url() or PackageFinder().sources[0]["url"]
        if "://" not in url:
            if not Path(url).is_dir():
                raise BadInput(f"The index {url!r} is neither a URL nor a folder.")
            url = Path(url).resolve().as_uri()
        certificates = os.environ.get("PIP_CERT")
        verify = ssl.create_default_context(cafile=certificates) if certificates else True
        try:
            with PyPIClient(timeout=_TIMEOUT_SECONDS, follow_redirects=True, verify=verify) as client:
                client.auth = MultiDomainBasicAuth(prompting=False, index_urls=[url])
                yield client, url
        except (httpx2.HTTPError, httpx2.InvalidURL, LinkCollectError) as error:
            raise MachineError(
                redact(f"The package index {url} failed: {error}\nCheck the network, or pass --index-url.")
            ) from None

    def listings(self) -> list[Listing]:
        """Every sdist and wheel of vLLM."""
        from packaging.utils import parse_sdist_filename, parse_wheel_filename
        from unearth import Link
        from unearth.collector import fetch_page, parse_html_page, parse_json_response

        with self._connect() as (client, url):
            # unearth's finder would turn a failed request into "no such version".
            fetcher = cast("Fetcher", client)  # unearth's own client, which its annotations do not quite admit.
            page = fetch_page(fetcher, Link(f"{url.rstrip('/')}/vllm/{'index.html' * url.startswith('file:')}"))
            links = list((parse_json_response if "json" in page.content_type else parse_html_page)(page))
        found = []
        for link in links:
            try:
                name, version = (parse_wheel_filename if link.is_wheel else parse_sdist_filename)(link.filename)[:2]
            except ValueError:
                continue
            if name == "vllm":
                sha256 = (link.hash_option or {}).get("sha256", [None])[0]
                found.append(
                    Listing(str(version), link.filename, sha256, link.requires_python or "", link.is_yanked, link)
                )
        return found

    def download(self, listing: Listing, target: Path) -> str:
        """Write the file to `target` and return its sha256."""
        digest, size = hashlib.sha256(), 0
        with (
            step(f"Downloading {listing.file}", lambda: f"{size / 1e6:,.0f} MB"),
            self._connect() as (client, _),
            client.stream("GET", listing.link.normalized, headers={"Accept-Encoding": "identity"}) as response,
            target.open("wb") as stream,
        ):
            response.raise_for_status()
            require_space(target.parent, int(response.headers.get("Content-Length", 0)), listing.file)
            for chunk in response.iter_bytes(1 << 20):
                digest.update(chunk)
                size += stream.write(chunk)
        return digest.hexdigest()

    def fetch(self, artifact: Artifact) -> Path:
        """The cached file, which has been checked against its hash on this very call."""

        def make(target: Path) -> None:
            listing = next((each for each in self.listings() if each.file == artifact.file), None)
            if listing is None:
                raise MachineError(f"The package index has no {artifact.file}. Try another with --index-url.")
            if (found := self.download(listing, target)) != artifact.sha256:
                raise CheckFailed(
                    f"{artifact.file} has the wrong hash, and was discarded.\n"
                    f"  pinned sha256:     {artifact.sha256}\n  downloaded sha256: {found}\n"
                    "Either pin.toml was edited or the index serves another file. Find out which before you go on."
                )

        name = f"downloads/{artifact.sha256}/{artifact.file}"
        return cache.entry(name, make, intact=lambda path: sha256_of(path) == artifact.sha256)
