"""What `rebase` prints."""

import glob
import shlex
from collections.abc import Sequence
from pathlib import Path

from vllm_patchset.rebase.state import State
from vllm_patchset.series.choice import with_prerequisites
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.tables import table


def describe(state: State) -> str:
    rows = [
        (patch.name, patch.status, line) if number == 0 else ("", "", line)
        for patch in state.patches
        for number, line in enumerate(patch.detail.split("\n"))
    ]
    return f"vLLM {state.source} onto {state.onto}\n{table(('patch', 'status', 'detail'), rows)}\n{state.checkout}"


def command_without_conflicts(state: State, series: Sequence[Patch], folder: Path | None) -> str:
    """The same rebase with just the patches that this one has carried. `folder` is the one that -C has named."""
    absent = [each.name for each in series if with_prerequisites([each.name], series) & state.absent.keys()]
    carried = [patch.name for patch in state.patches if patch.name not in absent]
    option, names = ("--only", carried) if state.chosen and carried else ("--without", absent)
    words = ["vllm-patchset", "rebase", *(state.options or ("--onto", state.onto)), "--pin", state.source]
    words += ("-C", str(folder)) if folder else ()
    for name in names:
        words += option, glob.escape(name.removesuffix(".patch"))
    return shlex.join(words)
