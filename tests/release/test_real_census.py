"""The census of the tracking pin, against what the docs and the pin have of it."""

import pytest

from vllm_patchset.index.client import Index
from vllm_patchset.runner.family_rows import counts
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.project import Project
from vllm_patchset.surveys.census import take_census
from vllm_patchset.surveys.census_record import load_record, record_of
from vllm_patchset.surveys.census_report import blocks, census_markdown, family_rows, markdown_row


@pytest.fixture
def published(project):
    page, pin = (project.root / "docs/census.md").read_text(), project.pin("tracking")
    # A pin that the nightly has just made has its record, and no page yet.
    return (page if f" in vLLM {pin.version} " in page else None), load_record(pin.folder)


def census_of(folder, *families):
    project = Project(folder)
    with runner_for(project, project.pin("tracking"), Index(), RunOptions()) as runner:
        census = take_census(runner, families)
    assert census.broken == {}
    return census


def test_some_families(series_copy, published):
    """The releases count the other families that the series reaches, as scenarios."""
    (page, record), census = published, census_of(series_copy, "smolvlm", "Qwen2AudioForConditionalGeneration")
    assert len(record_of(census.stock)) == 4
    assert record_of(census.stock).items() <= record.items()
    assert page is None or [row for row in family_rows(census) if (markdown_row(row) in page) != blocks(row)] == []
    assert {site["excused"] for each in census.as_json()["scenarios"] for site in each["stock"]["sites"]} == {True}


def test_every_family(series_copy, published, request):
    if not request.config.getoption("--census"):
        pytest.skip("the whole census: pass --census")
    (page, record), census = published, census_of(series_copy)
    assert len({row.architecture for name, row in census.stock.items() if counts({name: row})}) >= 50
    assert record_of(census.stock) == record
    assert page is None or page.endswith(census_markdown(census))
