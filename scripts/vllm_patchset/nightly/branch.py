"""The nightly's one commit. It is made without touching the working tree or the current branch."""

import itertools
import re
import time
from pathlib import Path

import tomlkit

from vllm_patchset.nightly.report import Report
from vllm_patchset.series.project import Project
from vllm_patchset.series.revision import CHANGELOG
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_text
from vllm_patchset.system.git import IDENTITY, Repository
from vllm_patchset.system.tree import Commit, File, write_commits

BRANCH = "nightly/rebase"


def committed_repository(project: Project) -> Repository:
    """The project's repository, in which the series is as HEAD has it."""
    repository = Repository.around(project.root)
    if repository is None or not repository.resolve("HEAD"):
        raise BadInput(f"{project.root} is not in a git repository with a commit, and the nightly ends in a commit.")
    if edited := repository.text("status", "--porcelain", "--", str(project.patches), str(project.root / CHANGELOG)):
        raise BadInput(f"The nightly starts from HEAD. Commit or stash these first:\n{edited}")
    if repository.attempt("symbolic-ref", "HEAD").stdout.decode().strip() == f"refs/heads/{BRANCH}":
        raise BadInput(f"The nightly replaces the branch {BRANCH}. Switch to another one first.")
    return repository


def _holds_work(repository: Repository, branch: str) -> bool:
    """Whether a worktree has the branch open, or a person has made or amended a commit on it that HEAD lacks."""
    ref = f"refs/heads/{branch}"
    if not repository.resolve(ref):
        return False
    committers = repository.text("log", "--format=%cn <%ce>", f"HEAD..{ref}", "--").splitlines()
    is_open = f"branch {ref}" in repository.text("worktree", "list", "--porcelain").splitlines()
    return is_open or committers not in ([], [IDENTITY])


def _free_branch(repository: Repository) -> str:
    names = itertools.chain([BRANCH], (f"{BRANCH}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not _holds_work(repository, name))


def _moved_pins(project: Project, version: str) -> str:
    path = project.patches / "pins.toml"
    document = tomlkit.parse(read_text(path) if path.exists() else "")
    document.setdefault("default", project.roles()["default"])  # Left unsaid, it would follow the newest pin.
    document["tracking"] = version
    return tomlkit.dumps(document)


def _changes_for_users(report: Report) -> str:
    dropped = (patch.name for patch in report.patches if patch.verdict == "no longer needed")
    lines = [f"- The tracking pin moves from vLLM {report.source} to {report.onto}."]
    return "\n".join(lines + [f"- `{name}` is dropped: stock {report.onto} no longer needs it." for name in dropped])


def _changelog(path: Path, report: Report) -> str:
    text = read_text(path) if path.exists() else "# Changelog\n"
    entry = f"## vLLM {report.onto} series, revision 1\n\n{_changes_for_users(report)}\n"
    if first := re.search(r"^## ", text, re.MULTILINE):
        return f"{text[: first.start()]}{entry}\n{text[first.start() :]}"
    return f"{text.rstrip()}\n\n{entry}"


def commit_new_pin(project: Project, repository: Repository, folder: Path, report: Report) -> str:
    """Commit the pin in `folder`, the moved `tracking` and the CHANGELOG entry on top of HEAD; return the branch."""
    files = {project.patches / report.onto / path.name: path.read_bytes() for path in folder.iterdir()}
    files[project.patches / "pins.toml"] = _moved_pins(project, report.onto).encode()
    files[project.root / CHANGELOG] = _changelog(project.root / CHANGELOG, report).encode()
    message = f"Track vLLM {report.onto}\n\nThe rebased series passes every check.\n\n{_changes_for_users(report)}\n"
    changes = {path.relative_to(repository.path).as_posix(): File(data) for path, data in files.items()}
    commit = Commit(message.encode(), changes, date=f"{time.time():.0f} +0000")
    branch = _free_branch(repository)
    write_commits(repository, f"refs/heads/{branch}", [commit], repository.text("rev-parse", "HEAD"))
    return branch
