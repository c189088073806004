"""The environment of a uv project, which every `uv run` brings back to what `uv.lock` says."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .payload import Payload
from .site import Refused


def _lock_of(site: Path) -> Path | None:
    """The lock of the project whose environment holds `site`. A workspace has both at its root."""
    environment = os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    # An environment that lies elsewhere does not name its project, so that is sought where uv would seek it.
    starts = [site.absolute(), Path(os.environ.get("UV_PROJECT", "")).absolute()]
    for root in (folder for start in starts for folder in (start, *start.parents)):
        prefixes = [(root / name).resolve() for name in (environment, ".venv")]
        if any(prefix in list(site.resolve().parents)[:3] for prefix in prefixes) and (root / "uv.lock").is_file():
            return root / "uv.lock"
    return None


def require_lasting(site: Path, payload: Payload) -> None:
    """Refuse where uv would put another vLLM back without a word."""
    if os.environ.get("UV_NO_SYNC", "").lower() in ("y", "yes", "t", "true", "on", "1") or not (lock := _lock_of(site)):
        return
    locked = re.findall(r'(?m)^name = "vllm"\nversion = "(.*)"$', lock.read_text("utf-8", "replace"))
    if locked and payload.patched.version not in locked:
        raise Refused(
            f"{site} belongs to a uv project. The next `uv run` or `uv sync` would put vllm {locked[0]} back, as "
            f"{lock} says.\nMake the patched wheel the project's vLLM instead: `uv add path/to/{payload.wheel}`.\n"
            "In an image that is never synced again, set UV_NO_SYNC=1 for this run and for the server."
        )
