"""`budgets.toml`: the sync sites that each scenario may still have."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from synccount import Site
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import field, read_toml, strings
from vllm_patchset.upstream.toml_keys import require_known_keys

BUDGETS = "budgets.toml"
_FIRST_SCENARIOS = frozenset(
    {
        *("gemma3-1-image", "gemma3-4-images", "gemma3-pan-and-scan-off", "gemma3-pan-and-scan-on"),
        *("gemma3-pan-and-scan-mixed", "gemma3-chunked", "gemma3-with-text"),
        *("gemma4-1-image", "gemma4-2-images", "gemma4-video", "qwen2.5-vl-pruning"),
        *("qwen3-vl-1-image-flash", "qwen3-vl-4-images-flash", "qwen3-vl-video-flash"),
        *("qwen3-vl-1-image-sdpa", "qwen3-vl-4-images-sdpa", "qwen3-vl-video-sdpa"),
        *("qwen3-vl-video-chunked", "qwen3-vl-with-text", "qwen3-vl-moe"),
        *("qwen3-vl-pruning-image", "qwen3-vl-pruning-video", "qwen3-vl-pruning-with-text", "qwen3-vl-pruning-chunked"),
    }
)
"""A file without a `scenarios` list holds these, which are older than that list, and the project's own. Add no name."""


@dataclass(frozen=True)
class Function:
    file: str
    name: str

    @classmethod
    def of(cls, site: Site) -> "Function":
        return cls(site.file, site.function)


@dataclass(frozen=True)
class Budgets:
    limits: Mapping[str, Mapping[Function, int]]
    """By scenario, the most syncs that each function may make."""
    scenarios: frozenset[str] | None
    """The scenarios that may make no other sync. None if the file has no such list."""

    def hold(self, scenario: str, is_opt_in: bool) -> bool:
        """If not, the scenario need only make no sync that stock does not make."""
        if self.scenarios is None:
            return not is_opt_in or scenario in _FIRST_SCENARIOS or scenario in self.limits
        return scenario in self.scenarios or scenario in self.limits

    @property
    def functions(self) -> set[Function]:
        return {function for limits in self.limits.values() for function in limits}


def load_budgets(folder: Path, *, require_reasons: bool = True) -> Budgets:
    """The pin's budgets. Without the file, they hold no scenario."""
    if not (path := folder / BUDGETS).exists():
        return Budgets({}, frozenset())
    data = read_toml(path)
    require_known_keys(data, path)
    budgets: defaultdict[str, dict[Function, int]] = defaultdict(dict)
    for number, site in enumerate(field(data, "site", list, path, []), 1):
        where = f"{path} [[site]] number {number}"
        function = Function(field(site, "file", str, where), field(site, "function", str, where))
        if not field(site, "reason", str, where).strip() and require_reasons:
            raise BadInput(f"{where}: `reason` must say why this sync has to stay.")
        for scenario in (limits := field(site, "max", dict, where)):
            if function in budgets[scenario]:
                raise BadInput(f"{where}: {function.name} is listed twice for {scenario}.")
            budgets[scenario][function] = field(limits, scenario, int, where)
    return Budgets(dict(budgets), frozenset(strings(data, "scenarios", path)) if "scenarios" in data else None)
