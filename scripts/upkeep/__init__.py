"""What scripts/test and scripts/tables run. It is for work on this repository, and is not installed with the tool."""

from pathlib import Path

from vllm_patchset.series.project import Project

PROJECT = Project(Path(__file__).resolve().parents[2])
