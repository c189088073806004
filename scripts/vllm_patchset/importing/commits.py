"""Finding the commits that `REPO@COMMIT` names, in a clone on this machine or behind a URL."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vllm_patchset.importing.draft import scratch_repository
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.git import Repository, fetch_settings
from vllm_patchset.system.progress import step
from vllm_patchset.system.redaction import redact, without_password
from vllm_patchset.upstream.remote import GitTarget, is_git_url

_REQUEST = re.compile(r"(?:^|/)(?:pull|pr|merge-requests)/(\d+)(?:/head|/merge)?$")
_FORGE = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(github\.com|gitlab\.com)[:/](.+?)(?:\.git)?/?")
_MOST_UNASKED = 100
_DEEPER = 8


@dataclass(frozen=True)
class Change:
    """What becomes one patch: the difference from `base` to `tip`."""

    base: str
    tip: str
    commits: tuple[str, ...]
    """Those whose authors and messages it has, oldest first."""


@dataclass(frozen=True)
class _Tip:
    commit: str
    is_branch: bool = False
    """Whether it was named by a ref that moves as work is added, and so stands for all of that work."""


class _Clone:
    """A repository on this machine. It is read in place, and understands all of git's ways to name a commit."""

    def __init__(self, target: GitTarget, path: Path, objects: Path) -> None:
        self._target, folder = target, Path(unquote(urlsplit(target.url).path, errors="surrogateescape"))
        self._source = Repository(folder, bare=not (folder / ".git").exists())
        if self._source.attempt("rev-parse", "--git-dir").returncode:
            raise BadInput(f"{folder} is not the top of a git repository.")
        own, shallow = (folder / self._source.text("rev-parse", "--git-path", name) for name in ("objects", "shallow"))
        self.repository = scratch_repository(path, objects, own)
        if shallow.exists():
            shutil.copyfile(shallow, self.repository.git_dir / "shallow")

    def tip(self, name: str) -> _Tip:
        if not (commit := self._source.resolve(f"{name}^{{commit}}")):
            raise BadInput(f"{self._source.path} has no commit, branch or tag {name}. Fetch it there first.")
        ref = self._source.attempt("rev-parse", "--symbolic-full-name", name).stdout
        return _Tip(commit, name != "HEAD" and ref.startswith(b"refs/") and not ref.startswith(b"refs/tags/"))

    def main_lines(self) -> list[str]:
        """HEAD comes last: in a clone it is only what someone has checked out."""
        names = ("refs/heads/main", "refs/heads/master", "refs/remotes/*/HEAD", "refs/remotes/*/main")
        return self._source.text("for-each-ref", "--format=%(objectname)", *names).split() or [self.tip("HEAD").commit]

    def deepen(self) -> bool:
        return False

    def url_of(self, commit: str) -> str:
        """A remote that is known to have the commit means more to others than a folder does."""
        for remote in self._source.text("remote").split():
            url = self._source.attempt("config", f"remote.{remote}.url").stdout.decode(errors="replace").strip()
            if is_git_url(url) and self._source.text("for-each-ref", "--contains", commit, f"refs/remotes/{remote}/"):
                return url
        return self._target.url

    def hint(self) -> str:
        if self._source.attempt("config", "--get-regexp", r"^remote\..*\.promisor$|partialclone").returncode:
            return ""
        return f"{self._source.path} is a partial clone, and lacks files that the merge needs. Use its remote's URL."


class _Remote:
    """A repository behind a URL. Only as much history is fetched as it takes."""

    def __init__(self, target: GitTarget, path: Path, objects: Path) -> None:
        self._target, self._depth = target, 2
        self._fetched: list[str] = []
        self.repository = scratch_repository(path, objects)

    def _fetch(self, *names: str) -> None:
        options = ("--quiet", "--no-tags", f"--depth={self._depth}", "--", self._target.url, *names)
        with step(f"Fetching {' and '.join(names)} from {redact(self._target.url)}"):
            done = self.repository.attempt(
                "-c", "fetch.fsckObjects=true", "fetch", *options, variables=fetch_settings()
            )
        if done.returncode:
            message = redact(done.stderr.decode(errors="replace").strip())
            if re.search("find remote ref|not our ref|unadvertised|not appear to be a git|refspec|fsck error", message):
                raise BadInput(f"Cannot fetch {self._target}:\n{message}\nBehind a URL, a commit needs all 40 digits.")
            raise MachineError(f"Cannot fetch {self._target}:\n{message}")

    def tip(self, name: str) -> _Tip:
        ref = re.split(r"[~^]", name)[0]
        self._fetch(ref)
        self._fetched.append(ref)
        about = (self.repository.git_dir / "FETCH_HEAD").read_text(errors="replace").split("\t")
        revision = about[0] + name.removeprefix(ref)
        while not self.repository.resolve(f"{revision}^") and self.deepen():
            pass
        if not (commit := self.repository.resolve(f"{revision}^{{commit}}")):
            raise BadInput(f"{redact(self._target.url)} has no commit {name}.")
        return _Tip(commit, name == ref and name not in ("HEAD", commit) and not about[2].startswith("tag "))

    def main_lines(self) -> list[str]:
        return [self.tip("HEAD").commit]

    def _cut_ends(self) -> set[str]:
        """The commits whose parents have not been fetched."""
        file = self.repository.git_dir / "shallow"
        return set(file.read_text().split()) if file.exists() else set()

    def deepen(self) -> bool:
        """Fetch more history. False if there is no more."""
        before = self._cut_ends()
        self._depth *= _DEEPER
        if before:
            self._fetch(*self._fetched)
        return before != self._cut_ends()

    def url_of(self, commit: str) -> str:
        return self._target.url

    def hint(self) -> str:
        return ""


