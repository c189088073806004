"""Which patches a failure points to, told from their diffs."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from vllm_patchset.checks.footprint import changed_functions
from vllm_patchset.checks.source_index import SourceIndex, is_module, module_of
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.tree import File


def named_in(patches: Sequence[str]) -> str:
    """The end of a line about a failure."""
    return f" (see {', '.join(patches)})" if patches else ""


def _lines(file: File | None) -> Counter[bytes]:
    return Counter(file.data.split(b"\n") if file else ())


class Culprits:
    """Each method returns the names of patches, in the series' order."""

    def __init__(self, series: Replay, index: SourceIndex) -> None:
        self._series, self._index = series, index

    @cached_property
    def _edits(self) -> list[tuple[str, str, File | None, File | None]]:
        """Each patch with each file that it changes, before and after."""
        latest, edits = dict[str, File | None](), []
        for step in self._series.steps:
            for path, after in step.changes.items():
                edits.append((step.patch.name, path, latest.get(path, self._series.tree.original(path)), after))
                latest[path] = after
        return edits

    def of_files(self, paths: Collection[str]) -> list[str]:
        return list(dict.fromkeys(patch for patch, path, _, _ in self._edits if path in paths))

    def of_function(self, file: str, name: str) -> list[str]:
        return [
            patch
            for patch, path, before, after in self._edits
            if path == file and any(each.name == name for each in changed_functions(path, before, after))
        ]

    def of_words(self, paths: Collection[str] | None, words: Iterable[str]) -> list[str]:
        """Those that add or remove a line with one of the words, in these files or in any."""
        pattern, found = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b".encode()), []
        for patch, path, before, after in self._edits:
            old, new = (_lines(each) for each in (before, after))
            if (paths is None or path in paths) and any(map(pattern.search, (old - new) + (new - old))):
                found.append(patch)
        return list(dict.fromkeys(found))

    def _of_callee(self, name: str) -> list[str]:
        """Those that change a function or a class of this name."""
        found = (
            patch
            for patch, path, before, after in self._edits
            if is_module(path)
            and any(f".{name}." in f".{each.name}." for each in changed_functions(path, before, after))
        )
        return list(dict.fromkeys(found))

    def _of_text(self, file: str, number: int) -> list[str]:
        """The one that wrote this line, unless it is upstream's."""
        line = b"".join(self._index.sources.get(file, b"").split(b"\n")[max(number - 1, 0) : number])
        edits = (edit for edit in self._edits if edit[1] == file and line)
        return [patch for patch, _, before, after in edits if _lines(after)[line] > _lines(before)[line]][-1:]

    def of_name(self, file: str, number: int, name: str) -> list[str]:
        """For a line that uses a name, a module or a file that does not exist."""
        removed = [path for _, path, _, after in self._edits if not after and name in (path, module_of(path))]
        word = name.rpartition(".")[2]
        found = self._of_text(file, number) or self.of_files(removed) or (word and self.of_words(None, [word]))
        return found or self.near(file)

    def of_call(self, file: str, number: int, name: str) -> list[str]:
        """For a call that does not fit the function `name`. Either side may have changed."""
        found = {*self._of_text(file, number), *self._of_callee(name)}
        return [step.patch.name for step in self._series.steps if step.patch.name in found] or self.near(file)

    def near(self, file: str, traceback: str = "") -> list[str]:
        """Those that change a file in the traceback, or else the fewest imports away from `file`."""
        if shown := self.of_files([path for _, path, _, _ in self._edits if is_module(path) and path in traceback]):
            return shown
        seen, ahead = set[str](), {file}
        while ahead and not self.of_files(ahead):
            seen |= ahead
            ahead = {self._index.path_of(name) or file for path in ahead for name in self._index.imports(path)} - seen
        return self.of_files(ahead) or [step.patch.name for step in self._series.steps]
