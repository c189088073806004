"""Every shipped series builds, and git and quilt read it as the tool does."""

import functools
import os
import shutil
import subprocess

import pytest

from real_tool import tool
from vllm_patchset.checkout.export import export
from vllm_patchset.checkout.make import make_checkout
from vllm_patchset.index.client import Index
from vllm_patchset.merge.textual import undefined_names
from vllm_patchset.series.choice import Choice, with_prerequisites
from vllm_patchset.series.folder import read_names, read_series
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay
from vllm_patchset.system.git import Repository


@pytest.fixture(scope="module", params=Project.bundled().versions())
def pin(project, request):
    return project.pin(request.param)


@pytest.fixture(scope="module")
def applied(project, pin, tmp_path_factory):
    """A copy of the project, its checkout, and the commit at which that was made."""
    shutil.copytree(project.patches, (root := tmp_path_factory.mktemp("applied")) / "patches")
    copy = Project(root)
    made = Repository(make_checkout(copy, replay(copy.pin(pin.version), Index())))
    return copy, made, made.resolve("HEAD")


@pytest.fixture
def checkout(applied):
    _, made, head = applied
    yield made
    made.run("reset", "--hard", head)


def test_the_wheel_is_the_official_one_with_the_series(pin, series_copy):
    wheel = tool(series_copy, "build", "--pin", pin.version).path
    assert wheel.name.startswith(f"vllm-{pin.version}+patchset.{pin.revision}.")
    assert "byte for byte" in tool(series_copy, "verify", wheel).out
    wheel.unlink()


def test_apply_then_export_changes_no_byte(applied, pin):
    copy, *_ = applied
    assert export(copy, copy.pin(pin.version)) == []


def test_git_am(checkout, pin):
    expected = checkout.resolve("HEAD^{tree}")
    checkout.run("reset", "--hard", "upstream")
    checkout.run("config", "user.name", "Test")
    checkout.run("config", "user.email", "test@example.invalid")
    checkout.run("am", "--keep-cr", *(str(pin.folder / name) for name in read_names(pin.folder)))
    assert checkout.resolve("HEAD^{tree}") == expected


def test_quilt(checkout, pin):
    expected = checkout.resolve("HEAD^{tree}")
    checkout.run("reset", "--hard", "upstream")
    variables = os.environ | {"QUILT_PATCHES": str(pin.folder)}
    subprocess.run(["quilt", "--quiltrc", "-", "push", "-aq", "--fuzz=0"], cwd=checkout.path, env=variables, check=True)
    shutil.rmtree(checkout.path / ".pc")
    checkout.run("add", "--all")
    assert checkout.text("write-tree") == expected


def test_each_patch_can_be_had_alone_and_done_without(pin):
    """Each such choice applies, and uses no name that only a patch outside it defines."""
    patches, undefined = read_series(pin.folder), functools.cache(undefined_names)
    for patch in patches:
        needy = tuple(each.name for each in patches if patch.name in with_prerequisites([each.name], patches))
        for choice in (Choice(only=(patch.name,)), Choice(without=needy)):
            tree = replay(*choice.on([pin]), Index()).tree
            for path, file in tree.changes().items():
                before = tree.original(path)
                assert undefined(file.data) <= undefined(before.data if before else b""), (choice, path)
