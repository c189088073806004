"""What `test` and `release` found: the summary for people, and the same for scripts."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from vllm_patchset.checks.stages import Report
from vllm_patchset.checks.sync_report import sync_scope, sync_table
from vllm_patchset.system.tables import table

_LONGEST_LIST = 40


def _why_not(report: Report, stage: str) -> str | None:
    """None if the stage ran."""
    results = {
        "loading": report.loading,
        "syncs": report.measurements,
        "model_tests": report.models if report.engine.runs else None,
        "proofs": report.models,
        "upstream_tests": report.upstream,
        "reach": report.reach,
    }
    if results[stage] is not None:
        return None
    if stage in ("syncs", "model_tests") and not report.engine.runs:
        return f"no engine ran, since {report.engine.reason}"
    if not report.selection.is_whole:
        return "no scenario reaches the patch" if stage == "syncs" and report.selection.patch else "not selected"
    return "the source has no tests/"


def _some(lines: Iterable[str], most: int = _LONGEST_LIST) -> list[str]:
    every = list(lines)
    return every if len(every) <= most else [*every[:most], f"and {len(every) - most} more"]


def _patches(report: Report) -> list[str]:
    rows = [(patch.name, patch.subject, patch.message.upstream_status or "-") for patch in report.patches]
    return table(("name", "subject", "upstream status"), rows).split("\n") if rows else ["none"]


def _loading(report: Report) -> list[str]:
    if (found := report.loading) is None:
        return []
    first = f"{found.imported} changed modules and importers load, and use no name that is missing"
    return [first, *_some((f"{name} does not import on this machine" for name in found.not_importable), 5)]


def _syncs(report: Report) -> list[str]:
    if report.measurements is None:
        return []
    others = len(report.measurements.scenarios) - report.budgeted
    parts = [f"{report.budgeted} scenarios within budget"] if report.budgeted or not others else []
    if others:
        parts.append(f"{others} scenarios without a budget make no sync that stock does not")
    if report.lacking:
        parts.append(f"budgets.toml does not hold a build without {', '.join(_some(report.lacking, 3))}")
    if left_out := report.measurements.left_out:
        parts.append(f"the pin leaves out {len(left_out)}: {', '.join(_some(left_out, 3))}")
    return parts


def _model_tests(report: Report) -> list[str]:
    if (models := report.models) is None:
        return []
    return [f"{models.passed} passed", *(f"those that need {name} did not run" for name in models.need_patch)]


def _proofs(report: Report) -> list[str]:
    if (models := report.models) is None:
        return []
    return [
        f"{len(models.proven)} fail on stock and pass patched",
        *(f"{name} has no proof" for name in models.unproven),
        *(f"{name}: stock passes its proof with this torch" for name in models.undecided),
        *(f"{name}: its proof needs an engine, and did not run" for name in models.need_engine),
    ]


def _upstream_tests(report: Report) -> list[str]:
    if (found := report.upstream) is None:
        return []
    if not (found.files or found.left_out or found.passed):
        return ["none uses the changed modules or their importers"]
    lines = [f"{found.passed} pass on stock and patched, in {len(found.files)} files"]
    if found.skipped or found.failed_on_stock:
        lines.append(f"{found.skipped} skip themselves here; {found.failed_on_stock} do not pass offline on stock")
    if found.left_out:
        lines.append(f"the time bound left out {len(found.left_out)} further files; the nearest:")
        lines += [f"  {name}" for name in found.left_out[:3]]
    lines += _some((f"{name} was cut short on stock" for name in found.cut_short), 5)
    lines += _some((f"{test} is unsteady, and was not counted" for test in found.unsteady), 5)
    lines += _some((f"{test} is added by the series, and cannot run here" for test in found.added_failing), 5)
    lines += _some((f"{test} ran out of time on stock, and was not counted" for test in found.timed_out), 5)
    return lines + _some((f"{test} is removed by the series" for test in found.removed), 5)


def _reach(report: Report) -> list[str]:
    if (found := report.reach) is None:
        return []
    explained = len(found.unreached) - len(found.unexplained)
    return [
        f"{found.functions} changed functions; {len(found.unexplained)} branches and classes never ran"
        + (f", besides {explained} with a reason in reach.toml" if explained else ""),
        *_some(f"{each.file}:{each.line} in {each.function}: {each.what}" for each in found.unexplained),
        *_some(dict.fromkeys(f'a reason for {each.function} takes code = "{each.code}"' for each in found.unexplained)),
        *_some((f"{path} is not Python, and no check follows it" for path in found.other_files), 5),
    ]


def summary(report: Report, untested: Sequence[object] = ()) -> str:
    stages = {
        ("loading", "it loads"): _loading(report),
        ("syncs", "sync budgets"): _syncs(report),
        ("model_tests", "model tests"): _model_tests(report),
        ("proofs", "proofs"): _proofs(report),
        ("upstream_tests", "upstream tests"): _upstream_tests(report),
        ("reach", "reach"): _reach(report),
    }
    rows = {
        title: [f"not run: {why}"] if (why := _why_not(report, key)) else lines
        for (key, title), lines in stages.items()
    }
    if report.examined:
        rows["other families"] = [f"{name} takes each kind of request, with no new sync" for name in report.examined]
    if report.selection.is_whole:
        unrun = (f"{line.file}:{line.number}: {line.text}" for line in report.unrun)
        rows["added lines"] = [f"{len(report.unrun)} that no test runs", *_some(unrun)]
        rows["patches"] = _patches(report)
        verdict = "passed" if report.engine.runs else "passed the checks that need no engine"
    else:
        verdict = "passed the selected checks, which are not enough for a release"
    lines = [f"vllm {report.version} {verdict}:"]
    lines += [
        f"  {'' if number else title:16}{line}" for title, texts in rows.items() for number, line in enumerate(texts)
    ]
    lines += [f"Built, and untested, as it cannot run on this processor: {wheel}" for wheel in untested]
    if not report.engine.runs:
        lines.append("No engine ran: no model has answered with this wheel, and no sync was counted.")
    if (measurements := report.measurements) is None:
        return "\n".join(lines)
    if measurements.device == "cuda":
        lines.append("The scenarios' counts and answers are from the GPU; proofs and upstream's tests are simulated.")
    if not report.is_pins_torch:
        lines.append(f"torch {measurements.torch} is not the pin's, so this run changes no budget and no proof.")
    return "\n\n".join(["\n".join(lines), sync_scope(measurements), sync_table(measurements)])


def as_json(report: Report) -> dict[str, Any]:
    stages = ("loading", "syncs", "model_tests", "proofs", "upstream_tests", "reach")
    reasons, loading = {stage: _why_not(report, stage) for stage in stages}, report.loading
    return {
        "patches": [
            {"name": patch.name, "subject": patch.subject, "status": patch.message.upstream_status}
            for patch in report.patches
        ],
        "checks": {
            "engine": {"ran": report.engine.runs, "reason": report.engine.reason},
            **{stage: {"ran": why is None, "reason": why} for stage, why in reasons.items()},
        },
        "loading": loading and {"imported": loading.imported, "not_importable": loading.not_importable},
        "model_tests": report.models and asdict(report.models),
        "upstream_tests": report.upstream and asdict(report.upstream),
        "reach": report.reach and asdict(report.reach),
        "unrun_lines": list(map(asdict, report.unrun)),
        "syncs": report.measurements and report.measurements.as_json(),
    }
