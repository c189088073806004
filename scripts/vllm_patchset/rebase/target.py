"""What a series is carried to: a release on the index, or a ref of a git repository."""

import re
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.errors import BadInput, MachineError
from vllm_patchset.git import Repository, fetch_settings
from vllm_patchset.index_config import redact
from vllm_patchset.progress import step

_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")


@dataclass(frozen=True)
class GitTarget:
    url: str
    ref: str

    def __str__(self) -> str:
        return f"{redact(self.url)}@{self.ref}"

    def fetch_into(self, repository: Repository, local_ref: str) -> None:
        """One commit is enough, so the source may be shallow: a merge takes its base from the old pin."""
        with step(f"Fetching {self}"):
            options = ("--quiet", "--no-tags", "--depth=1", "--")
            done = repository.attempt("fetch", *options, self.url, self.ref, variables=fetch_settings())
        if done.returncode:
            message = redact(done.stderr.decode(errors="replace").strip())
            is_input = re.search(
                "find remote ref|not our ref|not appear to be a git repository|invalid refspec", message
            )
            raise (BadInput if is_input else MachineError)(f"Cannot fetch {self}:\n{message}")
        repository.run("update-ref", local_ref, repository.text("rev-parse", "FETCH_HEAD^{commit}"))


def _split(text: str) -> tuple[str, str]:
    """`URL@REF` or `URL#REF`. An @ before the path belongs to the user's name."""
    authority = re.match(r"\w+://[^/]*|[\w.-]+@[\w.-]+:|", text)
    start = authority.end() if authority else 0
    divider = max(text.rfind("@", start), text.rfind("#", start))
    return (text, "") if divider < 0 or Path(text).is_dir() else (text[:divider], text[divider + 1 :])


def parse_git_target(text: str, ref: str | None) -> GitTarget:
    text = text.removeprefix("git+")
    url, ref = (text, ref) if ref else _split(text)
    if not _URL.fullmatch(url) or url.startswith("-"):
        if not Path(url).is_dir():
            raise BadInput(f"{redact(text)!r} is not a version, `latest`, a git URL or a folder.")
        url = Path(url).resolve().as_uri()
    if not re.fullmatch(r"\w[^\s:*]*|", ref):
        raise BadInput(f"{ref!r} is not a branch, a tag or a commit.")
    return GitTarget(url, ref or "HEAD")
