"""The batches on which syncs are counted and outputs compared. Each family's file has its own.

`SCENARIOS` holds those of the pin, and is gathered when it is first asked for.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import ModuleType

from modelcheck.adapters import chosen_adapter
from modelcheck.family import chosen_families, family, family_modules
from modelcheck.requests import Audio, EmbeddedImage, Image, Request, Video
from modelcheck.setups import Setup
from modelcheck.wire.definitions import BadDefinition, files_in, load
from modelcheck.wire.names import matches
from modelcheck.wire.releases import installed_version, is_among
from modelcheck.wire.settings import SETTINGS


@dataclass(frozen=True)
class Scenario:
    name: str
    setup: Setup
    requests: tuple[Request, ...]
    counted: bool = True
    """If False, its outputs are compared and its syncs have no budget."""
    releases: str = ""
    """The releases of vLLM on which it runs, if they are fewer than its family's."""
    staggered: bool = False
    """Whether its requests arrive one in each step, and not all at once."""

    @property
    def has_reference(self) -> bool:
        """Whether transformers gives the same answers. It does not prune, and takes neither adapters nor embeddings."""
        setup = self.setup
        return not (setup.pruning or setup.tower_lora or setup.lora or setup.embeddings) and bool(
            family(setup.model).auto_class
        )


ONE_IMAGE = Request("Look: ", Image(seed=1), " What?")
FOUR_IMAGES = Request(
    *("a ", Image(128, 96, 2), " b ", Image(64, 160, 3), Image(224, 64, 4), " c ", Image(96, 96, 5), " d")
)
TWO_IMAGES = Request("a ", Image(336, 224, 2), " b ", Image(128, 256, 3), " c")
TWO_SOUNDS = Request("a ", Audio(1, 1), " b ", Audio(2.5, 2), " c")
VIDEO = Request("Watch: ", Video(seed=6), " What?")
TEXT = Request("Only words here.")
EMBEDDINGS = (Request("a ", EmbeddedImage(128, 96, 10), " b"), Request("c ", EmbeddedImage(64, 160, 11), " d"))
WIDE, TALL = Image(1024, 256, 7), Image(260, 600, 8)
"""With pan-and-scan these get 4 and 2 crops."""
ARRIVALS = tuple(Request("a" * (3 + 2 * number), Image(64, 160, 20 + number), " b" * 20) for number in range(4))
"""More than there are steps in flight, each with its picture in another place.

After less text the tiny Gemma 3 answers with its image token, which 0.11 would take for the next picture's.
"""


def overlapping(
    name: str, setup: Setup, requests: Sequence[Request] = ARRIVALS, releases: str = ""
) -> Iterator[Scenario]:
    """The host prepares a step with a new request while earlier ones run: on each back end, at each depth."""
    for attention, depth in itertools.product(("flash", "flashinfer", "triton"), (2, 3)):
        own = replace(setup, attention=attention, depth=depth)
        yield Scenario(f"{name}-{attention}-depth-{depth}", own, tuple(requests), releases=releases, staggered=True)


def _modules() -> Iterator[ModuleType]:
    yield from family_modules().values()
    yield from (load(SETTINGS.project or "", "scenarios", name) for name in files_in(SETTINGS.project, "scenarios"))


def _defined_in(module: ModuleType) -> Sequence[Scenario]:
    found = getattr(module, "SCENARIOS", None)
    if not isinstance(found, list | tuple) or not all(isinstance(each, Scenario) for each in found):
        raise BadDefinition(f"{module.__file__} must set SCENARIOS to a list of Scenario objects.")
    return found


def _defined() -> list[Scenario]:
    """A project's own keeps its name when a newer tool brings the same."""
    found = [
        (each, module.__name__.startswith(f"{__package__}.")) for module in _modules() for each in _defined_in(module)
    ]
    own = {each.name for each, is_bundled in found if not is_bundled}
    return [each for each, is_bundled in found if not (is_bundled and each.name in own)]


def runnable_scenarios() -> tuple[Scenario, ...]:
    """All that this release of vLLM can run, whatever the pin chooses."""
    found = tuple(
        each
        for each in _defined()
        if is_among(each.releases) and is_among(family(each.setup.model).releases) and chosen_adapter().runs(each.setup)
    )
    if repeated := [name for name, count in Counter(each.name for each in found).items() if count > 1]:
        raise BadDefinition(f"Two scenarios have the name {repeated[0]}.")
    return found


def chosen_scenarios() -> tuple[Scenario, ...]:
    families = {each.name for each in chosen_families()}
    of_families = [each for each in runnable_scenarios() if family(each.setup.model).name in families]
    for glob in SETTINGS.scenarios or ("*",):
        if not any(matches(each.name, [glob]) for each in of_families):
            raise BadDefinition(
                f"The pin chooses the scenarios {glob!r}, and there is none. On vLLM {installed_version().public} its "
                f"families have: {', '.join(each.name for each in of_families) or 'none'}."
            )
    return tuple(each for each in of_families if matches(each.name, SETTINGS.scenarios))


def __getattr__(name: str) -> tuple[Scenario, ...]:
    if name != "SCENARIOS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return chosen_scenarios()
