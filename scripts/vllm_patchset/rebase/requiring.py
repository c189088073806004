"""A patch's `Requires:` trailers, as a rebase reads and rewrites them."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from vllm_patchset.series.choice import prerequisites
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.series.patchfile.reader import Patch


def required_by(message: Message) -> list[str]:
    return prerequisites(Patch(Path(), message, ()))


def without_requirements(message: Message, gone: Collection[str]) -> Message:
    """A new pin whose patch required one that it lacks would not build."""

    def rewritten(trailer: re.Match[str]) -> str:
        names = required_by(Message(body=trailer[0]))
        if not any(name in gone for name in names):
            return trailer[0]
        kept = [name.removesuffix(".patch") for name in names if name not in gone]
        return f"Requires: {', '.join(kept)}\n" if kept else ""

    return replace(message, body=re.sub(r"(?m)^Requires:.*\n?", rewritten, message.body).strip("\n"))
