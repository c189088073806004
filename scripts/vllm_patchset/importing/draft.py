"""The series with what has been imported so far, rewritten in the series' own form."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from vllm_patchset.checkout.export import patch_file
from vllm_patchset.checkout.history import entries
from vllm_patchset.checkout.make import as_commit
from vllm_patchset.importing.completing import completed
from vllm_patchset.importing.encoding import require_valid_lines
from vllm_patchset.importing.offer import Offer, is_excluded
from vllm_patchset.rebase.requiring import required_by
from vllm_patchset.series.folder import free_name, read_files, read_names
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.series.patchfile.reader import Patch, parse_patches
from vllm_patchset.series.replay import Replay, Step
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Changes, Tree, write_commits
from vllm_patchset.upstream.source import UPSTREAM_REF

_SERIES_REF = "refs/heads/main"


@dataclass
class Job:
    """An import's options and progress."""

    pin: str
    status: str | None = None
    folder: str | None = None
    """Where the inputs' paths start, if the person has said so."""
    exclude: list[str] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    """Those that are left."""
    inputs: dict[int, bytes] = field(default_factory=dict)
    """The files and the standard input that were read, by `Offer.argument`."""
    start: str = ""
    """The series as a commit."""
    head: str = ""
    """The same with what has been added."""
    added: dict[str, bytes] = field(default_factory=dict)
    fruitful: list[int] = field(default_factory=list)
    """The arguments that have given a patch."""
    warnings: list[str] = field(default_factory=list)
    originals: list[str] = field(default_factory=list)
    """The diffs that had to be merged, each as a commit on what it was made against."""
    used_globs: list[str] = field(default_factory=list)
    laid_out: str | None = None
    """The tree of the files as they were handed over at the first offer's conflict."""
    has_own_work: bool = False


def scratch_repository(path: Path, *objects: Path) -> Repository:
    """A bare repository that reads other repositories' `objects` folders, and never writes to them."""
    scratch = Repository.create(path, bare=True)
    (scratch.git_dir / "objects/info/alternates").write_bytes(b"".join(bytes(each) + b"\n" for each in objects))
    return scratch


class Draft:
    """git writes the diffs, so the series is kept as commits too, in a scratch `repository`."""

    def __init__(self, series: Replay, repository: Repository, job: Job) -> None:
        self.series, self.pin, self.repository, self.job = series, series.pin, repository, job
        self.stock = series.upstream.text("rev-parse", UPSTREAM_REF)
        start = write_commits(repository, _SERIES_REF, map(as_commit, series.steps), self.stock)
        if job.start not in ("", start):
            raise BadInput(
                f"{self.pin.folder} has changed since the import began. Undo that, or start again: "
                "`vllm-patchset import --abort` keeps what you have resolved."
            )
        job.start, job.head = start, job.head or start
        self.tree = Tree(repository, job.head)
        self.left_out: dict[str, str] = {}
        """The present offer's files that are not taken, each with the reason."""
        self.first_path = ""
        """Its first file, which an offer without a subject is named after."""

    def excludes(self, *paths: str | None) -> bool:
        """Whether `--exclude` leaves out the change to a file, which has two paths if it is renamed."""
        for glob in self.job.exclude:
            if path := next((path for path in paths if path and is_excluded(path, [glob])), None):
                self.job.used_globs += [glob] * (glob not in self.job.used_globs)
                self.left_out[path] = "it is excluded"
        return any(path in self.left_out for path in paths)

    def _name(self, offer: Offer) -> str:
        folder, file = self.pin.folder, Path(offer.file)
        taken = {path.name for path in folder.iterdir()}
        # A file that already lies in the folder, unlisted, may keep its name.
        if offer.file and file.resolve().parent == folder.resolve() and file.name not in read_files(folder):
            taken.discard(file.name)
        return free_name(offer.stem, taken | self.job.added.keys())

    def _with_true_requirements(self, offer: Offer, message: Message) -> Message:
        """In a series `Requires:` names a patch. Elsewhere people write it of pull requests and libraries."""
        present = {*read_names(self.pin.folder), *self.job.added}

        def checked(line: re.Match[str]) -> str:
            if not (lacking := [name for name in required_by(Message(body=line[0])) if name not in present]):
                return line[0]
            if offer.commit or not re.fullmatch(r"[\w.,\s-]*", line[1]):
                self.job.warnings.append(f"{offer.title}: its message says `{line[0]}`. See that this is so.")
                return f" {line[0]}"
            raise BadInput(
                f"{offer.title}: this patch requires {', '.join(lacking)}, which the series lacks. Import that "
                "first; or indent the line `Requires:` if it names no patch."
            )

        return replace(message, body=re.sub(r"(?m)^Requires:(.*)", checked, message.body))

    def described(self, offer: Offer) -> Patch:
        """The name and the message that the offer gets."""
        if not offer.message.subject:
            subject = f"Change {self.first_path}"
            offer = replace(offer, message=replace(offer.message, subject=subject), stem=subject.lower())
        origin, remarks, status = f"Imported from {offer.source}.", offer.remarks, self.job.status
        if not offer.commit:
            proof = "none (imported without one)"
        elif status:  # The trailer will not say where it came from, so the text does.
            proof, remarks = "none (imported without one)", origin
        else:
            proof, status = "none (a backport)", f"Backport {offer.source}"
        if self.left_out:
            listed = "".join(f"\n  {ascii(path)[1:-1]}" for path in sorted(self.left_out))
            remarks = f"{remarks}\n\nImported without its changes to:{listed}".strip("\n")
        message = completed(offer.message, remarks=remarks, reason=origin, status=status, proof=proof)
        return Patch(self.pin.folder / self._name(offer), message, ())

    def add(self, offer: Offer, changes: Changes, message: Message | None = None) -> None:
        """`message` is one that a person has written in place of the offer's."""
        job, patch = self.job, self.described(offer)
        patch = replace(patch, message=self._with_true_requirements(offer, message or patch.message))
        if (earlier := offer.message.upstream_status) and earlier != (now := patch.message.upstream_status):
            job.warnings.append(f"{patch.name}: its status was `{earlier}`, and is now `{now}`.")
        parent, job.head = (
            job.head,
            write_commits(self.repository, _SERIES_REF, [as_commit(Step(patch, changes))], job.head),
        )
        (entry,) = entries(self.repository, parent, job.head)
        job.added[patch.name] = patch_file(self.repository, entry, patch.path, self.tree, changes)
        if offer.commit:  # Only now is there a diff of it to check.
            require_valid_lines(parse_patches(job.added[patch.name], Path(patch.name))[0], self.tree, changes)
        self.tree.update(changes)
        job.fruitful.append(offer.argument)
