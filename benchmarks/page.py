"""Draw the manual's tables and its plot from `benchmarks/results.json`.

    python -m benchmarks.page [RESULTS.json]

With the results of a full run of `make bench`, it first keeps those there. Each `<!-- name -->` ...
`<!-- end -->` block of the pages is replaced, and `build/figures.md` gets every figure.
"""

import re
import sys
from pathlib import Path

from . import markdown, plot, report
from .report import TRANSITIONS, number
from .results import Results, Row

_ROOT = Path(__file__).parents[1]
KEPT = _ROOT / "benchmarks/results.json"
PAGES = _ROOT / "README.md", _ROOT / "docs/benchmarks.md"

# The blocks that are lists of rows, and how the names of their rows start.
_LISTS = {
    "atari": r"Atari: (?!add, against)",
    "scenes": r"Scenes: (memory|add|sample\(256\), (dense|compressed) peers)",
    "network": r"To the network: (float32|bytes, shift)|Mix: sample\(256",
    "datasets": r"Datasets(: disk|, warm|, cold)|Video planes",
    "recording": r"Recording: (?!memory)|Appended files: (opening|sample\(64\), cameras)",
    "libraries": r"TorchRL storage: (sample|memory, against Lazy)|StepBuffer, Crafter: (memory|16)"
    r"|SB3's|PPO|FrameStack, observations dropped",
    "processes": r"Waiting: next|Wire: packets|Two actors feed a learner: Ray|Remote",
    "hard": r"(Noise|A million vectors): (memory|sample\(256)|Many streams",
}
# A label, a row, and the one case of it that is meant, if any.
_HEADLINE = [
    ("Memory for a transition: Atari", "Atari: memory", None),
    ("The same for a simulator", "Scenes: memory", "walker"),
    ("The same for a noisy camera", "Scenes: memory", "carphone-noisy"),
    ("256 transitions as shifted floats: simulators, cameras", "To the network: float32", None),
    ("The same as stored, with no `Transform`", "Scenes: sample(256), dense peers", None),
    ("`add`: simulators, cameras", "Scenes: add", None),
    ("LeRobot's loader, CPU time for a sample", "LeRobot, 480x640: CPU time, with a worker", None),
    ("Its disk space for a step", "LeRobot, 480x640: disk for a step", None),
]
_COLUMNS = "Measure | fastframes | Best peer | Its figure | Ratio"


def read(path: Path) -> Results:
    results = Results(path, "", {}, fresh=False)
    del results.runs[""]
    settings = [
        {k: v for k, v in facts.items() if k != "commit"} for facts in results.runs.values()
    ]
    if not settings or settings[0]["fill"] != f"{TRANSITIONS:,}" or settings[1:] != settings[:-1]:
        sys.exit(f'{path} must hold a full run on one machine: use `make bench ARGS="--fresh"`')
    for measure, row in results.rows().items():
        if len(row.figures) < row.spec.cases:
            sys.exit(f"{path} has {len(row.figures)} of the {row.spec.cases} cases of {measure}")
    return results


def _table(header: str, lines: list[list]) -> str:
    cells = [[c if isinstance(c, str) else number(c) for c in line] for line in lines]
    return markdown.table([header.split(" | "), *cells])


def _amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    for small, large in {"us": "ms", "ms": "s", "B": "kB", "kB": "MB", "MB": "GB"}.items():
        if unit == small and value >= 1000:
            value, unit = value / 1000, large
    return f"{number(value)} {unit.replace('us', 'µs')}"


def _line(label: str, row: Row) -> list[str]:
    ours, theirs = (_amount(value, row.spec.unit) for value in (row.ours, row.peers[row.best]))
    return [label, ours, row.best, theirs, f"{number(row.ratio)}x"]


def _by_case(row: Row) -> dict[str, Row]:
    return {figure.case: Row([figure]) for figure in row.figures}


def _by_scene(rows: dict[str, Row]) -> str:
    memory, floats = _by_case(rows["Scenes: memory"]), _by_case(rows["To the network: float32"])
    lines = [
        [scene, size.ours, size.ratio, floats[scene].ours, floats[scene].ratio]
        for scene, size in memory.items()
    ]
    return _table("Scene | Bytes | Ratio | Floats, µs | Ratio", lines)


def _lerobot(rows: dict[str, Row]) -> str:
    peers = "LeRobot", "LeRobot on Lance"
    lines = [
        [
            measure.removeprefix("LeRobot, "),
            *(_amount(value, row.spec.unit) for value in (row.ours, *map(row.peers.get, peers))),
        ]
        for measure, row in rows.items()
        if measure.startswith("LeRobot") and not measure.endswith("against its own")
    ]
    return _table(" | ".join(["Measure", "fastframes", *peers]), lines)


def blocks(results: Results) -> dict[str, str]:
    rows, facts = results.rows(), next(iter(results.runs.values()))
    lists = {
        name: [_line(each, rows[each]) for each in sorted(filter(re.compile(pattern).match, rows))]
        for name, pattern in _LISTS.items()
    }
    lists["headline"] = [
        _line(label, _by_case(rows[measure])[case] if case else rows[measure])
        for label, measure, case in _HEADLINE
    ]
    machine = ", ".join(facts[key] for key in ("CPU", "memory", "system"))
    return {name: _table(_COLUMNS, lines) for name, lines in lists.items()} | {
        "by scene": _by_scene(rows),
        "lerobot": _lerobot(rows),
        "setting": f"Machine: {machine}, Python {facts['Python']}, `{facts['kernels']}` kernels.",
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        read(Path(sys.argv[1])).write_short(KEPT)
    kept = read(KEPT)
    for page in PAGES:
        markdown.fill(page, blocks(kept))
    plot.draw(kept, _ROOT / "docs/benchmarks.png")
    (_ROOT / "build").mkdir(exist_ok=True)
    (_ROOT / "build/figures.md").write_text(report.document(kept), "utf-8")
