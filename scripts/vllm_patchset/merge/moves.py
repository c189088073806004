"""Where upstream has moved its files and folders."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Tree, parents

INIT = "__init__.py"


@dataclass(frozen=True)
class Move:
    path: str
    """Where a file belongs now."""
    doubt: str = ""
    """Why that cannot be told, if it cannot."""


@dataclass(frozen=True)
class Moves:
    repository: Repository
    old_upstream: str
    new_upstream: str

    @cached_property
    def _old(self) -> set[str]:
        return set(Tree(self.repository, self.old_upstream).paths())

    @cached_property
    def _new(self) -> set[str]:
        return set(Tree(self.repository, self.new_upstream).paths())

    @cached_property
    def _old_folders(self) -> set[str]:
        return {folder for path in self._old for folder in parents(path)}

    @cached_property
    def _renames(self) -> dict[str, str]:
        """Computed only once a file is missing: it compares two whole trees."""
        options = ("-r", "-z", "--name-status", "--find-renames", "-l0", "--diff-filter=R")
        listed = self.repository.run("diff-tree", *options, self.old_upstream, self.new_upstream)
        fields = os.fsdecode(listed).split("\0")
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def _destinations(self, folder: str, files: list[str]) -> Counter[str]:
        """The folders that took the place of `folder`, each with the number of files that went there."""
        found = Counter[str]()
        for path in files:
            below = path.removeprefix(folder).rpartition("/")[0]
            if path in self._renames and (now := self._renames[path].rpartition("/")[0]).endswith(below):
                found[now.removesuffix(below)] += 1
        return found

    def _files_in(self, folder: str) -> list[str]:
        """Most `__init__.py` files are alike, so git pairs them at random; and one may stay to forward imports."""
        return [path for path in self._old if path.startswith(f"{folder}/") and not path.endswith(f"/{INIT}")]

    def _folder(self, folder: str) -> Move:
        files = self._files_in(folder)
        left = [path for path in files if path not in self._new]
        destinations = self._destinations(folder, left) if 2 * len(left) > len(files) else Counter[str]()
        if destinations.pop(folder, 0) or 2 * destinations.total() <= len(files) - len(left):
            if f"{folder}/{INIT}" not in self._old or any(path.startswith(f"{folder}/") for path in self._new):
                return Move(folder)
            return self._package_without_trace(folder)
        destination, count = destinations.most_common(1)[0]
        if left == files and destination and 3 * count > 2 * destinations.total():
            return Move(destination)
        places = ", ".join(f"{each}/" for each in sorted(destinations))
        return Move(folder, f"upstream has moved {'the' if left == files else 'most'} files of {folder}/ to {places}")

    def _package_without_trace(self, folder: str) -> Move:
        """It may have gone with the package that holds it, or have nothing but an `__init__.py` to be known by."""
        parent, _, name = folder.rpartition("/")
        init = Tree(self.repository, self.old_upstream).get(f"{folder}/{INIT}")
        has_code = init and re.search(rb"(?m)^\w", init.data)
        renamed = self._renames.get(f"{folder}/{INIT}", "") if has_code else ""
        for candidate in (renamed, f"{self._folder(parent).path}/{name}/{INIT}" if parent else ""):
            if candidate in self._new and candidate.endswith(f"/{INIT}"):
                return Move(candidate.removesuffix(f"/{INIT}"))
        return Move(folder, f"upstream has removed the package {folder}/")

    def _with_its_folder(self, path: str) -> Move:
        if not (folder := next((each for each in parents(path) if each in self._old_folders), None)):
            return Move(path)
        move = self._folder(folder)
        return Move(move.path + path.removeprefix(folder), move.doubt)

    def of(self, path: str) -> Move:
        """A file of upstream's goes where git finds it again. One that the series adds goes with its folder."""
        if path in self._new:
            return Move(path)
        if path not in self._old:
            return self._with_its_folder(path)
        # A package may have become a module, but git's pairing of one `__init__.py` with another says little.
        renamed = self._renames.get(path)
        if renamed and (not path.endswith(f"/{INIT}") or renamed == path.removesuffix(f"/{INIT}") + ".py"):
            return Move(renamed)
        return Move(self._with_its_folder(path).path)