class Origin:
    """The commits that a target names, readable in a scratch repository at `path` that also sees `objects`."""

    def __init__(self, target: GitTarget, path: Path, objects: Path) -> None:
        self._target = target
        self._history = (_Clone if target.url.startswith("file://") else _Remote)(target, path, objects)
        self._request = _REQUEST.search(target.ref) if ".." not in target.ref else None
        self.repository, self.hint = self._history.repository, self._history.hint
        self.warnings: list[str] = []

    def _list(self, *arguments: str) -> list[str]:
        return self.repository.text("rev-list", "--reverse", "--topo-order", *arguments, "--").split()

    def _own_commits(self, tip: str, others: list[str]) -> list[str]:
        """What `tip` has and `others` lack. That can be told only once its history has met theirs."""
        while self._list("--max-parents=0", tip, "--not", *others):
            if not self._history.deepen():
                raise BadInput(
                    f"{self._target} goes back to a commit without a parent, so its change cannot be told. If the "
                    "repository is a shallow clone, run `git fetch --unshallow` there."
                )
        return self._list(tip, "--not", *others)

    def _changes(self, tip: str, others: list[str], *, as_one: bool = False) -> list[Change]:
        commits = self._own_commits(tip, others)
        plain = self._list("--no-merges", tip, "--not", *others)
        if not plain:
            raise BadInput(f"{self._target} holds no commit. In A..B, A is the last commit that you do not want.")
        if len(commits) == 1 or (plain == commits and not as_one):
            return [Change(f"{commit}^", commit, (commit,)) for commit in commits]
        # Measured from the newest commit that it shares with the others, a merge of theirs brings in nothing.
        bases = self.repository.text("merge-base", "--all", tip, *others).split()
        if len(bases) != 1:
            raise BadInput(f"{self._target} has merges from several lines of work. Name its commits one by one.")
        if len(plain) > 1:
            why = "it is a pull request" if self._request else "it has merges"
            self.warnings.append(f"The {len(plain)} commits of {self._target} become one patch, since {why}.")
        return [Change(bases[0], tip, tuple(plain))]

    def _one_commit(self, commit: str) -> list[Change]:
        parent = self.repository.resolve(f"{commit}^")
        return self._changes(commit, [parent] if parent else [], as_one=True)

    def _before_merge(self, tip: str, lines: list[str]) -> list[str]:
        """The main line as it was before it merged `tip`; nothing if `tip` lies on that line itself."""
        later = set(self._list("--ancestry-path", *lines, "--not", tip))
        merge = next((commit for commit in self._list("--first-parent", *lines) if commit in later), None)
        before = self.repository.resolve(f"{merge}^") if merge else None
        return [before] if before and before != tip and tip not in lines else []

    def _has_other_requests(self, commits: list[str]) -> bool:
        """Merged requests end in (#NUMBER). They pass for part of this one if a clone's main branch lags behind."""
        if not self._request:
            return False
        subjects = self.repository.text("log", "--no-walk", "--format=%s", *commits, "--")
        return len(commits) > 1 and bool(set(re.findall(r"(?m)\(#(\d+)\)$", subjects)) - {self._request[1]})

    def _branch(self, tip: str) -> list[Change]:
        others = self._history.main_lines()
        if not self._own_commits(tip, others) and not (others := self._before_merge(tip, others)):
            self.warnings.append(
                f"{self._target} is part of the main branch, so only its last commit is taken. For more, name A..B."
            )
            return self._one_commit(tip)
        changes = self._changes(tip, others, as_one=bool(self._request))
        commits = [commit for change in changes for commit in change.commits]
        if len(commits) > _MOST_UNASKED or self._has_other_requests(commits):
            raise BadInput(
                f"{self._target} is {len(commits)} commits ahead of that repository's main branch, and they do not "
                "look like one piece of work. Bring that branch up to date, or name the commits that you want as A..B."
            )
        return changes

    def changes(self) -> list[Change]:
        """Oldest first. A pull request is one change, since that is how vLLM merges it."""
        first, is_range, last = self._target.ref.partition("..")
        if not is_range:
            tip = self._history.tip(first)
            return self._branch(tip.commit) if tip.is_branch else self._one_commit(tip.commit)
        if not re.match(r"\w", last):
            raise BadInput(f"{self._target.ref!r} is not a range. Write A..B, with two dots and both ends.")
        return self._changes(self._history.tip(last).commit, [self._history.tip(first).commit])

    def address(self, change: Change) -> str:
        """Where others can find the change, without any credentials."""
        url = without_password(self._history.url_of(change.tip)).partition("?")[0].replace(" ", "%20")
        if not (forge := _FORGE.fullmatch(url)):
            return f"{url}@{change.tip}"
        page = f"https://{forge[1]}/{forge[2]}"
        if self._request and forge[1] == "github.com":
            return f"{page}/pull/{self._request[1]} (at {change.tip})"
        return f"{page}/commit/{change.tip}"
