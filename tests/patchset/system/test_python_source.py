"""Whatever is wrong with a file, it is reported as one that does not parse."""

import pytest

from vllm_patchset.system.python_source import syntax_error


@pytest.mark.parametrize("source", [b"x = (", b"x = 1\0", b"x $\xff"])
def test_what_is_not_python_is_a_syntax_error(source):
    """Python raises a ValueError for the last, and before 3.11.4 for the second too."""
    assert syntax_error(source)
