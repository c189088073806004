"""The suite's result as text."""

from vllm_patchset.bench import report
from vllm_patchset.bench.datasets import VIDEO
from vllm_patchset.bench.intervals import CONFIDENCE
from vllm_patchset.bench.machine import facts
from vllm_patchset.bench.metrics import Metric
from vllm_patchset.bench.suite import answers
from vllm_patchset.bench.suite.results import THROUGHPUT, TTFT, Outcome, Suite, headline, metric_named
from vllm_patchset.bench.suite.stages import STAGES
from vllm_patchset.system.tables import table

_BESIDE = (TTFT, "mean TPOT", THROUGHPUT)


def _heading(result: Suite) -> str:
    lines = [f"vLLM {result.pin}, {result.model}, on {result.label}."]
    if size := result.full_size:
        kept = "vocabulary length and processor" if size.shrunk else "sizes and processor"
        lines.append(f"It has the {kept} of {size.published}, and {size.parameters:,} random parameters.")
    lines.append("; ".join(f"{name}: {value}" for name, value in facts(result.machine).items()) + ".")
    turns = f"{result.at_once} servers were up at once" if result.at_once > 1 else "One server was up at a time"
    lines.append(
        f"{turns}, for {len(result.order) // 2} rounds. With {CONFIDENCE:.0%} confidence all intervals of a table hold "
        "at once; more --rounds narrow them."
    )
    if result.small_inputs:
        lines.append("The media and the answers are cut down. These times say nothing about vLLM's own on a GPU.")
    return "\n".join(lines)


def _servers(outcome: Outcome) -> str:
    """Each server's main figures, and its stages."""
    stock, other, *_ = outcome.stages
    sides = {stock: (outcome.metrics, "stock"), other: (outcome.metrics, "patched")}
    sides |= {each.name: (each.metrics, "stock") for each in outcome.baselines}
    rows = []
    for name, (metrics, side) in sides.items():
        figures = [f"{getattr(found, side):.2f}" if (found := metric_named(metrics, one)) else "-" for one in _BESIDE]
        stages = outcome.stages[name]
        rows.append([name, *figures, *(f"{stages[stage]:.1f}" if stages else "-" for stage in STAGES)])
    return table(["server (means, in ms)", "TTFT", "TPOT", "req/s", *STAGES], rows)


def _workload(result: Suite, outcome: Outcome) -> str:
    pace = f"{outcome.clients} at a time" if outcome.clients else f"at {outcome.rate:g} per second"
    codec = f", about a video in {result.video_codec}" if outcome.dataset == VIDEO else ""
    sections = [f"{outcome.dataset}: {outcome.requests} requests{codec}, {pace}"]
    if outcome.metrics:
        sections += [report.metrics_table(outcome.metrics, result.order[1]), _servers(outcome)]
    if outcome.failures:
        sections.append(report.failed_requests(outcome.failures, outcome.compared_requests))
    return "\n\n".join(sections)


def _judged(metric: Metric | None) -> str:
    return f"{report.change(metric)}, {metric.verdict}" if metric else "-"


def _summary(result: Suite) -> str:
    rows = []
    for each in result.workloads:
        name = headline(each.dataset)
        best = next((one.metrics for one in each.baselines if one.name == each.best_stock), each.metrics)
        row = [each.dataset, name, _judged(metric_named(each.metrics, name))]
        rows.append([*row, *([each.best_stock, _judged(metric_named(best, name))] if each.baselines else ["-", "-"])])
    return table(["workload", "metric", "against stock's defaults", "the best stock", "against that"], rows)


def _answers(found: answers.Answers) -> str:
    moved = "" if found.other_picture is None else f" Another picture moves them by {found.other_picture:.3g}."
    if found.verdict == answers.DIFFERENT:
        gaps = "; ".join(f"{name}: {gap:.3g}" for name, gap in found.distances.items() if gap > found.tolerance)
        return f"Log-probabilities: DIFFERENT, by more than {found.tolerance:g} ({gaps}).{moved}"
    if not found.distances:
        return "Log-probabilities: undecided, since stock gave none."
    gap = f"at most {max(found.distances.values()):.3g} apart in {len(found.distances)} requests"
    verdict = "the same" if found.verdict == answers.SAME else "undecided, since a wrong picture might go unnoticed"
    return f"Log-probabilities: {verdict}. They are {gap}, and {found.tolerance:g} is allowed.{moved}"


def describe(result: Suite) -> str:
    sections = [_heading(result), *(_workload(result, each) for each in result.workloads)]
    if result.not_run:
        sections.append("\n".join(["Not run:", *(f"  {each}" for each in result.not_run)]))
    sections.append(_summary(result))
    if result.goals:
        sections.append(table(["goal", "verdict", ""], [(one.name, one.verdict, one.detail) for one in result.goals]))
    return "\n\n".join([*sections, _answers(result.answers)])
