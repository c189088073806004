"""`budgets.toml`: the sync sites that each scenario may still have."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from synccount import Site
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import field, read_toml, strings
from vllm_patchset.upstream.toml_keys import require_known_keys

BUDGETS = "budgets.toml"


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
    scenarios: frozenset[str]
    """The scenarios that may make no other sync."""
    patches: tuple[str, ...] = ()
    """Those with which the counts were taken."""
    lacking: tuple[str, ...] = ()
    """Those that the build is without. Stock's syncs may then be back."""

    def hold(self, scenario: str) -> bool:
        """If not, the scenario need only make no sync that stock does not make."""
        return not self.lacking and (scenario in self.scenarios or scenario in self.limits)

    def for_series(self, present: Collection[str], left_out: Collection[str]) -> "Budgets":
        lacking = {*self.patches, *left_out}.difference(present) if self.scenarios or self.limits else ()
        return replace(self, lacking=tuple(sorted(lacking)))

    @property
    def functions(self) -> set[Function]:
        return {function for limits in self.limits.values() for function in limits}


def load_budgets(folder: Path, *, is_finished: bool = True) -> Budgets:
    """The pin's budgets. Without the file, they hold no scenario. One that is to be written again may lack parts."""
    if not (path := folder / BUDGETS).exists():
        return Budgets({}, frozenset())
    data = read_toml(path)
    require_known_keys(data, path)
    budgets: defaultdict[str, dict[Function, int]] = defaultdict(dict)
    for number, site in enumerate(field(data, "site", list, path, []), 1):
        where = f"{path} [[site]] number {number}"
        function = Function(field(site, "file", str, where), field(site, "function", str, where))
        if not field(site, "reason", str, where).strip() and is_finished:
            raise BadInput(f"{where}: `reason` must say why this sync has to stay.")
        for scenario in (limits := field(site, "max", dict, where)):
            if function in budgets[scenario]:
                raise BadInput(f"{where}: {function.name} is listed twice for {scenario}.")
            budgets[scenario][function] = field(limits, scenario, int, where)
    if is_finished and "scenarios" not in data:
        raise BadInput(
            f"{path} has no list of `scenarios`. `vllm-patchset update` adds one to the file of an earlier release, "
            "and `syncs --write-budgets` to any."
        )
    return Budgets(dict(budgets), frozenset(strings(data, "scenarios", path, [])), strings(data, "patches", path, []))
