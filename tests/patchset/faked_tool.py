"""The tool as if it were installed with another `modelcheck`, and with no model tests of its own.

`python faked_tool.py HARNESS ARGUMENT...` runs it as a process.
"""

import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from vllm_patchset import cli
from vllm_patchset.runner.libraries import LIBRARIES
from vllm_patchset.series.project import Project


@contextmanager
def installed_with(harness):
    with (
        mock.patch.dict(LIBRARIES, modelcheck=harness),
        mock.patch.object(Project, "bundled", classmethod(lambda cls: cls(harness.parent, read_only=True))),
    ):
        yield


if __name__ == "__main__":
    with installed_with(Path(sys.argv.pop(1))):
        cli.main()
