"""Hiding the libraries that only the tests need, so that imports go as they will where the wheel is deployed."""

import csv
import importlib.metadata
import re
from collections.abc import Collection, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def _name(distribution: importlib.metadata.Distribution) -> str:
    return re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower()


def _files(distribution: importlib.metadata.Distribution) -> set[str]:
    """`Distribution.files` would ask the disk about each."""
    folder = distribution.locate_file("")
    return {f"{folder}/{row[0]}" for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()) if row}


class HiddenLibraries:
    """These go by file, since several distributions may share a package, as those under `google` do."""

    def __init__(self, names: Collection[str]) -> None:
        self._owners, self._is_hidden = dict[str, str](), True
        self._refused: dict[str, str] = {}
        installed = [(_name(each), _files(each)) for each in importlib.metadata.distributions()] if names else []
        delivered = set[str]().union(*(files for name, files in installed if name not in names))
        for name, files in installed:
            self._owners |= dict.fromkeys(files - delivered, name)

    def hide(self) -> None:
        finder: Any = PathFinder
        find_spec, find_distributions = finder.find_spec, finder.find_distributions

        def spec_if_delivered(name: str, *args: Any, **kwargs: Any) -> ModuleSpec | None:
            spec: ModuleSpec | None = find_spec(name, *args, **kwargs)
            if self._is_hidden and spec and spec.origin in self._owners:
                self._refused[name] = self._owners[spec.origin]
                return None
            return spec

        def delivered(*args: Any, **kwargs: Any) -> Iterator[importlib.metadata.Distribution]:
            for each in find_distributions(*args, **kwargs):
                if not (self._is_hidden and f"{each._path}/METADATA" in self._owners):
                    yield each

        finder.find_spec, finder.find_distributions = staticmethod(spec_if_delivered), staticmethod(delivered)

    def show(self) -> None:
        self._is_hidden = False

    def behind(self, error: BaseException | None) -> str:
        """The hidden distribution for want of which an import has failed, if any."""
        while error is not None and self._is_hidden:
            if isinstance(error, ModuleNotFoundError) and error.name in self._refused:
                return self._refused[error.name]
            error = error.__cause__ or error.__context__
        return ""
