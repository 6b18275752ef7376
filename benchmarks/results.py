"""What the benchmarks measured, kept between runs so that a part can be rerun alone.

A benchmark adds a row to the table through the `add_row` fixture, which is `Results.add`:

    def test_training_speed(add_row):
        add_row("PPO on Pong", "steps/s", ours, {"SB3": theirs}, ratio=1.2, higher_is_better=True)

Its keywords are the fields of `Figure`. Every value is positive, and lower is better by default.
"""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

VERSION = 1


@dataclass
class Figure:
    """One measure on one case. The cases of a measure, such as games, share a row."""

    measure: str
    unit: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    case: str = ""
    # The target, if any: at least `ratio` times better than the best peer, at most `within` times
    # worse than it, or no worse than the absolute `limit`.
    ratio: float | None = None
    within: float | None = None
    limit: float | None = None
    never_worse: bool = False  # whether the target also wants a ratio of `least` on every case
    least: float = 1
    higher_is_better: bool = False
    cases: int = 1  # how many cases the full row has
    notes: dict[str, str] = field(default_factory=dict)  # by peer, or under "ours"
    asides: dict[str, float] = field(default_factory=dict)  # shown in the detail, never ranked
    run: str = ""


class Row:
    """The figures of one measure, as geometric means over its cases."""

    def __init__(self, figures: list[Figure]):
        self.figures = figures
        self.spec = max(figures, key=lambda figure: figure.run)
        self.ours = geometric_mean(figure.ours for figure in figures)
        self.peers = _means([figure.peers for figure in figures])
        self.asides = _means([figure.asides for figure in figures])
        pick = max if self.spec.higher_is_better else min
        self.best = pick(self.peers, key=self.peers.get, default=None)

    def advantage(self, other: float) -> float:
        """How many times better ours is than `other`."""
        return self.ours / other if self.spec.higher_is_better else other / self.ours

    @property
    def ratio(self) -> float | None:
        return None if self.best is None else self.advantage(self.peers[self.best])

    @property
    def worst(self) -> tuple[float, str]:
        """The least ratio of a case to its own best peer, and that case."""
        return min((Row([figure]).ratio, figure.case) for figure in self.figures)

    @property
    def met(self) -> bool | None:
        """None without a target, or without the peer that the target needs."""
        spec = self.spec
        if spec.limit is not None:
            return self.advantage(spec.limit) >= 1
        if self.ratio is None or not (spec.ratio or spec.within):
            return None
        if spec.never_worse and self.worst[0] < spec.least:
            return False
        return self.ratio >= (spec.ratio or 1 / spec.within)

    def notes(self, name: str) -> list[str]:
        return list(dict.fromkeys(f.notes[name] for f in self.figures if f.notes.get(name)))


class Results:
    """A JSON file of figures. A new figure replaces the one with its measure and case."""

    def __init__(self, path: Path, run: str, setting: dict[str, str], *, fresh: bool):
        self.path = path
        self.run = run
        self.added = 0
        self.runs = {run: setting}
        self._figures: dict[tuple[str, str], Figure] = {}
        stored = json.loads(path.read_text()) if path.exists() and not fresh else {}
        if stored.get("version") == VERSION:
            self.runs = stored["runs"] | self.runs
            figures = [Figure(**each) for each in stored["figures"]]
            self._figures = {(figure.measure, figure.case): figure for figure in figures}

    def add(self, measure: str, unit: str, ours: float, peers=None, **options) -> None:
        """Add a `Figure`, and save at once so that an interrupted run keeps what it has."""
        peers = {name: float(value) for name, value in (peers or {}).items()}
        figure = Figure(measure, unit, float(ours), peers, run=self.run, **options)
        for name, value in {"ours": figure.ours, **peers, **figure.asides}.items():
            if not 0 < value < math.inf:
                raise ValueError(f"{measure}: {name} is {value}, but a figure must be positive")
        self._figures[measure, figure.case] = figure
        self.added += 1
        self._save()

    def rows(self) -> dict[str, Row]:
        grouped: dict[str, list[Figure]] = {}
        for figure in self._figures.values():
            grouped.setdefault(figure.measure, []).append(figure)
        return {measure: Row(figures) for measure, figures in grouped.items()}

    def write_short(self, path: Path) -> None:
        """A line for each figure, with four digits and no defaults."""

        def short(figure: Figure) -> str:
            plain = asdict(Figure("", "", 0))
            kept = {key: value for key, value in asdict(figure).items() if value != plain[key]}
            rounded = json.loads(
                json.dumps(kept), parse_float=lambda text: float(f"{float(text):.4g}")
            )
            return json.dumps(rounded, separators=(",", ":"))

        start = json.dumps({"version": VERSION, "runs": self.runs})[:-1]
        lines = ",\n".join(map(short, self._figures.values()))
        path.write_text(f'{start}, "figures": [\n{lines}\n]}}\n')

    def _save(self) -> None:
        used = {figure.run for figure in self._figures.values()}
        self.runs = {run: setting for run, setting in self.runs.items() if run in used}
        table = [
            {"measure": measure, "unit": row.spec.unit, "ours": row.ours, "peers": row.peers}
            | {"best_peer": row.best, "ratio": row.ratio, "met": row.met}
            for measure, row in self.rows().items()
        ]
        figures = [asdict(figure) for figure in self._figures.values()]
        stored = {"version": VERSION, "runs": self.runs, "table": table, "figures": figures}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(stored, indent=1))


def _means(cases: list[dict[str, float]]) -> dict[str, float]:
    """Only of names in every case: means over different games can't be compared."""
    shared = [name for name in cases[0] if all(name in case for case in cases)]
    return {name: geometric_mean(case[name] for case in cases) for name in shared}
