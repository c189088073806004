"""Finding the line of the user's code that is to blame."""

import contextlib
import os
import sys
import warnings
from types import FrameType

import torch

from synccount.log import Place

_MACHINERY = (
    torch.__path__[0] + os.sep,
    __file__.removesuffix("frames.py"),
    contextlib.__file__,
    warnings.__file__,
    warnings.__file__.replace("warnings.py", "_py_warnings.py"),
)


def caller(start: FrameType | None = None, *, skipping: str = __file__) -> Place:
    """The innermost frame outside torch, this package and the file `skipping`, from `start` outward if it is given."""
    frame = start or sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith((*_MACHINERY, skipping)):
        frame = frame.f_back
    # A comprehension has a frame of its own only before Python 3.12. Naming the function around it
    # gives the same site on every version.
    names = [name for name in frame.f_code.co_qualname.split(".") if not name.startswith("<")]
    return Place(frame.f_code.co_filename, frame.f_lineno, names[-1] if names else "<module>")
