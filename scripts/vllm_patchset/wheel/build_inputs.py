"""The files of vLLM's source that no build reads. Any other may feed it, so a change to it is never left out."""

import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from vllm_patchset.system.tree import File, Tree

_NEVER_READ = (
    *("benchmarks/*", "docker/*", "docs/*", "examples/*", "recipes/*", "tests/*"),
    *("rust/*/benches/*", "rust/*/examples/*", "rust/*/tests/*"),
    *(".buildkite/*", ".github/*"),
    *(".clang-format", ".coveragerc", ".dockerignore", ".git-blame-ignore-revs", ".gitignore", ".markdownlint.yaml"),
    *(".pre-commit-config.yaml", ".readthedocs.yaml", ".shellcheckrc", ".yapfignore"),
    *("DCO", "codecov.yml", "format.sh", "mkdocs.yaml"),
    *("requirements/*test*", "requirements/dev.*", "requirements/docs.*", "requirements/lint.*"),
)
_READ_IF_NAMED = ("tools/*", "requirements/kv_connectors*", "use_existing_torch.py")
_BUILD_SCRIPTS = ("setup.py", "CMakeLists.txt", "MANIFEST.in", "cmake/*", "build_*", "tools/build_*")
_CHECKERS = ("codespell", "coverage", "isort", "mypy", "pymarkdown", "pytest", "ruff", "ty", "typos", "yapfignore")


def _matches(path: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, glob) for glob in globs)


def _is_named_by_the_build(path: PurePosixPath, tree: Tree) -> bool:
    """By its file name, or in an import."""
    name, stem = (re.escape(each.encode(errors="surrogateescape")) for each in (path.name, path.stem))
    mention = re.compile(rb"(?m)(?<![\w-])%s\b|^\s*(from|import) .*\b%s\b" % (name, stem))
    scripts = (tree.get(each) for each in tree.paths() if _matches(each, _BUILD_SCRIPTS))
    return any(script and mention.search(script.data) for script in scripts)


def no_build_reads(path: str) -> bool:
    """Tests, docs, and the settings of linters and CI."""
    return _matches(path, _NEVER_READ) or (path.endswith(".md") and not path.startswith("vllm/"))


def is_never_read(path: str, tree: Tree) -> bool:
    """Those, and the tools that `tree`'s build does not call."""
    if no_build_reads(path):
        return True
    is_tool = _matches(path, _READ_IF_NAMED) and not _matches(path, _BUILD_SCRIPTS)
    return is_tool and not _is_named_by_the_build(PurePosixPath(path), tree)


def _build_settings(pyproject: File | None) -> object:
    try:
        tables = tomllib.loads(pyproject.data.decode() if pyproject else "")
        return tables | {"tool": {name: each for name, each in tables.get("tool", {}).items() if name not in _CHECKERS}}
    except (ValueError, AttributeError):
        return pyproject


def is_inert(path: str, tree: Tree) -> bool:
    """Whether a build cannot tell `tree`'s file from upstream's."""
    if path == "pyproject.toml":
        return _build_settings(tree.original(path)) == _build_settings(tree.get(path))
    return is_never_read(path, tree)
