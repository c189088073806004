"""What only repositories from the earliest releases of the tool need."""

import tomllib

from packaging.version import Version

from vllm_patchset.series.budgets import BUDGETS
from vllm_patchset.series.project import Project
from vllm_patchset.system.files import read_toml
from vllm_patchset.update.plan import Plan
from vllm_patchset.update.tables import edited

_ON_EVERY_RELEASE = (
    *("gemma3-1-image", "gemma3-4-images", "gemma3-pan-and-scan-off", "gemma3-pan-and-scan-on"),
    *("gemma3-pan-and-scan-mixed", "gemma3-with-text", "qwen3-vl-1-image-flash", "qwen3-vl-4-images-flash"),
    *("qwen3-vl-video-flash", "qwen3-vl-video-chunked", "qwen3-vl-with-text"),
)
_ON_0_11 = ("gemma3-chunked", "qwen3-vl-1-image-sdpa", "qwen3-vl-4-images-sdpa", "qwen3-vl-video-sdpa", "qwen3-vl-moe")
_LATER = ("gemma4-1-image", "gemma4-2-images", "gemma4-video")


def drop_harness_copy(plan: Plan, project: Project) -> None:
    """The tool has its own `modelcheck`, so a change to the copy would silently cease to count."""
    for file in sorted(project.harness_copy.rglob("*.py")) if project.harness_copy else ():
        if (path := file.relative_to(project.root).as_posix()) not in plan.writes:
            plan.notes[:] = [each for each in plan.notes if not each.startswith(path)]
            plan.conflict(
                path,
                "you have changed or added it, and this copy of modelcheck is no longer used",
                "Move each family, scenario or adapter of yours to a file in tests/models/families/, scenarios/ or "
                "adapters/, and then remove this file.",
            )


def list_scenarios(plan: Plan, project: Project) -> None:
    """Budgets without a list held the scenarios that the tool had at first."""
    for version in project.versions():
        file, path = project.patches / version / BUDGETS, f"patches/{version}/{BUDGETS}"
        if file.exists() and "scenarios" not in read_toml(file):
            text = plan.planned_text(path)
            if "scenarios" not in tomllib.loads(text):
                names = [*_ON_EVERY_RELEASE, *(_ON_0_11 if Version(version) < Version("0.12") else _LATER)]
                plan.write(path, edited(text, lambda table: table | {"scenarios": names}).encode())  # noqa: B023
                plan.notes.append(f"{path} now lists its scenarios. `syncs --write-budgets` adds the others.")
