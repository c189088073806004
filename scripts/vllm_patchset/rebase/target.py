"""What a series is carried to: a release on the index, or a ref of a git repository."""

from collections.abc import Collection
from dataclasses import replace

from vllm_patchset.index.client import Index
from vllm_patchset.series.new_pin import describe_commit, describe_release, latest_release
from vllm_patchset.series.project import Project
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.pin import Pin, is_version
from vllm_patchset.upstream.remote import GitTarget, parse_git_target
from vllm_patchset.upstream.source import UPSTREAM_REF, upstream_repository


def with_settings_of(pin: Pin, new: Pin, files: Collection[str]) -> Pin:
    """Whether the engine runs is not inherited, and a named test that is not among the new `files` is dropped."""
    tests = tuple(test for test in pin.checks.upstream_tests if test.partition("::")[0] in files)
    requirements = tuple(dict.fromkeys((*pin.requirements, *new.requirements)))
    return replace(
        new, requirements=requirements, checks=replace(pin.checks, engine=new.checks.engine, upstream_tests=tests)
    )


def _inheriting(pin: Pin, new: Pin, index: Index) -> Pin:
    files = Tree(upstream_repository(new, index), UPSTREAM_REF).paths() if pin.checks.upstream_tests else []
    return with_settings_of(pin, new, files)


def successor(project: Project, pin: Pin, version: str, index: Index) -> Pin:
    """The pin that `pin` becomes on another release."""
    return _inheriting(pin, describe_release(project, version, index), index)


def resolve_target(
    project: Project, pin: Pin, onto: str, ref: str | None, index: Index, version: str | None = None
) -> Pin | GitTarget:
    """A git target becomes a pin only if it is given a `version`."""
    if ref or version or not (onto == "latest" or is_version(onto.removeprefix("v"))):
        target = parse_git_target(onto, ref)
        return _inheriting(pin, describe_commit(project, version, target, index), index) if version else target
    return successor(project, pin, latest_release(index) if onto == "latest" else onto, index)
