"""All that the tool and `modelcheck` say to each other. `protocol` turns these into JSON and back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from synccount import Site

NEEDS_PATCH = "needs the patch "
"""With its name, the outcome of a test that is left out of a build without it."""
SETTINGS_VARIABLE = "MODELCHECK_SETTINGS"
BAD_DEFINITION = 2
"""The exit code for a mistake in the project's families, scenarios or adapters, or in the pin's choice of them."""


@dataclass(frozen=True)
class Settings:
    """Every process gets these in `SETTINGS_VARIABLE`."""

    project: str | None = None
    """The folder that may hold the project's own families/, scenarios/ and adapters/."""
    has_engine: bool = True
    families: tuple[str, ...] = ()
    """The pin's choice. Empty is all, here and for the globs below."""
    scenarios: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    """The part of the pin's scenarios that this run measures."""
    family_seconds: float = 600
    workers: int = 1


# `modelcheck.jobs.measure`


@dataclass(frozen=True)
class Count:
    sites: tuple[Site, ...]
    """Every sync but the read-back of sampled tokens."""
    read_back: tuple[Site, ...] = ()
    pageable: tuple[Site, ...] = ()
    overwritten: tuple[Site, ...] = ()
    unawaited: tuple[Site, ...] = ()
    excused: dict[str, bool] = field(default_factory=dict)
    """By a sync's FILE:LINE, whether it is inside upstream's `gpu_sync_allowed()`, if the release has that."""
    flagged: tuple[Site, ...] | None = None
    """What upstream's `VLLM_GPU_SYNC_CHECK` warns of. None if that did not run: it needs a GPU, and 0.11 has none."""

    @property
    def syncs(self) -> int:
        return sum(site.count for site in self.sites)


@dataclass(frozen=True)
class Answer:
    prompt_tokens: list[int]
    tokens: list[int]
    logprobs: list[list[float]]
    """For each new token, over the whole vocabulary; empty unless asked for."""
    finished: bool


@dataclass(frozen=True)
class Measured:
    device: str
    torch: str
    covers: str
    stand_ins: tuple[str, ...]
    counts: dict[str, Count] = field(default_factory=dict)
    answers: dict[str, dict[str, list[Answer]]] = field(default_factory=dict)
    """By scenario, then by "own" or "other_media"."""
    failures: dict[str, str] = field(default_factory=dict)
    """By family, why it did not get through its scenarios."""
    known: tuple[str, ...] = ()
    """All the pin's scenarios, whether or not this run measured them."""
    left_out: tuple[str, ...] = ()
    """Those that this release could run, and that the pin does not choose."""
    dtype: str = "float32"
    """That in which the answers were computed."""


# `modelcheck.jobs.networks`


@dataclass(frozen=True)
class Network:
    modules: tuple[str, ...]
    scenarios: tuple[str, ...]


@dataclass(frozen=True)
class Networks:
    families: dict[str, Network]


# `modelcheck.jobs.examine`


@dataclass(frozen=True)
class ExamineJob:
    model: str
    images: tuple[str, ...]
    dummy_weights: bool
    options: Mapping[str, Any]
    """For `vllm.LLM`."""


@dataclass(frozen=True)
class Finding:
    """One line that blocks in one kind of request."""

    scenario: str
    file: str
    line: int
    source: str
    repeats: tuple[str, ...]
    """Those of "step", "layer" and "item" for each of which it blocks again."""
    excused: bool | None
    """Whether it is inside upstream's `gpu_sync_allowed()`. None for a release that has no such thing."""


@dataclass(frozen=True)
class Excuse:
    """One of upstream's `gpu_sync_allowed()` blocks that ran in one kind of request."""

    scenario: str
    file: str
    line: int
    syncs: int


@dataclass(frozen=True)
class Examined:
    measured: Measured
    """Its `failures` are by kind of request."""
    findings: tuple[Finding, ...]
    excuses: tuple[Excuse, ...] = ()


# `modelcheck.jobs.census`


@dataclass(frozen=True)
class CensusJob:
    families: tuple[str, ...]
    """Globs for their names or architectures. Empty is all."""


@dataclass(frozen=True)
class CensusRow:
    architecture: str
    examined: Examined | None
    cause: str = ""
    """Why its engine did not start."""


@dataclass(frozen=True)
class Census:
    rows: dict[str, CensusRow]
    """By family, or FAMILY+VARIANT."""


# `modelcheck.jobs.answers`


@dataclass(frozen=True)
class Prompt:
    name: str
    question: str
    images: tuple[str, ...]


@dataclass(frozen=True)
class ModelJob:
    model: str
    prompts: tuple[Prompt, ...] | None
    """None asks about generated pictures."""
    options: Mapping[str, Any]
    """For `vllm.LLM`."""
    native: bool
    """Whether vLLM runs as in production, with no adapter."""


@dataclass(frozen=True)
class Completion:
    prompt_tokens: list[int]
    tokens: list[int]
    logprobs: list[dict[str, float]]
    """For each new token, those of the likeliest few, by token id."""
    text: str


@dataclass(frozen=True)
class AnsweredPrompt:
    name: str
    question: str
    answer: Completion


@dataclass(frozen=True)
class ModelAnswers:
    dtype: str
    prompts: tuple[AnsweredPrompt, ...]


# `modelcheck.jobs.micro`


@dataclass(frozen=True)
class CaseName:
    function: str
    input: str
    dtype: str


