import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastframes._cli import main
from fastframes.harness._plotting.charts import draw, encode
from fastframes.harness._plotting.curves import find_runs

from ..toys import Cue, small


def write_run(name, points, agent="ppo", env="Env-v0", **options):
    folder = Path("runs", name)
    folder.mkdir(parents=True)
    metadata = {"agent": agent, "env_name": env, "options": {"preset": "discrete", **options}}
    (folder / "metadata.json").write_text(json.dumps(metadata))
    lines = [f"{index},{x},{y}\n" for index, (x, y) in enumerate(points.items(), 1)]
    (folder / "progress.csv").write_text("".join(["iterations,steps,return_mean\n", *lines]))


def panels(*paths, spread="std", smooth=1):
    runs = find_runs(map(Path, paths or ["runs"]))
    return draw(runs, ["return_mean"], "steps", spread, smooth).axes


def curves(axes):
    lines, labels = axes.get_legend_handles_labels()
    return {label: line.get_xydata().tolist() for line, label in zip(lines, labels, strict=True)}


@pytest.mark.parametrize(
    ("spread", "edges"), [("std", [3 - 6**0.5, 3 + 6**0.5]), ("range", [0, 6])]
)
def test_seeds_are_averaged_only_where_all_have_data(spread, edges):
    write_run("a", {10: 0, 30: 0, 50: 99})
    write_run("b", {5: "", 10: 1, 20: 3, 30: 5}, threads=4)
    write_run("c", {0: -2, 40: 14})
    (axes,) = panels("runs", "runs/a/../a", spread=spread)
    assert curves(axes) == {"ppo (3 seeds)": [[10, 1], [20, 3], [30, 5]]}
    corners = axes.collections[0].get_paths()[0].vertices
    assert np.unique(corners[corners[:, 0] == 20, 1]) == pytest.approx(edges)
    assert axes.lines[0].get_xydata()[-1].tolist() == [50, 99]


def test_experiments_are_named_for_what_differs():
    write_run("a", {1: 1}, gamma=0.9)
    write_run("b", {1: 1})
    write_run("c", {1: 1}, gamma=0.99)
    write_run("d", {1: 1}, preset="fast", gamma=0.5)
    write_run("e", {1: 1}, agent="dqn")
    write_run("f", {1: 1}, env=r"$\nonsense$")
    first, second = panels()
    assert list(curves(first)) == [
        "ppo preset=discrete gamma=0.9",
        "ppo preset=discrete gamma=0.99 (2 seeds)",
        "ppo preset=fast",
        "dqn",
    ]
    assert list(curves(second)) == ["ppo"]
    assert rb"$\nonsense$" in encode(second.figure, "svg")


def test_smoothing_averages_the_last_iterations():
    write_run("a", {1: 2, 2: 4, 3: 12})
    assert curves(*panels(smooth=2)) == {"ppo": [[1, 2], [2, 3], [3, 8]]}


def test_seeds_that_never_overlap_are_still_drawn():
    write_run("a", {1: 1, 2: 2})
    write_run("b", {3: 1, 4: 2})
    (axes,) = panels()
    assert [len(line.get_xydata()) for line in axes.lines] == [2, 2, 0]


def test_the_command_draws_real_runs_and_overwrites_only_a_named_file(capsys):
    for seed in (0, 1):
        small(Cue, out=f"runs/{seed}", seed=seed).train({"iterations": 2})
    for _ in range(2):
        assert main(["plot", "runs/0", "runs/1", "--metric", "info/hits", "--x", "seconds"]) == 0
    first, second = capsys.readouterr().out.splitlines()
    assert first != second and first.startswith("results/curves-Cue-")
    with Image.open(first) as image:
        assert (31, 119, 180) in {colour for _, colour in image.convert("RGB").getcolors(2**24)}
    assert main(["plot", "runs", "--out", "paper/figure.pdf"]) == 0
    assert Path("paper/figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "there is no run at nowhere"),
        ("runs/a/metadata.json", "name a folder that training wrote"),
        ("runs/a --metric return", "did you mean 'return_mean'?"),
        ("runs/a --out figure.docx", "end in .png, .svg or .pdf"),
        ("runs/young", "train for longer"),
        ("runs/damaged", "metadata.json is damaged"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, capsys):
    write_run("a", {1: 1})
    write_run("young", {1: ""})
    write_run("damaged", {1: 1}, agent=[])
    assert main(["plot", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
