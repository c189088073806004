"""What an adapter provides."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from modelcheck.setups import Setup
from modelcheck.wire.definitions import BadDefinition
from synccount import Site, SyncLog

if TYPE_CHECKING:
    from modelcheck.adapters.micro_cases import Case


class FrontEnd(Protocol):
    """All that the host does for a chat request before the encoder can start. `bench host` times it."""

    dtype: str
    decoders: tuple[type, ...]
    """The classes whose `load_bytes` decodes."""

    def takes(self, modality: str, count: int) -> bool: ...

    def request(self, messages: list[dict[str, Any]]) -> Any:
        """The `EngineCoreRequest`, made as a server makes it."""

    async def request_async(self, messages: list[dict[str, Any]]) -> Any:
        """The same, beside other requests where this generation processes media off its event loop."""

    def forget(self) -> None:
        """Empty the caches of processed media."""

    def positions(self, request: Any) -> None:
        """Work out the M-RoPE positions, if the model has them."""

    def stage(self, request: Any) -> None:
        """Batch the media and upload them to "cuda", as the model runner does."""


class Adapter(Protocol):
    """An adapter's file sets `ADAPTER` to one of these, and `SERVES` to its releases, as in ">=0.33,<0.36".

    The tool reads `SERVES` without importing the file, so it is a plain string. The file imports vLLM only inside
    its methods. An adapter knows no model family, and never replaces code that a patch touches.
    """

    COVERS: str
    """What a count includes, for the report."""
    STAND_INS: tuple[str, ...]
    """What is not vLLM's own, for the report."""
    ENCODER_METHOD: str
    """The name of the model's method that encodes images."""
    DTYPE: str = "float32"
    """That in which the scenarios' engines compute."""
    ENGINE_OPTIONS: ClassVar[Mapping[str, Any]] = {}
    """What `vllm.LLM` and `vllm serve` need under this adapter, whatever the model."""
    ENGINE_MODULES: tuple[str, ...] = ()
    """Modules that every engine imports as it starts. Forks share them if they are imported before."""

    @abstractmethod
    def activate(self) -> None:
        """Called once, before anything else imports vLLM."""

    @abstractmethod
    def start(self, setup: Setup, folder: Path) -> Any:
        """A `vllm.LLM` for the checkpoint in `folder`."""

    @abstractmethod
    def is_read_back(self, site: Site) -> bool:
        """Whether a sync is the read-back of sampled tokens."""

    def runs(self, setup: Setup) -> bool:
        """Whether this generation has all that the setup asks for."""
        return True

    def upstreams_check(self, llm: Any) -> AbstractContextManager[SyncLog] | None:
        """A block in which vLLM's own check for syncs is on, with what it finds. None where that cannot run."""
        return None

    def register(self, architectures: Iterable[str]) -> None:
        """Load their classes. The registry would inspect a model in a new process, which imports all of vLLM again."""
        from vllm import ModelRegistry
        from vllm.model_executor.models import registry

        registry._run_in_subprocess = lambda function: function()
        for name in architectures:
            ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())

    def prepare_for_any(self, config: Any) -> Mapping[str, Any]:
        """Before `syncs --model` starts a model with this configuration. Returns more arguments for `vllm.LLM`."""
        from vllm import ModelRegistry

        self.register(name for name in config.architectures or () if name in ModelRegistry.models)
        return {}

    def stand_ins_for_any(self) -> tuple[str, ...]:
        """`STAND_INS`, once that model has run."""
        return self.STAND_INS

    def runner_of(self, llm: Any) -> Any:
        return llm.llm_engine.model_executor.driver_worker.worker.model_runner

    def prepare_upstream_tests(self, models: Mapping[str, str], folder: Path) -> Mapping[str, str]:
        """Given the families' tiny checkpoints by their names on the hub, all that upstream's tests are to get."""
        return models

    def front_end(self, model: str, options: Mapping[str, Any]) -> FrontEnd:
        """`options` are more arguments for `vllm.LLM`."""
        raise BadDefinition("This adapter has no front end for `bench host`.")

    def micro_cases(self) -> Sequence["Case"]:
        """What `bench micro` times."""
        return ()
