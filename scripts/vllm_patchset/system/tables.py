"""Tables in plain text."""

from collections.abc import Iterable, Sequence

from vllm_patchset.system.terminal import one_line


def table(header: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """Columns of text to the left and numbers to the right. Nothing is wrapped or cut, so grep finds it."""
    body = [[one_line(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(len(str(cell)) for cell in column) for column in zip(header, *body, strict=True)]
    sides = [">" if isinstance(cell, int) else "<" for cell in (body[0] if body else header)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in (header, *body)
    )
