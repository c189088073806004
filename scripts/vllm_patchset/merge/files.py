"""Merging one file's change: plainly first, then with the three sides formatted alike, then by statement."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from vllm_patchset.merge import statements, verify
from vllm_patchset.merge.scopes import Scopes, changed, new_name, scopes_of
from vllm_patchset.merge.textual import Sides, formatted, merge_text
from vllm_patchset.merge.verify import Objection, Remark
from vllm_patchset.system.python_source import syntax_error


@dataclass(frozen=True)
class Merged:
    data: bytes
    """The result; with objections, the best start for a person, usually with conflict markers."""
    reformatted: bool = False
    objections: tuple[Objection, ...] = ()
    remarks: tuple[Remark, ...] = ()
    """They name every hunk that was dropped because upstream has it."""


ALL_DROPPED = Remark("", "dropped its change to this file, which upstream already has")


def _in_upstreams_layout(result: bytes, tidy_upstream: bytes, upstream: bytes) -> bytes | None:
    """Undo the formatting wherever the patch changes nothing, so that the diff holds its own change alone."""
    if tidy_upstream == upstream:
        return result
    restored, _ = merge_text(Sides(base=tidy_upstream, patched=result, upstream=upstream), "--theirs")
    return restored if not syntax_error(restored) and not changed(scopes_of(result), scopes_of(restored)) else None


def _formatted_sides(sides: Sides, width: int, keep_commas: bool) -> Sides | None:
    base, patched, upstream = (formatted(side, width, keep_commas) for side in vars(sides).values())
    return None if base is None or patched is None or upstream is None else Sides(base, patched, upstream)


def _formatted_merges(sides: Sides, width: int) -> Iterator[tuple[bytes, Sides]]:
    """Each clean merge, with the sides in its layout."""
    tidy = None
    for keep_commas in (True, False):
        if tidy := _formatted_sides(sides, width, keep_commas):
            result, clean = merge_text(tidy)
            if clean:
                yield result, tidy
    wide = _formatted_sides(sides, statements.WIDTH, keep_commas=False)
    if tidy and wide and (joined := statements.merge_statements(wide)) and (narrow := formatted(joined, width, False)):
        yield narrow, tidy


def _candidates(sides: Sides, width: int) -> Iterator[Merged]:
    # Formatting first would lose some merges that succeed on the text as it is.
    result, clean = merge_text(sides)
    if clean:
        yield Merged(result)
    for result, tidy in _formatted_merges(sides, width):
        if not syntax_error(result) and (restored := _in_upstreams_layout(result, tidy.upstream, sides.upstream)):
            yield Merged(restored, reformatted=True)


def _overlaps(sides: Sides) -> list[Objection]:
    """The functions that conflict when merged alone; failing that, all that the patch changes."""
    base, patched, upstream = map(scopes_of, vars(sides).values())
    names = {name: new_name(name, base, upstream) for name in changed(base, patched)}

    def text(scopes: Scopes, name: str) -> bytes:
        return b"".join(scopes[name].source).strip(b"\r\n") + b"\n" if name in scopes else b""

    found = [
        Objection(name, "upstream changed the same lines, or the next ones" + f" (it is now {now})" * (now != name))
        for name, now in names.items()
        if now and not merge_text(Sides(text(base, name), text(patched, name), text(upstream, now)))[1]
    ]
    return verify.gone(sides) + found or [Objection(", ".join(names), "upstream changed the lines around its change")]


def _disputed_lines(marked: bytes) -> set[bytes]:
    regions = re.findall(rb"^<{7} .*?^>{7} ", marked, re.MULTILINE | re.DOTALL)
    return {line for region in regions for line in region.splitlines()}


def _with_markers(sides: Sides, marked: bytes, objections: list[Objection], *, is_python: bool) -> Merged:
    """A person looks only between the markers, so what merged around them is checked too."""
    rest, _ = merge_text(sides, "--ours")
    parses = is_python and not syntax_error(rest)
    accounts = (verify.python_accounts if parses else verify.text_accounts)(sides, rest)
    elsewhere = [replace(each, function="") for each in verify.in_other_functions(sides, rest)] if parses else []
    wrong = elsewhere or verify.misplacements(accounts)
    if wrong and parses and not verify.gone(sides):
        return Merged(sides.upstream, objections=(*objections, *wrong))
    # Without the syntax or the function, it is only a suspicion, and the rest of the merge is worth keeping.
    more = [replace(each, why=f"look outside the markers too: {each.why}") for each in wrong]
    more += verify.shadows(sides, rest) if parses else ()
    more += verify.unseen(accounts, sides, _disputed_lines(marked))
    return Merged(marked, objections=tuple(dict.fromkeys(objections + more)), remarks=tuple(verify.remarks(accounts)))


def _conflict(sides: Sides, width: int, objections: list[Objection]) -> Merged:
    # Markers between texts that are formatted alike show the real disagreement, and nothing else.
    tidy = _formatted_sides(sides, width, keep_commas=True) or sides
    objections = objections or _overlaps(tidy)
    shown = tidy if tidy.upstream == sides.upstream else sides
    marked, clean = merge_text(shown, "--diff3")
    if clean:
        return Merged(sides.upstream, objections=tuple(objections))
    return _with_markers(shown, marked, objections, is_python=True)


def _merge_python(sides: Sides, width: int) -> Merged:
    if verify.is_upstreamed(sides):
        return Merged(sides.upstream, remarks=(ALL_DROPPED,))
    objections: list[Objection] = []
    for candidate in _candidates(sides, width):
        if problem := syntax_error(candidate.data):
            found = [Objection("", f"the merged file would not parse ({problem})")]
        elif not (found := verify.objections(sides, candidate.data)):
            is_dropped = candidate.data == sides.upstream
            remarks = (ALL_DROPPED,) if is_dropped else tuple(verify.python_remarks(sides, candidate.data))
            return replace(candidate, remarks=remarks)
        objections = objections or found
    return _conflict(sides, width, objections)


def _merge_other(sides: Sides) -> Merged:
    result, clean = merge_text(sides, "--diff3")
    if not clean:
        return _with_markers(sides, result, [Objection("", "upstream changed the same lines")], is_python=False)
    accounts = verify.text_accounts(sides, result)
    if objections := verify.place_objections(accounts):
        return Merged(sides.upstream, objections=tuple(objections))
    return Merged(result, remarks=(ALL_DROPPED,) if result == sides.upstream else tuple(verify.remarks(accounts)))


def merge_file(path: str, sides: Sides, width: int) -> Merged:
    if sides.patched == sides.base:
        return Merged(sides.upstream)
    if sides.upstream == sides.base:
        return Merged(sides.patched)
    if sides.upstream == sides.patched:
        return Merged(sides.upstream, remarks=(ALL_DROPPED,))
    if any(b"\0" in side for side in vars(sides).values()):
        return Merged(sides.upstream, objections=(Objection("", "upstream changed this binary file too"),))
    if path.endswith(".py"):
        if not any(map(syntax_error, vars(sides).values())):
            return _merge_python(sides, width)
        result, clean = merge_text(sides)
        if clean:
            why = "this Python cannot parse it, so the merge cannot be checked"
            return Merged(result, objections=(Objection("", why),))
    return _merge_other(sides)
