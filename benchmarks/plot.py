"""Memory against speed on the ten games."""

from pathlib import Path

from matplotlib import ticker
from matplotlib.figure import Figure

from .results import Results

_MEMORY = "Atari: memory"
_PANELS = {"sample(32)": 32, "sample(256)": 256, "add": 1}  # transitions in one call
_MARKERS = "osD^v<>PX"


def draw(results: Results, path: Path) -> bool:
    """Write the plot, if the results have its rows."""
    rows = results.rows()
    panels = {label: rows[name] for label in _PANELS if (name := f"Atari: {label}") in rows}
    if _MEMORY not in rows or not panels:
        return False
    memory = rows[_MEMORY]
    figure = Figure(figsize=(max(10, 4.2 * len(panels)), 5.2), layout="constrained")
    for axes, (label, row) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        per_second = _PANELS[label] * 1e6
        axes.plot(memory.ours, per_second / row.ours, "k*", markersize=17, label="fastframes")
        for i, (name, size) in enumerate(memory.peers.items()):
            if name in row.peers:
                speed = per_second / row.peers[name]
                axes.plot(size, speed, f"C{i}{_MARKERS[i]}", markersize=9, label=name, alpha=0.85)
        axes.set(xscale="log", yscale="log", title=label, xlabel="resident bytes per transition")
        axes.margins(0.1)
        axes.grid(which="both", alpha=0.2)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_formatter(ticker.NullFormatter())
    figure.axes[0].set_ylabel("transitions per second, one thread")
    cases = [each.case for each in memory.figures]
    games = f"geometric mean of {len(cases)} games" if len(cases) > 1 else cases[0]
    figure.suptitle(f"Atari replay, {games}: up and to the left is better")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)
    return True
