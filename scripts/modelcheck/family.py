"""What a model family provides, and finding one by its name."""

import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Protocol, cast

from modelcheck.media import Image
from modelcheck.wire.definitions import BUNDLED, BadDefinition, file_name, files_in, load, provided
from modelcheck.wire.releases import is_among
from modelcheck.wire.settings import SETTINGS


class Family(Protocol):
    """A family's file sets `FAMILY` to one of these, and `SCENARIOS`. A subclass inherits the defaults."""

    name: str
    """As in "qwen2.5-vl", whose file is qwen2_5_vl.py."""
    architectures: tuple[str, ...]
    """The names in vLLM's registry of the model, and of a language model that it builds through the registry."""
    releases: str = ""
    """The releases of vLLM that have it, as in ">=0.33". The default is all."""
    image_mark: str | None = None
    """What stands for a picture in a prompt. None if the family takes none."""
    video_mark: str | None = None
    audio_mark: str | None = None
    auto_class: str | None = "AutoModelForImageTextToText"
    """The class of transformers that builds and loads the network. None if the engine draws the weights."""
    stand_ins: tuple[str, ...] = ()
    """What replaces code that a published checkpoint would run with."""
    census_variants: tuple[str, ...] = ()
    """Those of "sdpa", "lora" and "sampling" that the census also tries on it."""
    processor_options: ClassVar[Mapping[str, Any]] = {}
    """The engine's `mm_processor_kwargs`."""
    tower_lora_modules: str | None = None
    """A regular expression for the names of the linear layers that `tower_lora` adapts."""
    stands_in_for: ClassVar[Mapping[str, str]] = {}
    """Names on the hub that upstream's tests load, each with the releases on which they get the tiny checkpoint."""
    full_size_of: tuple[str, int] | None = None
    """The published model whose sizes `full_size` has, and the number of its parameters."""

    @property
    def marks(self) -> dict[str, str | None]:
        return {"image": self.image_mark, "video": self.video_mark, "audio": self.audio_mark}

    @abstractmethod
    def tiny(self) -> tuple[Any, Any]:
        """transformers' configuration and processor for a tiny model. Its weights are then drawn at random."""

    def write_without_weights(self, folder: Path) -> None:
        """Write the checkpoint of a family that has no `auto_class`."""
        raise BadDefinition(f"The family {self.name} needs an `auto_class`, or else to be a `FromDefaults`.")

    def engine_options(self) -> Mapping[str, Any]:
        """What `vllm.LLM` needs for this family's checkpoint."""
        return {}

    def real_size(self) -> tuple[Any, Any]:
        """The same with the real model's processor settings, around as small a network as can take its output."""
        raise BadDefinition(f"The family {self.name} has no checkpoint of real size.")

    @property
    def has_real_size(self) -> bool:
        return type(self).real_size is not Family.real_size

    def at_real_size(self) -> "Family":
        """The family whose `tiny` has the real model's processor settings, as far as this one knows them."""
        return self._with(tiny=lambda _: self.real_size()) if self.has_real_size else self

    def full_size(self, shrunk: bool) -> tuple[Any, Any]:
        """A published model's configuration and processor. `shrunk` narrows the network, and keeps the vocabulary."""
        raise BadDefinition(f"The family {self.name} has no checkpoint of full size.")

    def _with(self, **members: object) -> "Family":
        return cast("Family", type(type(self).__name__, (type(self),), members)())

    def finish_checkpoint(self, folder: Path) -> None:
        """Change the saved files, where vLLM does not load what transformers has saved."""
        return

    def pruned_video_mark(self) -> str | None:
        return self.video_mark

    def embeddings(self, images: Sequence[Image], config: Any) -> Any:
        """What a client sends in place of these pictures, once it has encoded them itself."""
        raise BadDefinition(f"The family {self.name} takes no embeddings as input.")

    def adjust_reference(self, inputs: dict[str, Any]) -> None:
        """Change transformers' inputs, where this release of vLLM computes something else on purpose."""
        return


def family_modules() -> dict[str, ModuleType]:
    """By the file's name. A project's file replaces the bundled one of its name."""
    return {name: _module(name) for name in sorted(_roots())}


@functools.cache
def _roots() -> dict[str, str | Path]:
    return {name: root for root in (BUNDLED, SETTINGS.project) if root for name in files_in(root, "families")}


def _module(name: str) -> ModuleType:
    return load(_roots()[name], "families", name)


def family(name: str) -> Family:
    if file_name(name) not in _roots():
        known = ", ".join(provided(module, "FAMILY", Family).name for module in family_modules().values())
        raise BadDefinition(
            f"There is no model family {name!r}. The families are {known}; "
            f"a project adds one as tests/models/families/{file_name(name)}.py."
        )
    found: Family = provided(module := _module(file_name(name)), "FAMILY", Family)
    if file_name(found.name) != file_name(name):
        raise BadDefinition(
            f"{module.__file__} defines the family {found.name}, so name it {file_name(found.name)}.py."
        )
    return found


def all_families() -> list[Family]:
    """All that this release of vLLM has."""
    return [each for each in map(family, sorted(_roots())) if is_among(each.releases)]


def chosen_families() -> list[Family]:
    """Those that the pin names, or else all that this release of vLLM has."""
    families = list(map(family, SETTINGS.families))
    for each in families:
        if not is_among(each.releases):
            raise BadDefinition(f"The pin chooses the family {each.name}, which needs vLLM {each.releases}.")
    return families or all_families()
