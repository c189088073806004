"""`bench serve`'s result as a picture."""

import io

from matplotlib.figure import Figure

from vllm_patchset.bench.intervals import CONFIDENCE, SAME
from vllm_patchset.bench.serve import Serving

_COLOURS = {"better": "#0072b2", "worse": "#d55e00", SAME: "#777777"}
_WIDEST = 100


def plot(result: Serving) -> bytes:
    """A PNG with each metric's change and its interval."""
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes, metrics = figure.subplots(), result.metrics
    changes = [[100 * (ratio - 1) for ratio in (each.ratio.low, each.ratio.value, each.ratio.high)] for each in metrics]
    for row, (metric, (low, value, high)) in enumerate(zip(metrics, changes, strict=True)):
        axes.plot([low, high], [row, row], color=_COLOURS[metric.verdict], linewidth=2)
        axes.plot([value], [row], "o", color=_COLOURS[metric.verdict])
    reach = 1.1 * max(1, *(max(abs(value), min(max(-low, high), _WIDEST)) for low, value, high in changes))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlim=(-reach, reach), ylim=(len(metrics) - 0.5, -0.5))
    axes.set_yticks(range(len(metrics)), [each.name for each in metrics])
    axes.secondary_yaxis("right").set_yticks(range(len(metrics)), [each.verdict for each in metrics])
    axes.set_xlabel(f"{result.order[1]} against stock, in percent, with {CONFIDENCE:.0%} intervals")
    load = f"{result.compared_requests} {result.dataset} requests on {result.label}"
    axes.set_title(f"vLLM {result.pin}, {result.model[-60:]}\n{load}", fontsize=10, parse_math=False)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=120)
    return stream.getvalue()
