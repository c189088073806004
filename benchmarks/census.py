"""`python benchmarks/census.py`: take the tracking pin's census, and write docs/census.md's tables and census.json."""

from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.project import Project
from vllm_patchset.surveys.census import take_census
from vllm_patchset.surveys.census_record import record_of, write_record
from vllm_patchset.surveys.census_report import census_markdown

MARK = "<!-- benchmarks/census.py writes all that follows. -->\n\n"


def main() -> None:
    project = Project(Path(__file__).parents[1])
    pin, page = project.pin("tracking"), project.root / "docs/census.md"
    with runner_for(project, pin, Index(), RunOptions()) as runner:
        census = take_census(runner)
    write_record(pin.folder, record_of(census.stock))
    page.write_text(page.read_text().partition(MARK)[0] + MARK + census_markdown(census))


if __name__ == "__main__":
    main()
