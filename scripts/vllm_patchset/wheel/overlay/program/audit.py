"""Is the installed vLLM the official wheel, file for file, or at least another build of its source?"""

from __future__ import annotations

import re
from pathlib import Path

from .payload import Payload
from .site import Files, Refused, listed, version_of
from .stamps import VERSION_FILE, version_in

_IMPORTABLE = (".py", ".pyc", ".so")
_FETCHED = ("vllm/third_party/", "vllm/vllm_flash_attn/")
"""Where vLLM's build puts other projects' Python. It takes other revisions of them for other devices, or none."""


def _is_of_release(version: str, release: str) -> bool:
    """On a release's own commit, with untracked changes, setuptools-scm gives the next version and `.dev0`."""
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), release)
    return version.partition("+")[0] == release or version.startswith(f"{following}.dev0+g")


def _differences(files: Files, records: str, payload: Payload) -> tuple[list[str], list[str]]:
    """What is missing or changed, and apart from that, what another build of the release has made otherwise."""
    recorded, problems, rebuilt = files.recorded(records), [], []
    for official, expected in sorted(payload.official.digests.items()):
        name = official.replace(payload.official.dist_info, records, 1)
        if (found := files.digest(name)) == expected:
            continue
        if name == VERSION_FILE:
            stamp = files.read(name)
            may_differ = stamp is not None and version_in(stamp.data) is not None
        elif name.startswith(f"{records}/"):
            may_differ = found is not None or name != f"{records}/METADATA"
        else:
            may_differ = name in payload.built and name not in payload.dropped
        is_stamp = name == VERSION_FILE or name.startswith(f"{records}/")
        if may_differ and (recorded.get(name) == found or (is_stamp and found and recorded.get(name) == "")):
            rebuilt.append(name)
        else:
            problems.append(f"{'changed' if found else 'missing'}  {name}")
    return problems, rebuilt


def _strangers(files: Files, records: str, payload: Payload) -> tuple[list[str], list[str], list[str]]:
    """The files that the wheel lacks: those that rule out a change, another build's, and data like tuned settings."""
    recorded, problems, rebuilt, data = files.recorded(records), [], [], []
    written = {*payload.added, *payload.dropped}
    folders = {parent.as_posix() for name in written for parent in Path(name).parents}
    for name in files.below("vllm"):
        if name in payload.official.digests or "__pycache__" in name.split("/"):
            continue
        if name in written or name in folders or any(parent.as_posix() in written for parent in Path(name).parents):
            problems.append(f"added    {name}")
        elif not name.endswith(_IMPORTABLE):
            data.append(name)
        elif (name.endswith(".so") or name.startswith(_FETCHED)) and recorded.get(name) == files.digest(name):
            rebuilt.append(name)
        else:
            problems.append(f"added    {name}")
    return problems, rebuilt, data


def _advice(records: str, payload: Payload, problems: list[str], rebuilt: list[str]) -> str:
    processor = ""
    if f"{records}/WHEEL" in rebuilt or f"changed  {records}/WHEEL" in problems:
        processor = " For the official wheel of another processor there is `vllm-patchset overlay --platform CPU`."
    if not problems:
        return (
            f"This is another build of the same source, as in vLLM's images. --other-binaries allows that.{processor}"
        )
    if any(problem.split(maxsplit=1)[1] in payload.built & payload.dropped for problem in problems):
        return "The series changes a file that vLLM's build fetches, and that is not the official wheel's here."
    return f"Install vLLM again, and put changes of your own into the series.{processor}"


def _notes(rebuilt: list[str], data: list[str], files: Files, records: str) -> list[str]:
    def about(name: str) -> str:
        if not files.has(name):
            return f"{name} is not in this build."
        if name.endswith(".so"):
            return f"{name} was compiled separately, and is not the file that was tested."
        return f"{name} comes from another build, and is not the file that was tested."

    others = sorted((name for name in rebuilt if not name.startswith(records)), key=lambda name: ".so" not in name)
    return [
        *listed([f"{name} is not from the wheel, and is left as it is." for name in data]),
        *listed(list(map(about, others))),
    ]


def audit(files: Files, records: str, payload: Payload, *, other_binaries: bool) -> list[str]:
    """Refuse anything but the official files, beside the folder `records`. Returns notes on what may differ."""
    official, version = payload.official, version_of(records)
    holds = f"{files.site} holds vllm {version}, and this overlay is for {official.wheel}."
    if version != official.version and not _is_of_release(version, official.version.partition("+")[0]):
        raise Refused(f"{holds} Install that one first.")
    problems, rebuilt = _differences(files, records, payload)
    added, also_rebuilt, data = _strangers(files, records, payload)
    problems, rebuilt = problems + added, rebuilt + also_rebuilt
    if problems or ((rebuilt or version != official.version) and not other_binaries):
        lines = listed(problems + [f"rebuilt  {name}" for name in rebuilt if not other_binaries])
        heading = f"The vLLM in {files.site} is not {official.wheel}:" if version == official.version else holds
        raise Refused("\n  ".join([heading, *lines]) + f"\n{_advice(records, payload, problems, rebuilt)}")
    return _notes(rebuilt, data, files, records)


def audit_patched_wheel(files: Files, payload: Payload) -> None:
    """For the wheel of this very version. Its records may word the patches' subjects otherwise."""
    wanted = {name: digest for name, digest in payload.patched.digests.items() if name.startswith("vllm/")}
    problems = [f"changed  {name}" for name, digest in sorted(wanted.items()) if files.digest(name) != digest]
    strangers = (name for name in files.below("vllm") if name not in wanted and "__pycache__" not in name.split("/"))
    problems += [f"added    {name}" for name in strangers if name.endswith(_IMPORTABLE)]
    if problems:
        heading = f"The vLLM in {files.site} is not {payload.wheel}:"
        raise Refused("\n  ".join([heading, *listed(problems)]) + "\nInstall vLLM again.")
