"""Writing a version into the two files that state it. A build does so, and so does an overlay on another build."""

from __future__ import annotations

import re

VERSION_FILE = "vllm/_version.py"
_VERSION = r"""(?m)^((?:(?:__version__|version) = )+)(['"])(.*?)\2"""
_TUPLE = r"""(?m)^((?:(?:__version_tuple__|version_tuple) = )+\()(.*?),?\)"""


def restamp_metadata(metadata: bytes, version: str) -> bytes:
    return re.sub(rb"(?m)^Version: [^\r\n]*", b"Version: " + version.encode(), metadata, count=1)


def version_in(module: bytes) -> str | None:
    found = re.search(_VERSION, module.decode(errors="replace"))
    return found[3] if found else None


def restamp_module(source: bytes, version: str) -> bytes:
    """`vllm/_version.py` with the new version. As in setuptools-scm, the tuple ends with the local part."""
    old, new = (each.partition("+")[2] for each in (version_in(source) or "", version))

    def relabelled(found: re.Match[str]) -> str:
        numbers = re.sub(rf""", ['"]{re.escape(old)}['"]$""", "", found[2])
        return f"{found[1]}{numbers}, {new!r})" if new else f"{found[1]}{numbers})"

    return re.sub(_TUPLE, relabelled, re.sub(_VERSION, rf"\1{version!r}", source.decode())).encode()


def with_label_of(version: str, other: str) -> str:
    """`version`, and then the other's label. vLLM picks its platform by a word there, such as `cpu`."""
    return ".".join(filter(None, (version, other.partition("+")[2])))
