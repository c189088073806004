"""Matching the names of scenarios and tests."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def matches(name: str, globs: Sequence[str]) -> bool:
    """No glob at all matches everything."""
    return not globs or any(fnmatchcase(name, glob) for glob in globs)


def is_under(test: str, chosen: str) -> bool:
    """Whether pytest, given the folder, file or node id `chosen`, would run the node id `test`."""
    return test == chosen or test.startswith((chosen + "[", chosen + "::", chosen + "/"))
