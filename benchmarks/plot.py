"""Memory against speed for Atari, a simulator and a video."""

from pathlib import Path

from matplotlib import ticker
from matplotlib.figure import Figure

from .results import Results

# Each title, with the scene that stands for it. Atari is the mean of the ten games.
INPUTS = {
    "Atari: ten games, 4x84x84": None,
    "A simulator: dm_control's walker, 9x84x84": "walker",
    "A video: 144x176x3": "carphone",
}
# Each family of peers has a colour and a marker. Its members differ only in their settings.
_FAMILIES = {
    "SB3": "o",
    "cpprb": "s",
    "TorchRL": "D",
    "Tianshou": "^",
    "sb3-extra-buffers": "v",
    "PNG": "P",
    "zstd-3": "X",
    "Blosc2": "h",
}


def figures(results: Results, scene: str | None, measure: str) -> tuple[float, dict[str, float]]:
    """Our figure and each peer's for "memory", "sample(256)" or "add", or else a KeyError."""
    rows = results.rows()
    if scene is None:
        return rows[f"Atari: {measure}"].ours, rows[f"Atari: {measure}"].peers
    parts = [", dense peers", ", compressed peers"] if "sample" in measure else [""]
    found = [{f.case: f for f in rows[f"Scenes: {measure}{p}"].figures}[scene] for p in parts]
    return found[0].ours, {name: value for each in found for name, value in each.peers.items()}


def draw(results: Results, path: Path) -> bool:
    """Write the plot, if the results have the rows of any of its panels."""
    panels = {}
    for title, scene in INPUTS.items():
        try:
            panels[title] = [figures(results, scene, each) for each in ("memory", "sample(256)")]
        except KeyError:
            continue
    if not panels:
        return False
    figure = Figure(figsize=(11.5, 3.9), layout="constrained")
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    legend = {}
    for axes, (title, ((size, sizes), (time, times))) in zip(grid, panels.items(), strict=True):
        (legend["fastframes"],) = axes.plot(size / 1e3, 256e3 / time, "k*", markersize=19)
        for name in (name for name in sizes if name in times):
            family = name.split()[0]
            style = (
                f"C{list(_FAMILIES).index(family)}{_FAMILIES[family]}"
                if family in _FAMILIES
                else "C9d"
            )
            point = sizes[name] / 1e3, 256e3 / times[name]
            (legend[family],) = axes.plot(*point, style, markersize=8, alpha=0.85)
        axes.set(xscale="log", title=title, xlabel="Resident kB per transition (less is better)")
        axes.margins(0.1)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3) if size < 1e3 else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    grid[0].set_ylabel("Thousands sampled per second")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=9, frameon=False)
    figure.savefig(path, dpi=110)
    return True
