"""Whether an engine can run on a release without a GPU. The adapters are read, not imported, so no pin is installed."""

from dataclasses import dataclass

from packaging.version import Version

from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.releases import choose_adapter
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.upstream.pin import Pin


@dataclass(frozen=True)
class EngineSupport:
    runs: bool
    reason: str
    """Why, as the end of a sentence."""


def engine_support(project: Project, pin: Pin) -> EngineSupport:
    if not pin.checks.engine:
        return EngineSupport(False, "its pin.toml has `engine = false`")
    try:
        choice = choose_adapter(project.model_tests, Version(pin.version))
    except BadDefinition as error:
        raise BadInput(str(error)) from None
    return EngineSupport(choice.name is not None, choice.reason)


def require_engine(project: Project, pin: Pin, what: str) -> None:
    if not (support := engine_support(project, pin)).runs:
        raise BadInput(f"{what} needs an engine, and {support.reason}. `test` runs the checks that need none.")
