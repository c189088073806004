"""Cases from torch's own operator database, which has sample inputs for nearly every operator."""

import functools
import importlib
import importlib.util
import itertools
import sys
import types
import unittest
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from synccount.calibration.cases import Call, Case

_MOST_SAMPLES = 60


def entries() -> Sequence[Any]:
    """Importing the database changes torch's global settings, so this belongs in a process of its own."""
    if "expecttest" not in sys.modules and importlib.util.find_spec("expecttest") is None:
        # torch does not depend on it, and only its TestCase, which is not used here, derives from it.
        sys.modules["expecttest"] = types.ModuleType("expecttest")
        vars(sys.modules["expecttest"]).update(TestCase=unittest.TestCase, ACCEPT=False)
    database = importlib.import_module("torch.testing._internal.common_methods_invocations").op_db
    return [entry for entry in database if _dtype(entry) is not None]


def _dtype(entry: Any) -> torch.dtype | None:
    """None for an operator that only one of the two devices has."""
    shared = entry.supported_dtypes("cpu") & entry.supported_dtypes("cuda")
    return next((each for each in (torch.float32, torch.int64, *sorted(shared, key=str)) if each in shared), None)


def _prepare(entry: Any, sample: Any) -> Call:
    first, args, kwargs = tree_map_only(
        torch.Tensor, lambda tensor: tensor.cuda(), (sample.input, sample.args, sample.kwargs)
    )
    if "device" in kwargs or entry.is_factory_function:
        kwargs["device"] = "cuda"
    return functools.partial(entry.op, first, *args, **kwargs)


def cases_of(entry: Any) -> list[Case]:
    """Its first, middle and last sample. They are drawn on the CPU, so both devices get the same values."""
    torch.default_generator.manual_seed(0)
    samples = list(itertools.islice(entry.sample_inputs("cpu", _dtype(entry)), _MOST_SAMPLES))
    return [
        Case(f"{entry.full_name}, sample {index}", "inference", functools.partial(_prepare, entry, samples[index]))
        for index in (sorted({0, len(samples) // 2, len(samples) - 1}) if samples else ())
    ]
