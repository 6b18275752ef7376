"""Learning curves as a figure, with a panel for each environment and metric."""

import io
import textwrap
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fastframes.harness._config.values import unknown
from fastframes.harness._plotting.curves import Curve, Run, across_seeds, experiments, grouped

_BANDS = {"std": "mean ± standard deviation", "range": "mean and range"}
_DASHES = ("-", "--", ":", "-.")


def draw(runs: Sequence[Run], metrics: Sequence[str], x: str, spread: str, smooth: int) -> Figure:
    known = dict.fromkeys(name for run in runs for row in run.history for name in row)
    for metric in metrics:
        if metric not in known:
            if metric == "return_mean":
                raise ValueError("no episode has ended in these runs: train for longer")
            raise ValueError(f"{unknown('metric', metric, known)} (see progress.csv's columns)")
    envs = grouped(runs, lambda run: run.env)
    panels = [(env, metric) for env in envs for metric in metrics]
    columns = len(metrics) if len(metrics) > 1 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    styles: dict[str, int] = {}  # An experiment keeps its colour from panel to panel.
    banded = False
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(1 + 5 * columns, 0.5 + 3.5 * rows), layout="constrained")
        for index, (env, metric) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, index + 1, title=env, xlabel=x, ylabel=metric)
            for label, seeds in experiments(envs[env]).items():
                if curves := [curve for run in seeds if (curve := run.curve(x, metric, smooth))]:
                    _draw_seeds(axes, curves, label, styles.setdefault(label, len(styles)), spread)
                    banded |= len(curves) > 1
            _finish(axes)
        if banded:
            note = f"Bands: {_BANDS[spread]} across seeds. Thin lines: single seeds."
            figure.supxlabel(note, fontsize="small", color="0.4")
    return figure


def _draw_seeds(axes: Axes, curves: Sequence[Curve], label: str, style: int, spread: str) -> None:
    colour, dashes = f"C{style % 10}", _DASHES[style // 10 % len(_DASHES)]
    xs, ys = curves[0]
    if len(curves) > 1:
        for curve in curves:
            axes.plot(*curve, color=colour, linewidth=0.6, alpha=0.45)
        xs, ys, low, high = across_seeds(curves, spread)
        axes.fill_between(xs, low, high, color=colour, alpha=0.2, linewidth=0)
        label += f" ({len(curves)} seeds)"
    marker = "o" if len(xs) == 1 else ""
    axes.plot(xs, ys, color=colour, linestyle=dashes, marker=marker, label=textwrap.fill(label, 60))


def _finish(axes: Axes) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small")


def encode(figure: Figure, extension: str) -> bytes:
    encoded = io.BytesIO()
    figure.savefig(encoded, format=extension, dpi=150)
    return encoded.getvalue()
