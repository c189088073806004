"""A choice among a series' patches, and the prerequisites that their `Requires:` trailers declare."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from vllm_patchset.series.folder import read_series
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import BadInput
from vllm_patchset.upstream.pin import Pin


def prerequisites(patch: Patch) -> list[str]:
    """Their file names. A trailer may list several, with or without `.patch`."""
    names = (name for value in patch.message.trailers("Requires") for name in re.split(r"[,\s]+", value) if name)
    return [name if name.endswith((".patch", ".diff")) else f"{name}.patch" for name in names]


def with_prerequisites(names: Collection[str], patches: Sequence[Patch]) -> set[str]:
    found = set(names)
    for patch in reversed(patches):  # A prerequisite comes earlier.
        if patch.name in found:
            found.update(prerequisites(patch))
    return found


def unmet_prerequisites(patches: Sequence[Patch]) -> Iterator[str]:
    names = [patch.name for patch in patches]
    for position, patch in enumerate(patches):
        for name in (name for name in prerequisites(patch) if name not in names[:position]):
            remedy = "Move it before that in `series`." if name in names else "Put it back, or take both out."
            yield f"{patch.path} requires {name}, which is not before it in the series. {remedy}"


def _is_named(patch: Patch, glob: str) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for name in (patch.name, patch.path.stem))


@dataclass(frozen=True)
class Choice:
    """Names or globs. The default is every patch."""

    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    def require_known(self, patches: Sequence[Patch]) -> None:
        stems = sorted({patch.path.stem for patch in patches})
        for glob in (*self.only, *self.without):
            if not any(_is_named(patch, glob) for patch in patches):
                close = difflib.get_close_matches(glob, stems, 1)
                advice = f"Did you mean {close[0]}?" if close else f"The patches are: {', '.join(stems) or 'none'}."
                raise BadInput(f"No patch of the series matches {glob!r}. {advice}")

    def _among(self, patches: Sequence[Patch]) -> list[Patch]:
        def named(globs: Sequence[str]) -> set[str]:
            return {patch.name for patch in patches if any(_is_named(patch, glob) for glob in globs)}

        refused = named(self.without)
        wanted = named(self.only or ("*",)) - refused
        needs = {patch.name: with_prerequisites([patch.name], patches) & refused for patch in patches}
        if needy := [patch for patch in patches if patch.name in wanted and needs[patch.name]]:
            listed = "".join(f"  {patch.name} requires {', '.join(sorted(needs[patch.name]))}\n" for patch in needy)
            more = " ".join(f"--without {patch.path.stem}" for patch in needy)
            raise BadInput(f"A patch that is left out is required by another:\n{listed}Keep it, or add {more}.")
        chosen = with_prerequisites(wanted, patches)
        return [patch for patch in patches if patch.name in chosen]

    def of(self, patches: Sequence[Patch]) -> list[Patch]:
        """In their order. `only` brings prerequisites, and `without` may not name one."""
        self.require_known(patches)
        return self._among(patches)

    def on(self, pins: Sequence[Pin]) -> list[Pin]:
        """The pins with what they leave out. A name need only be in one of them."""
        if self == Choice():
            return list(pins)
        series = [read_series(pin.folder) for pin in pins]
        self.require_known([patch for patches in series for patch in patches])
        return [
            replace(
                pin, left_out=frozenset({each.name for each in patches} - {each.name for each in self._among(patches)})
            )
            for pin, patches in zip(pins, series, strict=True)
        ]


def chosen_patches(pin: Pin) -> list[Patch]:
    return [patch for patch in read_series(pin.folder) if patch.name not in pin.left_out]
