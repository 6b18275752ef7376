"""The results as Markdown: one table, then each row by peer and by case."""

import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

from fastframes._frames._core import simd_level

from . import markdown
from .results import Results, Row

TRANSITIONS = 100_000

_PACKAGES = (
    "numpy",
    "torch",
    "stable-baselines3",
    "sb3-extra-buffers",
    "cpprb",
    "tianshou",
    "torchrl",
    "gym",
    "gymnasium",
    "ale-py",
    "vizdoom",
    "ray",
    "lz4",
    "zstd",
    "zstandard",
    "blosc2",
    "opencv-python-headless",
    "dm-control",
    "mujoco",
    "crafter",
)


def setting(transitions: int) -> dict[str, str]:
    """The hardware and the versions that a run's figures depend on."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    commit = subprocess.getoutput("git describe --always --dirty").splitlines()[0]
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    return {
        "CPU": f"{models[0] if models else platform.processor()}, {os.cpu_count()} cores",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "kernels": simd_level(),
        "commit": "unknown" if " " in commit else commit,
        "fill": f"{transitions:,}",
        "Python": platform.python_version(),
    } | {name: installed[name] for name in _PACKAGES if name in installed}


def table(results: Results) -> str:
    """Rows with a target come first."""
    lines = [["Measure", "Ours", "Best peer", "Its name", "Ratio", "Target", "Result", "Notes"]]
    for measure, row in sorted(results.rows().items(), key=lambda item: not _target(item[1])):
        unit = row.spec.unit
        notes = row.notes("ours") + [f"peer: {note}" for note in row.notes(row.best or "")]
        if row.spec.never_worse:
            least, case = row.worst
            notes.append(f"at least {number(least)}x, on {case}")
        if len(row.figures) < row.spec.cases:
            notes.append(f"only {len(row.figures)} of {row.spec.cases} cases")
        fills = {results.runs[figure.run].get("fill") for figure in row.figures}
        notes += [f"run with fills of {fill}" for fill in fills - {f"{TRANSITIONS:,}", None}]
        if earlier := results.run and sum(figure.run != results.run for figure in row.figures):
            notes.append(f"{'' if earlier == len(row.figures) else 'partly '}from an earlier run")
        lines.append(
            [
                measure,
                f"{number(row.ours)} {unit}",
                f"{number(row.peers[row.best])} {unit}" if row.best else "",
                row.best or "",
                f"{number(row.ratio)}x" if row.best else "",
                _target(row),
                {True: "met", False: "**missed**", None: ""}[row.met],
                "; ".join(notes),
            ]
        )
    return markdown.table(lines, padded=True)


def document(results: Results) -> str:
    parts = [
        "# Benchmark results",
        "A ratio says how many times better fastframes is than the peer. "
        "A row of several games or scenes is their geometric mean.",
        table(results),
        "## Hardware and versions",
    ]
    for run, facts in results.runs.items():
        parts.append(f"Run of {run}: " + "; ".join(f"{k} {v}" for k, v in facts.items()) + ".")
    parts.append("## Detail")
    for measure, row in results.rows().items():
        parts += [f"### {measure} ({row.spec.unit})", _detail(row)]
    return "\n\n".join(parts) + "\n"


def _detail(row: Row) -> str:
    figures = row.figures if len(row.figures) > 1 else []
    cases = [{"ours": f.ours} | f.peers | f.asides for f in row.figures]
    means = {"ours": row.ours} | row.peers | row.asides
    first = "Mean" if figures else row.spec.case or "Value"
    lines = [["", first, "Ratio", *(figure.case for figure in figures), "Notes"]]
    for name in dict.fromkeys(name for case in cases for name in case):
        lines.append(
            [
                name,
                number(means.get(name)),
                f"{number(row.advantage(row.peers[name]))}x" if name in row.peers else "",
                *(number(case.get(name)) for case in cases[: len(figures)]),
                "; ".join(row.notes(name)),
            ]
        )
    return markdown.table(lines, padded=True)


def _target(row: Row) -> str:
    spec = row.spec
    if spec.limit is not None:
        return f"{spec.limit:,.4g} {spec.unit} or {'more' if spec.higher_is_better else 'less'}"
    if spec.within:
        return f"within {spec.within:.3g}x" + " on each" * spec.never_worse
    if spec.never_worse and spec.least != 1:
        return f"{spec.ratio:g}x, and {spec.least:g}x on each"
    if spec.never_worse:
        return f"{spec.ratio:g}x, and worse on no game"
    if spec.ratio:
        return "no worse" if spec.ratio == 1 else f"{spec.ratio:g}x"
    return ""


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
