"""A census as text for the terminal, and as the tables of docs/census.md."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from modelcheck.wire.messages import CensusRow
from vllm_patchset.checks.sync_report import sync_scope
from vllm_patchset.runner.family_rows import BothBuilds, counts, examined, failures
from vllm_patchset.surveys.examination_report import finding_lines
from vllm_patchset.system.tables import table

_HEADER = ("family", "architecture", "request", "stock", "patched")


def _syncs(row: CensusRow | None, kinds: Iterable[str]) -> str:
    found = row.examined.measured.counts if row and row.examined else {}
    return " / ".join(str(found[kind].syncs) if kind in found else "fails" for kind in kinds)


def family_rows(census: BothBuilds) -> list[tuple[str, ...]]:
    """One for each modality of each family that ran."""
    rows: list[tuple[str, ...]] = []
    for family, found in examined(census.stock).items():
        stock, by_modality = census.stock[family], defaultdict[str, list[str]](list)
        for kind in (*found.measured.counts, *found.measured.failures):
            by_modality[kind[2:].removesuffix("s") if kind[0].isdigit() else kind].append(kind)
        for modality, kinds in by_modality.items() if found.measured.counts else ():
            numbers = " / ".join(kind[0] for kind in sorted(kinds) if kind != modality)
            both = (_syncs(row, sorted(kinds)) for row in (stock, census.patched.get(family)))
            rows.append((family, stock.architecture, f"{modality} {numbers}".strip(), *both))
    return rows


def _headline(census: BothBuilds) -> str:
    ran = {row.architecture for family, row in census.stock.items() if counts({family: row})}
    others = {row.architecture for row in census.stock.values()} - ran
    about = census.measurements
    where = f"vLLM {census.pin} ({about.device}, torch {about.torch})"
    return f"Of {len(ran | others)} architectures in {where}, {len(ran)} ran."


def _not_run(census: BothBuilds) -> dict[str, str]:
    """Each cause, with all that it stopped."""
    by_cause = defaultdict[str, list[str]](list)
    for name, cause in failures(census.stock).items():
        by_cause[cause].append(name)
    return {cause: ", ".join(names) for cause, names in by_cause.items()}


def _stand_ins(census: BothBuilds) -> list[str]:
    by_stand_in = defaultdict[str, list[str]](list)
    for family, stand_ins in census.own_stand_ins.items():
        for each in stand_ins:
            by_stand_in[each].append(family)
    return [f"{each}: {', '.join(families)}" for each, families in by_stand_in.items()]


def agreement(census: BothBuilds) -> dict[str, list[str]]:
    """The places on stock vLLM where upstream's excuses and the count agree, and where they do not."""
    excused, outside = Counter[str](), set[str]()
    for found in examined(census.stock).values():
        for excuse in found.excuses:
            excused[f"{excuse.file}:{excuse.line}"] += excuse.syncs
        outside |= {f"{each.file}:{each.line}" for each in found.findings if each.excused is False}
    return {
        "excuses that ran with a counted sync": sorted(place for place in excused if excused[place]),
        "excuses that ran without one": sorted(place for place in excused if not excused[place]),
        "lines that block outside any excuse": sorted(outside),
    }


def census_text(census: BothBuilds) -> str:
    sections = [
        "\n".join([f"Where {family} blocks on {build} vLLM:", *finding_lines(found.findings)])
        for build, rows in (("stock", census.stock), ("patched", census.patched))
        for family, found in examined(rows).items()
        if found.findings
    ]
    lists = {
        "These did not run on stock vLLM, and have no count:": [
            f"{names}\n      {cause}" for cause, names in _not_run(census).items()
        ],
        "Stood in for in some families:": _stand_ins(census),
        "Against upstream's excuses:": [f"{len(places)} {what}" for what, places in agreement(census).items()],
    }
    sections += ["\n  ".join([title, *lines]) for title, lines in lists.items() if lines]
    last = f"{_headline(census)}\n{table(_HEADER, family_rows(census))}"
    return "\n\n".join([*sections, sync_scope(census.measurements), last])


def markdown_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([markdown_row(header), "|" + "---|" * len(header), *map(markdown_row, rows)])


def blocks(row: Sequence[str]) -> bool:
    """Whether a row of `family_rows` has a sync or a failure, on either build."""
    return any(count != "0" for cell in row[-2:] for count in cell.split(" / "))


def census_markdown(census: BothBuilds) -> str:
    rows = family_rows(census)
    with_syncs = {row[0] for row in rows if blocks(row)}
    places = (
        (what, str(len(found)), ", ".join(f"`{place.rpartition('/')[2]}`" for place in found))
        for what, found in agreement(census).items()
    )
    sections = (
        _headline(census),
        markdown_table(_HEADER, filter(blocks, rows)),
        "No other request blocks on either build. The families without any sync are: "
        + f"{', '.join(dict.fromkeys(row[0] for row in rows if row[0] not in with_syncs))}.",
        "### Stand-ins in some families",
        "\n".join(f"- {line}." for line in _stand_ins(census)),
        "### Upstream's excuses",
        markdown_table(("on stock", "number", "where"), places),
        "### What did not run on stock",
        f"{', '.join(sorted(failures(census.stock), key=str.lower))}.",
    )
    return "\n\n".join(sections) + "\n"