@dataclass(frozen=True)
class MicroCases:
    hardware: str
    torch: str
    queued_seconds: float | None
    cases: tuple[CaseName, ...]


@dataclass(frozen=True)
class Costs:
    operations: int
    syncs: int
    peak_bytes: int
    blocked_seconds: float | None


@dataclass(frozen=True)
class PreparedCase:
    costs: Costs
    others: tuple[str, ...]
    """The other implementations that can be timed on the same inputs."""


# `modelcheck.jobs.host`

TINY = "tiny:"
REAL_SIZE = "real-size:"
"""Before a family's name: its tiny network behind the processor of the real model."""
HOST_STAGES = ("decode", "hash", "processor", "positions", "serialisation", "staging")


@dataclass(frozen=True)
class HostModels:
    hardware: str
    gpu: str | None
    torch: str
    models: tuple[str, ...]
    """Those that are timed by default."""
    families: tuple[str, ...] = ()


@dataclass(frozen=True)
class HostModel:
    dtype: str
    inputs: tuple[str, ...]
    peer_problem: str | None
    """Why the Rust front end does not run on it."""
    lacking: tuple[str, ...] = ()
    """Each input that it takes and that cannot be made here, with the reason."""
    refusal: str | None = None
    """Why vLLM does not load it."""


@dataclass(frozen=True)
class HostInput:
    pixel_bytes: int
    """Of the resized pictures, at three for each pixel. 0 for an input that has no floor."""
    refusal: str | None = None
    """Why vLLM does not take this input for this model."""
    peer_problem: str | None = None


@dataclass(frozen=True)
class HostSample:
    stages: dict[str, float]
    """CPU seconds."""
    bytes_sent: int
    pageable_bytes: int | None
    """Without a GPU: how much is uploaded from memory that is not pinned."""
    upload_seconds: float | None
    """On a GPU: from the start of staging until the device has the model's input."""


# `modelcheck.jobs.host.load`


@dataclass(frozen=True)
class LoadMachine:
    hardware: str
    cores: int
    families: tuple[str, ...]


@dataclass(frozen=True)
class LoadSample:
    per_second: float
    peak_bytes: int
    """Resident, since the process began."""


# `modelcheck.probes.imports`


@dataclass(frozen=True)
class ImportJob:
    modules: tuple[str, ...]
    """These are imported together."""
    first: tuple[str, ...]
    """And these each in a process of its own."""
    changed: tuple[str, ...]
    references: tuple[str, ...] = ()
    """Dotted names to look up."""
    test_only: tuple[str, ...] = ()
    """The distributions that are not delivered, and are hidden."""
    imports: tuple[str, ...] = ()
    """Dotted names to try without them."""


@dataclass(frozen=True)
class ImportFailure:
    error: str
    place: str = ""


@dataclass(frozen=True)
class LoadedClass:
    runs: tuple[str, ...]
    """Each function of a changed module that it runs, as FILE:FIRST_LINE."""
    lacks: dict[str, str]
    """Each attribute that one of its functions reads in vain, with FILE:LINE."""


@dataclass(frozen=True)
class Imported:
    failures: dict[str, ImportFailure]
    classes: dict[str, LoadedClass]
    existing: tuple[str, ...]
    """The start of each reference, up to its first part that is no module, if that exists."""
    absent: dict[str, str]
    """The same by reference, if it does not."""
    undelivered: dict[str, ImportFailure] = field(default_factory=dict)
    """The modules that need a hidden distribution, each with its name as the error."""
    undelivered_imports: dict[str, str] = field(default_factory=dict)
    """The same for the job's `imports`."""


# `modelcheck.probes.data_files`


@dataclass(frozen=True)
class ParsedFiles:
    errors: dict[str, str | None]
    """By file: empty if it parses, and None if there is no parser for it."""


# `modelcheck.probes.tracer`


@dataclass(frozen=True)
class TracerJob:
    spans: dict[str, list[list[int]]]
    """By file, the first and last lines of the functions to watch."""
    out: str


# `modelcheck.probes.model_tests`


@dataclass(frozen=True)
class PytestOutcomes:
    outcomes: dict[str, str]
    """"passed", "skipped", "failed" (on its own assertion) or "error", by node id with an absolute path.

    A test that did not run "needs an engine", or "waits" for the answers of the scenarios in `waiting`.
    """
    waiting: tuple[str, ...] = ()


# `modelcheck.probes.upstream_tests`


@dataclass(frozen=True)
class UpstreamFile:
    tests: list[str] | None
    """None is all of them."""
    is_bounded: bool
    """Whether it starts only while the job's `seconds` last."""
    file_seconds: float
    """No further test of the file starts after this."""
    test_seconds: float
    is_charged: bool = True
    """Whether its time counts toward the job's `seconds`."""


@dataclass(frozen=True)
class UpstreamJob:
    root: str
    out: str
    files: dict[str, UpstreamFile]
    seconds: float


@dataclass(frozen=True)
class UpstreamEvent:
    """One line of the job's `out`."""

    kind: str
    """One of "start" and "test" when a test starts and ends, "cut" and "file" when a file's time is up and when it has
    ended, "conftest" if that does not load, and last "finished"."""
    file: str = ""
    test: str = ""
    outcome: str = ""
    """"passed", "skipped", "failed" or "timeout". For a file, that of the test in which its process ended."""
    why: str = ""
    seconds: float = 0
    lacks: str = ""
    """What a failed test needs and this machine does not have."""
    error: str = ""
    """The exception, unless it is a failed assertion."""
