"""Added lines must be in their file's encoding. A diff that passed through another code page is not."""

import io
import tokenize

from vllm_patchset.series.patchfile.lines import split_lines
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.tree import Changes, Tree


def _is_valid(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except (LookupError, ValueError):
        return False
    return True


def _encoding(path: str, old: bytes, new: bytes) -> str | None:
    """None if the file is binary, or in some encoding that it does not name."""
    if not path.endswith((".py", ".pyi")):
        return "utf-8" if _is_valid(old, "utf-8") and b"\0" not in old + new else None
    try:
        return tokenize.detect_encoding(io.BytesIO(new).readline)[0].removesuffix("-sig")
    except SyntaxError:  # The first lines are themselves at fault.
        return "utf-8"


def require_valid_lines(patch: Patch, before: Tree, changes: Changes) -> None:
    for diff in patch.diffs:
        if diff.binary or not (file := changes.get(diff.path)):
            continue
        old = source.data if (source := before.get(diff.old or diff.path)) else b""
        if not (encoding := _encoding(diff.path, old, file.data)):
            continue
        kept = set(split_lines(old))
        for hunk in diff.hunks:
            if line := next((line for line in hunk.new if line not in kept and not _is_valid(line, encoding)), None):
                raise BadInput(
                    f"{hunk.where}: this hunk adds a line that is not valid {encoding.upper()}, the encoding of "
                    f"{diff.path}: `{line.decode('ascii', 'backslashreplace').strip()[:80]}`. Save the patch as "
                    f"{encoding.upper()}."
                )
