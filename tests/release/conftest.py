"""These tests use the real vLLM, the configured package index and the user's cache."""

from pathlib import Path

import pytest

from vllm_patchset.project import Project

PROJECT = Project(Path(__file__).parents[2])


@pytest.fixture
def project():
    return PROJECT


@pytest.fixture(params=sorted(set(PROJECT.roles().values())))
def pin(request):
    """The default and the tracking pin."""
    return PROJECT.pin(request.param)
