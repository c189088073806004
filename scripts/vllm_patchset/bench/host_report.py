"""`bench host`'s result as text."""

import statistics

from modelcheck.wire.messages import HOST_STAGES
from vllm_patchset.bench.host import Case, Host
from vllm_patchset.bench.intervals import CONFIDENCE
from vllm_patchset.system.tables import table


def _ms(*seconds: float | None) -> str:
    return " / ".join("-" if each is None else f"{1000 * each:.{1 if each < 0.1 else 0}f}" for each in seconds)


def _megabytes(*sizes: int | None) -> str:
    return " / ".join("-" if size is None else f"{size / 1e6:.1f}" for size in sizes)


def _times(case: Case) -> list[str]:
    seconds = _ms(case.stock.seconds, case.patched.seconds, case.floor.seconds if case.floor else None)
    return [str(case.speedup), case.verdict, seconds, str(case.floor.ratio) if case.floor else "-"]


def _across_models(name: str, cases: list[Case]) -> list[str]:
    ranked = sorted(cases, key=lambda case: case.speedup.value)
    median = statistics.median(case.speedup.value for case in cases)
    ends = (f"{case.speedup.value:.2f} {case.model}" for case in (ranked[0], ranked[-1]))
    return [name, str(len(cases)), f"{median:.2f}", *ends, str(sum(case.verdict == "slower" for case in cases))]


def _rust(case: Case) -> list[str]:
    return [_ms(case.rust.seconds), str(case.rust.ratio)] if case.rust else ["-", "-"]


def _stages(case: Case) -> list[str]:
    return [_ms(case.stock.stages[stage], case.patched.stages[stage]) for stage in HOST_STAGES]


def _sizes(case: Case) -> list[str]:
    stock, patched = case.stock, case.patched
    if stock.upload_seconds is None or patched.upload_seconds is None:
        upload = _megabytes(stock.pageable_bytes, patched.pageable_bytes)
    else:
        upload = _ms(stock.upload_seconds, patched.upload_seconds)
    sent = _megabytes(stock.bytes_sent, patched.bytes_sent, case.pixel_bytes or None)
    return [
        sent,
        _megabytes(stock.peak_bytes, patched.peak_bytes, case.floor.peak_bytes if case.floor else None),
        upload,
    ]


def describe(result: Host) -> str:
    sections = [
        f"vLLM {result.pin}, torch {result.torch}. CPU time on one core of {result.hardware}, from encoded media to "
        f"the upload.\nCells are stock / {result.against} / floor. The floor decodes, resizes and makes one copy.\n"
        f"Ratios are medians of {result.rounds} interleaved rounds, with {CONFIDENCE:.0%} intervals."
    ]
    upload = f"ms until on the GPU ({result.gpu})" if result.gpu else "MB not pinned"
    tables = {
        ("times as fast", "verdict", "ms", "over the floor"): _times,
        tuple(f"{stage} ms" for stage in HOST_STAGES): _stages,
        ("MB sent", "peak MB", upload): _sizes,
        ("Rust front end ms", f"{result.against} over it"): _rust,
    }
    for model, dtype in dict.fromkeys((case.model, case.dtype) for case in result.cases):
        cases = [case for case in result.cases if case.model == model]
        parts = (
            table(("input", *header), ([each.input, *cells(each)] for each in cases))
            for header, cells in tables.items()
            if cells is not _rust or any(each.rust for each in cases)
        )
        sections.append(f"{model}, {dtype}\n" + "\n\n".join(parts))
    if len({case.model for case in result.cases}) > 1:
        names = dict.fromkeys(case.input for case in result.cases)
        rows = (_across_models(name, [case for case in result.cases if case.input == name]) for name in names)
        sections.append("All models\n" + table(("input", "models", "median", "least", "most", "slower"), rows))
    if result.not_run:
        sections.append("\n".join(["Not run:", *(f"  {line}" for line in result.not_run)]))
    return "\n\n".join(sections)
