"""Reading the diffs and mailboxes that an import names, and fitting each patch to the series."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from vllm_patchset.importing.bases import merged
from vllm_patchset.importing.completing import is_log, with_true_author
from vllm_patchset.importing.draft import Draft
from vllm_patchset.importing.offer import Merge, Offer
from vllm_patchset.importing.placing import place
from vllm_patchset.merge.pick import Picked
from vllm_patchset.series.patchfile.diffs import require_data
from vllm_patchset.series.patchfile.reader import STANDARD_INPUT, Patch, parse_patches
from vllm_patchset.series.patchfile.size import MAX_BYTES
from vllm_patchset.system.errors import BadInput, CheckFailed, TooLarge
from vllm_patchset.system.files import as_utf8, read_bytes
from vllm_patchset.wheel.build_inputs import is_never_read

_GZIP = b"\x1f\x8b"


def _bounded(stream: BinaryIO | gzip.GzipFile, path: Path) -> bytes:
    if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise TooLarge(f"{path} has more than the {MAX_BYTES / 1e6:.0f} MB that a patch may have.")
    return data


def read_input(path: Path) -> bytes:
    """The text of a file or of `STANDARD_INPUT`, unpacked if it is gzipped."""
    try:
        data = _bounded(sys.stdin.buffer, path) if path is STANDARD_INPUT else read_bytes(path, MAX_BYTES)
        if data.startswith(_GZIP):
            data = _bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path}: this gzip file is cut off or damaged ({error}). Download it again.") from None
    return as_utf8(data, path)


def patches_in(data: bytes, path: Path) -> list[Patch]:
    """They are not placed yet."""
    patches = parse_patches(data, path, placed=False)
    for patch in patches:
        if patch.doubts:
            raise BadInput(patch.doubts[0])
        if is_log(patch.remarks):
            raise BadInput(f"{patch.path} is a log of several commits. Use `git format-patch`, or import REPO@A..B.")
    return patches


def diff_offers(argument: int, patches: list[Patch]) -> Iterator[Offer]:
    for number, patch in enumerate(patches):
        message, file = with_true_author(patch.message), patch.path
        plain = ""  # A pipe has no name worth keeping.
        if file is not STANDARD_INPUT and file.is_file():
            plain = Path(file.name.removesuffix(".gz") or file.name).stem
        message = replace(message, subject=message.subject or plain)
        title = patch.diffs[0].where if patch.diffs else f"{file}: the empty commit `{message.subject}`"
        name = (f"{plain}-{number + 1}" if plain and patches[1:] else plain) or message.subject.lower()
        yield Offer(argument, title, message, file.name, name, patch.remarks, file=str(file), number=number)


def _wanted(patch: Patch, draft: Draft) -> Patch:
    return replace(patch, diffs=tuple(diff for diff in patch.diffs if not draft.excludes(diff.new, diff.old)))


def _with_data(patch: Patch, draft: Draft) -> Patch:
    """Without the pictures and the like whose bytes the diff does not hold."""
    folder = draft.job.folder or ""
    for diff in patch.diffs:
        if diff.lacks_data and all(is_never_read(folder + path, draft.tree) for path in diff.paths):
            draft.left_out[diff.path] = "the diff has no data for it, and no build reads it"
        else:
            require_data(diff, ", or leave it out with --exclude")
    return replace(patch, diffs=tuple(diff for diff in patch.diffs if not diff.lacks_data))


def _placed(patch: Patch, draft: Draft) -> Patch:
    try:
        return place(patch, draft.tree, draft.job.folder)
    except CheckFailed:  # It may change a test or a page that the pin does not have yet.
        if not any(is_never_read(diff.path, draft.tree) and "/" in diff.path for diff in patch.diffs):
            raise
    return place(patch, draft.tree, "")


def merge_diff(written: Patch, draft: Draft) -> Merge:
    """`--exclude` may name a path as the diff has it, or as vLLM's source does."""
    patch = _with_data(_wanted(written, draft), draft)
    if patch.diffs:
        patch = _wanted(_placed(patch, draft), draft)
    draft.job.warnings += patch.warnings
    draft.first_path = patch.diffs[0].path if patch.diffs else ""
    return merged(patch, draft) if patch.diffs else Merge(Picked(), {})
