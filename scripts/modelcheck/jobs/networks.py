"""`python -m modelcheck.jobs.networks OUT.json`: the modules that define each family's network, and its scenarios."""

import os
import sys
from pathlib import Path

from modelcheck.adapters import adapter
from modelcheck.defaults.registry import families_by_name
from modelcheck.family import Family, chosen_families
from modelcheck.scenarios import chosen_scenarios
from modelcheck.wire.messages import Network, Networks
from modelcheck.wire.protocol import dumps
from modelcheck.wire.settings import SETTINGS


def _network(family: Family) -> Network:
    from vllm import ModelRegistry

    entries = (ModelRegistry.models[name] for name in family.architectures if name in ModelRegistry.models)
    # The adapter has loaded some. The others are only named.
    modules = (getattr(entry, "module_name", None) or entry.model_cls.__module__ for entry in entries)
    return Network(tuple(modules), tuple(each.name for each in chosen_scenarios() if each.setup.model == family.name))


if __name__ == "__main__":
    adapter()
    families = chosen_families() if SETTINGS.families else families_by_name().values()
    Path(sys.argv[1]).write_text(dumps(Networks({each.name: _network(each) for each in families})))
    os._exit(0)  # Tearing down all that vLLM has imported would take seconds.
