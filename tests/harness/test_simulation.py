"""When a run stops, and what it reports."""

import csv
import functools
import json
import re
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from .toys import Clock, Cue, small


@pytest.mark.parametrize(
    ("name", "threshold"),
    [("steps", 200), ("iterations", 3), ("return_mean", 3), ("info/hits", 3)],
)
def test_training_stops_at_the_first_iteration_that_meets_a_criterion(name, threshold, tmp_path):
    result = small(Cue, out=tmp_path).train({"steps": "1e4", name: threshold})
    assert result.stopped_by == name
    assert result.history[-2][name] < threshold <= result.history[-1][name]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_training_stops_on_time(tmp_path):
    result = small(Cue, out=tmp_path).train({"seconds": 0.5})
    assert result.stopped_by == "seconds"
    assert [row for row in result.history if row["seconds"] >= 0.5] == result.history[-1:]


def test_a_mean_stops_training_only_over_a_full_window(tmp_path):
    simulation = small(functools.partial(Clock, False), out=tmp_path, return_window=50)
    assert [row["episodes"] for row in simulation.train({"return_mean": 3}).history] == [20, 40, 64]


def test_a_metric_that_never_appears_is_warned_of_once(tmp_path, caplog):
    small(Cue, out=tmp_path).train({"info/hitz": 1, "iterations": 4})
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == ["unknown stop metric 'info/hitz': did you mean 'info/hits'?"]


@pytest.mark.parametrize(
    ("criteria", "error", "message"),
    [
        ({}, ValueError, "say when to stop"),
        ({"step": 5}, ValueError, "did you mean 'steps'"),
        ({"steps": 0}, ValueError, "steps must be at least 1"),
        (1000, TypeError, "must be a mapping"),
    ],
)
def test_bad_criteria_are_refused(criteria, error, message, tmp_path):
    with pytest.raises(error, match=message):
        small(Cue, out=tmp_path).train(criteria)


def test_every_report_agrees_with_the_history(tmp_path, capsys):
    # No episode ends in the first iteration, so the table gains columns on the way.
    simulation = small("Pendulum-v1", out=tmp_path, envs=1, progress_bar=True)
    history = simulation.train({"steps": 320}).history
    assert "return_mean" in history[-1].keys() - history[0].keys()

    with (tmp_path / "progress.csv").open(newline="") as stream:
        table = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(stream)]
    assert table == history

    records = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [r["event"] for r in records] == ["start", *["iteration"] * 5, "checkpoint", "stop"]
    assert history[-1].items() <= records[-3].items()

    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in board.Scalars("entropy")] == [
        (row["steps"], pytest.approx(row["entropy"])) for row in history
    ]
    assert board.Tags()["histograms"] == []

    bar = capsys.readouterr().err
    assert re.fullmatch(rf"320 of 320 steps, \d+ s, return {history[-1]['return_mean']:.1f}\n", bar)
    saved = json.loads((tmp_path / "metadata.json").read_text())
    assert saved == json.loads(json.dumps(simulation.metadata))
    assert (saved["agent"], saved["env"], saved["seed"]) == ("ppo", "Pendulum-v1", 0)


@pytest.mark.parametrize(
    ("agent", "statistic"), [("ppo", "exp_avg_sq"), ("a3c", "square_avg"), ("dqn", "exp_avg")]
)
def test_histograms_cover_the_network_and_its_optimiser(agent, statistic, tmp_path):
    small(Cue, agent, tmp_path, histograms=True).train({"iterations": 1})
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for kind in ("weights", "gradients", f"optimizer/{statistic}"):
        assert board.Histograms(f"{kind}/head.weight")[0].histogram_value.sum_squares > 0
    assert board.Histograms("activations/head")[0].step == 64


def test_without_a_folder_each_simulation_gets_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        small("CartPole-v1").train({"iterations": 1})
    assert len(list(tmp_path.glob("runs/ppo-CartPole-v1-*/checkpoints/*"))) == 2
