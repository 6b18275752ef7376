"""Copy the figures of a full run of `make bench` into docs/benchmarks.md and the README.

    python -m benchmarks.page [RESULTS.json]

Each `<!-- name -->` ... `<!-- end -->` block of those pages is replaced.
"""

import re
import sys
from pathlib import Path

from . import markdown, plot
from .report import TRANSITIONS, number
from .results import Results, Row

_ROOT = Path(__file__).parents[1]
_TIMED = ("sample(32)", "sample(256)", "add")

# The blocks that are lists of rows, and how the names of their rows start.
_LISTS = {
    "atari": r"Atari:",
    "variants": r"Atari,|Floor",
    "other games": r"Pong, trained|RGB",
    "million": r"A million Atari",
    "scene means": r"Scenes|3D and cameras|Crafter: sample",
    "network": r"To the network|Mix:",
    "waiting": r"Waiting|Two threads|Actions alone|PyTorch beside",
    "datasets": r"Datasets(?!: disk|, warm: against (video|lossless|raw))|Converting|Subsets",
    "lerobot": r"LeRobot|Video planes",
    "recording": r"Recording|Appended files",
    "libraries": r"TorchRL|StepBuffer,|SB3|PPO",
    "stackers": r"FrameStack|Drop-in",
    "processes": r"Wire|Two actors|Remote",
    "hard": r"Noise|A million vectors|Many streams|2,048|1,024 RGB-D",
}


def _full_run(path: Path) -> Results:
    results = Results(path, "", {}, fresh=False)
    del results.runs[""]
    fills = [facts["fill"] for facts in results.runs.values()]
    if fills != [f"{TRANSITIONS:,}"]:
        sys.exit(f'{path} must hold one full run: use `make bench ARGS="--fresh"`')
    for measure, row in results.rows().items():
        if len(row.figures) < row.spec.cases:
            sys.exit(
                f"{path} has only {len(row.figures)} of the {row.spec.cases} cases of {measure}"
            )
    return results


def _table(header: str, lines: list[list]) -> str:
    cells = [[c if isinstance(c, str) else number(c) for c in line] for line in lines]
    return markdown.table([header.split(" | "), *cells])


def _amount(value: float, unit: str) -> str:
    for small, large in {"us": "ms", "ms": "s", "B": "kB", "kB": "MB", "MB": "GB"}.items():
        if unit == small and value >= 1000:
            value, unit = value / 1000, large
    return f"{number(value)}{'' if unit == 'x' else ' '}{unit.replace('us', 'µs')}"


def _list(rows: dict[str, Row], pattern: str) -> str:
    lines = []
    for measure in sorted(filter(re.compile(pattern).match, rows)):
        row = rows[measure]
        line = [measure, _amount(row.ours, row.spec.unit), "", "", ""]
        if row.best:
            line[2:] = (
                row.best,
                _amount(row.peers[row.best], row.spec.unit),
                f"{number(row.ratio)}x",
            )
        lines.append(line)
    return _table("Measure | fastframes | Compared with | Its figure | Ratio", lines)


def _by_case(row: Row) -> dict[str, Row]:
    return {figure.case: Row([figure]) for figure in row.figures}


def _atari(rows: dict[str, Row]) -> dict[str, str]:
    columns = [rows[f"Atari: {label}"] for label in ("memory", *_TIMED)]
    units = "Bytes | sample(32), µs | sample(256), µs | add, µs"
    peers = [[name, *(row.peers.get(name) for row in columns)] for name in sorted(columns[0].peers)]
    games = [_by_case(row) for row in columns]
    return {
        "peers": _table(f"Peer | {units}", peers),
        "games": _table(
            f"Game | {units}", [[g, *(row[g].ours for row in games)] for g in games[0]]
        ),
    }


