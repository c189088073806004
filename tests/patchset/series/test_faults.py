"""The faulty revisions of the bundled patches, as each release handed them out."""

from pathlib import Path

import pytest

from vllm_patchset.series.faults import faults_in, known_faults
from vllm_patchset.series.folder import read_series
from vllm_patchset.series.origin import content, load_snapshots
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.series.project import Project
from vllm_patchset.update.run import RELEASED
from workbench import diff


def faults_of(snapshot, version):
    paths = [f"patches/{version}/{name}" for name in snapshot.get(f"patches/{version}/series", "").split()]
    return list(faults_in(version, [parse_patches(content(snapshot, path), Path(path))[0] for path in paths]))


def test_each_fault_is_in_a_released_series_and_in_the_patch_that_it_names():
    versions = Project.bundled().versions()
    found = [text for snapshot in load_snapshots(RELEASED) for each in versions for text in faults_of(snapshot, each)]
    assert [each for each in known_faults() if not any(each.reason in text for text in found)] == []
    assert all(f"/{text.split('revision of ')[1].split(':')[0]}.patch is" in text for text in found)


@pytest.mark.parametrize("version", Project.bundled().versions())
def test_todays_series_has_none(version):
    assert list(faults_in(version, read_series(Project.bundled().patches / version))) == []


def test_a_renamed_copy_fails_lint_and_release_and_is_built_with_a_warning(bench):
    fault = known_faults()[0]
    bench.add("ours.patch", diff("vllm/ours.py", None, f"def f():\n    {fault.adds}\n".encode()))
    for said in (bench.run("lint", code=1).out, bench.run("release", code=1).err, bench.run("build").err):
        assert f"ours.patch is a faulty revision of {fault.patch}: {fault.reason} Take it out" in said
