"""What the tool and `modelcheck` say to each other for `bench serve`, `bench accuracy` and `bench gpu`."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelcheck.wire.messages import ModelJob

FULL_SIZE = "full-size:"
PLUGIN = "full_size_weights"
"""The name of the module that draws a full-size model's weights, of its plugin and of its `load_format`."""


@dataclass(frozen=True)
class FullSize:
    published: str
    """The name on the hub of the model whose sizes it has."""
    parameters: int
    shrunk: bool


@dataclass(frozen=True)
class Card:
    name: str
    capability: str
    driver: str
    cuda: str
    """The version that torch was built for."""
    free_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Machine:
    card: Card | None
    processor: str
    cores: int
    versions: Mapping[str, str]
    """Of Python, and of the libraries that decide a figure."""
    full_sizes: tuple[str, ...]
    """The families that have a full size on this release."""


@dataclass(frozen=True)
class AccuracyJob:
    model: ModelJob
    task: str
    """A name that lm-eval knows, or a YAML file's absolute path."""
    limit: int | None
    library: str | None
    """The folder with lm-eval, unless the interpreter has its own."""


@dataclass(frozen=True)
class ScoredAnswer:
    task: str
    number: int
    question: str
    target: str
    answer: str
    scores: Mapping[str, float]


@dataclass(frozen=True)
class Scores:
    lm_eval: str
    scores: Mapping[str, Mapping[str, float]]
    """By task or group, and by metric. The one that was asked for comes first."""
    answers: tuple[ScoredAnswer, ...]
