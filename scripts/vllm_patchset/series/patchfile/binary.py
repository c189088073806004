"""git's binary patches. The reader only finds where one ends; git decodes it."""

import base64
import re
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from vllm_patchset.series.patchfile.lines import Lines
from vllm_patchset.series.patchfile.size import Size
from vllm_patchset.system.git import Repository

_BLOCK_HEADER = re.compile(rb"(literal|delta) \d{1,9}\n")
_NAME = "file"


@dataclass(frozen=True)
class Binary:
    old_id: str
    new_id: str
    block: bytes = field(compare=False)
    """The new bytes or a delta, as the patch has them. Two versions of git may encode one change differently."""

    @property
    def size(self) -> int:
        """What the block unpacks to, or for a delta the file that it makes, if that is more. Only git checks it."""
        header, *rows = self.block.split(b"\n", 100)[:-1]
        kind, stated = header.split()
        if kind == b"literal":
            return int(stated)
        try:  # A row starts with its length. A delta starts with the old size and the new, in groups of seven bits.
            start = zlib.decompressobj().decompress(b"".join(base64.b85decode(row[1:]) for row in rows), 20)
            new = re.findall(rb"[\x80-\xff]*[\0-\x7f]", start)[1]
        except (ValueError, IndexError, zlib.error):
            return int(stated)
        return max(int(stated), sum((byte & 0x7F) << 7 * place for place, byte in enumerate(new)))

    def _git_apply(self, folder: Path, *options: str) -> bool:
        """On the file `_NAME` in `folder`. git checks both ids."""
        lifetime = "" if self.old_id.strip("0") else "new file mode 100644\n"
        lifetime += "" if self.new_id.strip("0") else "deleted file mode 100644\n"
        header = f"diff --git a/{_NAME} b/{_NAME}\n{lifetime}index {self.old_id}..{self.new_id}\nGIT binary patch\n"
        return Repository(folder).attempt("apply", *options, stdin=header.encode() + self.block).returncode == 0

    def is_readable(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            return self._git_apply(Path(folder), "--numstat")

    def apply(self, old: bytes) -> bytes | None:
        """The new bytes, or None if `old` is not what the patch was made from."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, _NAME)
            if old or self.old_id.strip("0"):
                file.write_bytes(old)
            if not self._git_apply(Path(folder)):
                return None
            return file.read_bytes() if file.exists() else b""


def _take_block(lines: Lines) -> bytes:
    """Up to the blank line that ends it, which an editor may have removed from the end of the file."""
    rows = []
    while row := lines.take().rstrip():
        rows.append(row + b"\n")
    return b"".join([*rows, b"\n"])


def read_binary(lines: Lines, index: str) -> Binary:
    """Read what follows `GIT binary patch`; `index` is the text of the diff's `index` line."""
    if not (ids := re.match(r"([0-9a-f]{40})\.\.([0-9a-f]{40})", index)):
        raise lines.error("a binary patch needs its full `index` line. Make it again with `git diff --binary`.")
    lines.take()
    damaged = lines.error("this binary patch is cut off or damaged. Make it again with `git diff --binary`.")
    if not _BLOCK_HEADER.fullmatch(lines.peek()):
        raise damaged
    forward = _take_block(lines)
    backward = _take_block(lines) if _BLOCK_HEADER.fullmatch(lines.peek()) else None
    # The way back is never taken. Were it damaged, though, it might have swallowed the diff after it.
    blocks = [Binary(ids[1], ids[2], block) for block in (forward, backward) if block]
    Size(max(block.size for block in blocks)).require_allowed(f"{lines.where}: the binary file that ends here")
    if not all(block.is_readable() for block in blocks):
        raise damaged
    return blocks[0]
