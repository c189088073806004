"""The links to a package's files on each of the user's indexes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import cast
from urllib.parse import urlsplit

from unearth import Link
from unearth.collector import fetch_page, parse_html_page, parse_json_response
from unearth.fetchers import Fetcher, PyPIClient

from vllm_patchset.index.session import Refused, Unreachable, ask
from vllm_patchset.index.settings import Network, Source
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.progress import note
from vllm_patchset.system.redaction import redact


def _links(network: Network, source: Source, timeout: float, name: str = "vllm") -> list[Link]:
    if source.path and not source.path.exists():
        raise BadInput(f"The index {source} is neither a URL nor a folder.")
    if source.is_flat and source.path and source.path.is_dir():
        return [Link(file.as_uri()) for file in sorted(source.path.iterdir())]
    url = source.url if source.is_flat else f"{source.url.rstrip('/')}/{name}/{'index.html' if source.path else ''}"

    def request(client: PyPIClient) -> list[Link]:
        # unearth's finder would turn a failed request into "no such version".
        fetcher = cast("Fetcher", client)  # unearth's own client, which its annotations do not quite admit.
        page = fetch_page(fetcher, Link(url))
        # unearth passes over a `data-yanked` that has no value, which PEP 592 allows.
        page = page._replace(content=re.sub(rb"(\sdata-yanked)(?=[\s/>])(?!\s*=)", rb'\1=""', page.content))
        try:
            return list((parse_json_response if "json" in page.content_type else parse_html_page)(page))
        except ValueError as error:
            raise MachineError(
                f"The package index {source} sent a page that cannot be read: {redact(str(error))}"
            ) from None

    return ask(network, source, timeout, request)


def _is_absence(network: Network, source: Source, refusal: Refused) -> bool:
    """Whether the answer only says that this index lacks the package. Any other ends the search."""
    if refusal.status == 404 or refusal.status in source.options.get("ignore-error-codes", ()):
        return True
    # An index in a bucket answers 403 for what it lacks. pip goes on after any such, and uv only after PyTorch's.
    is_pytorch = "pytorch" in (urlsplit(source.url).hostname or "").split(".")
    return refusal.status == 403 and not refusal.had_password and (source in network.beside_main or is_pytorch)


def _first_line(error: MachineError) -> str:
    return str(error).partition("\n")[0]


def _pass_over(network: Network, source: Source, problem: str, *, by_hash: bool) -> None:
    if not network.may_pass_over(source, by_hash=by_hash):
        raise MachineError(
            f"{problem}\nWithout it, a public package could take the place of one of its own. Make it reachable, or "
            "take it out of that setting."
        )
    note(f"warning: {problem} The other indexes are used without it.")


def _pass_over_missing(network: Network, *, by_hash: bool) -> None:
    for source in network.missing:
        _pass_over(network, source, f"{source} is neither a folder nor an HTML page.", by_hash=by_hash)


def links_of(network: Network, source: Source, timeout: float, name: str) -> list[Link]:
    """Empty if the index lacks the package. A flat source gives those of all its packages."""
    try:
        return _links(network, source, timeout, name)
    except Refused as error:
        if _is_absence(network, source, error):
            return []
        raise


def without_unreachable(network: Network, timeout: float, *, by_hash: bool) -> Network:
    """Without the extra indexes that do not answer and can be spared. uv would stop at them.

    One that refuses the password is an error here: uv would go on in silence, and take the public packages.
    """
    _pass_over_missing(network, by_hash=by_hash)
    usable = []
    for source in network.beside_main:
        try:
            if not source.path:
                _links(network, source, timeout)
        except Unreachable as error:
            _pass_over(network, source, _first_line(error), by_hash=by_hash)
            continue
        except Refused as error:
            if not _is_absence(network, source, error):
                raise
            if source.is_flat:  # The page itself is missing, not only vLLM.
                _pass_over(network, source, _first_line(error), by_hash=by_hash)
                continue
        usable.append(source)
    return replace(network, beside_main=usable)


def pages(network: Network, timeout: float, *, by_hash: bool = False) -> Iterator[tuple[Source, list[Link]]]:
    """Each source that has vLLM and that no other hides. A source is asked only when its turn comes."""
    _pass_over_missing(network, by_hash=by_hash)
    indexes = network.indexes
    if by_hash and not network.stops_at_first:  # Any copy will do, so the nearest and then the surest come first.
        indexes.sort(key=lambda source: (not source.path, source in network.beside_main))
    absences, is_found = [], False
    for source in indexes:
        try:
            links = [link for link in _links(network, source, timeout) if link.filename.lower().startswith("vllm-")]
        except Unreachable as error:
            if source not in network.beside_main:
                raise
            _pass_over(network, source, _first_line(error), by_hash=by_hash)
            continue
        except Refused as error:
            if not _is_absence(network, source, error):
                raise
            if error.status != 404:
                note(f"warning: {source} answered {error.status}, and is taken to have no vLLM.")
            absences.append(_first_line(error))
            continue
        if links:
            is_found = True
            yield source, links
            if network.stops_at_first:
                return
    if not is_found:
        advice = "Check those settings, or pass --index-url."
        raise MachineError("\n".join(["No package index has vLLM.", *absences, network.describe(), advice]))
