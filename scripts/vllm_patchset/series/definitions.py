"""A project's own families, scenarios and adapters, as far as they can be checked without running them."""

from modelcheck.wire.definitions import BUNDLED, file_name, files_in
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.upstream.pin import Pin

KINDS = ("families", "scenarios", "adapters")
"""The folders in tests/models/ that `modelcheck` reads."""


def require_known_families(project: Project, pin: Pin) -> None:
    known = {*files_in(BUNDLED, "families"), *files_in(project.model_tests, "families")}
    for name in pin.checks.families:
        if file_name(name) not in known:
            raise BadInput(
                f"{pin.folder / 'pin.toml'} [checks]: there is no family {name!r}. The families' files are "
                f"{', '.join(sorted(known))}; yours would be {project.model_tests}/families/{file_name(name)}.py."
            )


def require_no_copy(project: Project) -> None:
    """What was added to such a copy would be ignored in silence."""
    if project.harness_copy:
        raise BadInput(f"{project.harness_copy} is a copy from an earlier `init`. Run `vllm-patchset update`.")
