"""The part of the checks that `test` was asked for."""

from dataclasses import dataclass, replace
from pathlib import Path

from vllm_patchset.series.folder import read_names
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.upstream.pin import Pin


@dataclass(frozen=True)
class Selection:
    """The default is everything."""

    tests: tuple[str, ...] = ()
    """Files, folders or node ids of the project's tests."""
    upstream_tests: tuple[str, ...] = ()
    keyword: str = ""
    """As for pytest's -k."""
    patch: str | None = None
    scenarios: tuple[str, ...] = ()
    """Globs."""

    @property
    def is_whole(self) -> bool:
        return self == Selection()

    def resolved(self, project: Project, pin: Pin) -> "Selection":
        """With the patch's file name, and absolute paths. A path in tests/ that the project lacks is upstream's."""
        names, own, upstream = [name for name in read_names(pin.folder) if name not in pin.left_out], [], []
        wanted = Path(self.patch or "").name
        patch = next((name for name in names if wanted in (name, name.rpartition(".")[0])), None)
        if self.patch is not None and patch is None:
            raise BadInput(f"The series of vLLM {pin.version} has no patch {self.patch}. It has {', '.join(names)}.")
        near = (Path.cwd(), project.root) if Path.cwd().is_relative_to(project.home) else (project.root, Path.cwd())
        for test in self.tests:
            file, separator, name = test.partition("::")
            roots = (*near, *project.test_roots)
            path = next(((root / file).resolve() for root in roots if (root / file).exists()), None)
            if path and path.is_relative_to(checkout := project.work.resolve() / pin.version):
                upstream.append(f"{path.relative_to(checkout)}{separator}{name}")
            elif path:
                own.append(f"{path}{separator}{name}")
            elif file.startswith("tests/"):
                upstream.append(test)
            else:
                raise BadInput(f"There is no test {file}, here or in {project.root}.")
        return replace(self, tests=tuple(own), upstream_tests=tuple(upstream), patch=patch)