def _scenes(rows: dict[str, Row]) -> dict[str, str]:
    names = "memory", "sample(256), dense peers", "sample(256), compressed peers", "add"
    memory, dense, compressed, add = (_by_case(rows[f"Scenes: {name}"]) for name in names)
    sizes, times = [], []
    for scene, size in memory.items():
        saving = f"{number(rows[f'{scene}: raw over stored'].ours)}x"
        sizes.append(
            [scene, size.ours, saving, size.best, size.peers[size.best], size.peers["SB3"]]
        )
        fastest = [min(each[scene].peers.values()) for each in (dense, compressed)]
        times.append([scene, dense[scene].ours, *fastest, add[scene].ours, add[scene].peers["SB3"]])
    forms = "float32", "float32, floor", "bytes, shift", "bytes, shift, one thread"
    floats, floor, shifted, plain = (_by_case(rows[f"To the network: {form}"]) for form in forms)
    inputs = [
        [
            *(scene, row.ours, row.peers[row.best], floor[scene].peers[floor[scene].best]),
            *(shifted[scene].ours, plain[scene].peers[plain[scene].best]),
        ]
        for scene, row in floats.items()
    ]
    return {
        "network by scene": _table(
            "Scene | float32, µs | Plain arrays | Floor | Bytes, µs | Plain arrays", inputs
        ),
        "scene sizes": _table(
            "Scene | Bytes | Raw over stored | Smallest peer | Its bytes | SB3's bytes", sizes
        ),
        "scene times": _table(
            "Scene | sample(256), µs | Fastest plain peer | Fastest compressing peer"
            " | add, µs | SB3's add",
            times,
        ),
    }


def _formats(rows: dict[str, Row]) -> str:
    disk = rows["Datasets: disk, for a step of two cameras"]
    warm = [row for measure, row in rows.items() if measure.startswith("Datasets, warm")]
    rates = {name: rate for row in warm for name, rate in row.peers.items()}
    lines = [[name, size, rates[name]] for name, size in (disk.peers | disk.asides).items()]
    ours = ["fastframes", disk.ours, warm[0].ours]
    return _table("Format | Bytes for each step on disk | Samples a second", [ours, *lines])


def _headline(results: Results) -> str:
    lines = []
    for title, scene in plot.INPUTS.items():
        for measure, unit in {"memory": "B", "sample(256)": "us", "add": "us"}.items():
            ours, peers = plot.figures(results, scene, measure)
            best = min(peers, key=peers.get)
            label = ["", f"`{measure}`"] if unit == "us" else [title, "Memory for each transition"]
            amounts = [_amount(value, unit) for value in (ours, peers["SB3"], peers[best])]
            lines.append([*label, *amounts, best])
    return _table("Input | Measure | fastframes | Stable-Baselines3 | Best peer | Its name", lines)


def _blocks(results: Results) -> dict[str, str]:
    rows, (facts,) = results.rows(), results.runs.values()
    machine = [f"{facts.pop(key)}" for key in ("CPU", "memory", "system")]
    versions = [
        f"{name} {value}" for name, value in facts.items() if name not in ("commit", "fill")
    ]
    growth = [row.ours for measure, row in rows.items() if measure.startswith("Growth")]
    return {
        **{name: _list(rows, pattern) for name, pattern in _LISTS.items()},
        **_atari(rows),
        **_scenes(rows),
        "formats": _formats(rows),
        "headline": _headline(results),
        "setting": f"- **Machine:** {', '.join(machine)}\n- **Versions:** {', '.join(versions)}",
        "growth": f"Our samplers grow by {min(growth):.2f} to {max(growth):.2f} times.",
    }


def refresh(path: Path) -> None:
    results = _full_run(path)
    blocks = _blocks(results)
    for page in (_ROOT / "README.md", _ROOT / "docs/benchmarks.md"):
        markdown.fill(page, blocks)
    plot.draw(results, _ROOT / "docs/benchmarks.png")


if __name__ == "__main__":
    refresh(Path(sys.argv[1]) if sys.argv[1:] else _ROOT / "build/bench/results.json")
