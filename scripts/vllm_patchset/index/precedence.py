"""A package comes from the first index that has it, so that a public one never takes a private one's place.

uv's `first-index` strategy says the same, but is too strict for two common extras: an index of torch's builds for one
device, and one that holds only patched wheels of vLLM. So uv may go on to a later index, and this checks its choice.
"""

import functools
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from unearth import Link

from vllm_patchset.index.pages import links_of
from vllm_patchset.index.settings import Network
from vllm_patchset.system.errors import MachineError

_PINNED = re.compile(r"(?m)^([\w.-]+)==([^\s;\\]+)")
_DEVICE = re.compile(r"cpu|cu\d|rocm|xpu")


def _own_versions(name: str, links: Iterable[Link]) -> set[Version]:
    """Without those that are only another build of a public release."""
    versions = set()
    for link in links:
        try:
            found, version = (parse_wheel_filename if link.is_wheel else parse_sdist_filename)(link.filename)[:2]
        except ValueError:
            continue
        if found == name and not _DEVICE.match(version.local or ""):
            versions.add(version)
    return versions


def require_first_index(network: Network, timeout: float, resolved: str) -> None:
    """`resolved` is what `uv pip compile` printed."""
    *earlier, _ = network.indexes
    links = functools.cache(lambda number, name: links_of(network, earlier[number], timeout, name))

    def problem(written: str, chosen: str) -> str | None:
        name, version = canonicalize_name(written), Version(chosen)
        if name == "vllm" or _DEVICE.match(version.local or ""):
            return None
        for number, source in enumerate(earlier):
            if source.is_public:
                break
            if versions := _own_versions(name, links(number, "" if source.is_flat else name)):
                listed = ", ".join(map(str, sorted(versions)[-3:]))
                return None if version in versions else f"  {name} {version}, where {source} has {listed}"
        return None

    with ThreadPoolExecutor(8) as pool:
        problems = list(filter(None, pool.map(lambda pinned: problem(*pinned), _PINNED.findall(resolved))))
    if problems:
        raise MachineError(
            "\n".join(
                ["A later index would supply packages that an earlier one has, in no version that fits:", *problems]
            )
            + "\nPut a wheel that fits on the earlier index. If you trust all your indexes alike, set "
            "UV_INDEX_STRATEGY=unsafe-best-match."
        )
