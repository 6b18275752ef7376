"""Acting in the middle of a run: by callbacks, and between calls of `train`."""

import csv
import gc
import multiprocessing
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from fastframes.harness._runs.checkpoints import Checkpoint
from tests.support import ROOT

from .toys import Cue, Greedy, small


def weights(result):
    return (result.last_checkpoint / "tensors.safetensors").read_bytes()


def untimed(history):
    return [{k: v for k, v in row.items() if "second" not in k} for row in history]


@pytest.mark.parametrize("agent", ["ppo", "a3c", "dqn"])
def test_a_callback_adds_numbers_and_stops_the_run(agent, tmp_path):
    def halves(simulation, row):
        assert simulation.out == tmp_path
        if row["iterations"] > 1:
            row["half"] = torch.tensor(row["steps"] / 2)
        return 7  # Not True.

    callbacks = [lambda _, row: np.int64(row["iterations"]) == 3, halves]
    result = small(Cue, agent, tmp_path).train({}, callbacks=callbacks)
    assert (result.stopped_by, Checkpoint.read(result.last_checkpoint).steps) == ("callback", 192)
    with (tmp_path / "progress.csv").open(newline="") as stream:
        assert [row["half"] for row in csv.DictReader(stream)] == ["", "64.0", "96.0"]


def test_a_callback_plays_the_weights_of_now_and_changes_nothing(tmp_path):
    played = []

    def play(simulation, row):
        result = simulation.run(3)
        played.append((result.metadata["training_steps"], result.returns))

    watched = small("CartPole-v1", out=tmp_path / "a", checkpoint_every=1)
    result = watched.train({"iterations": 3}, callbacks=[play])
    assert weights(result) == weights(small("CartPole-v1", out=tmp_path).train({"iterations": 3}))
    for (steps, returns), path in zip(played, sorted(tmp_path.glob("a/*/step-*")), strict=True):
        watched.load_agent(path)
        assert (steps, returns) == (Checkpoint.read(path).steps, watched.run(3).returns)


@pytest.mark.parametrize(
    ("callback", "error", "message"),
    [
        (lambda _, row: 1 / 0, ZeroDivisionError, "division"),
        (lambda _, row: row.update(note="good"), TypeError, "a callback must give .* numbers"),
        (lambda simulation, _: simulation.train({}), ValueError, "a callback cannot train"),
    ],
)
def test_a_faulty_callback_loses_no_training(callback, error, message, tmp_path):
    with pytest.raises(error, match=message):
        small(Cue, out=tmp_path).train({"steps": 640}, callbacks=[callback])
    assert [row["steps"] for row in small(Cue).train({"steps": 128}, tmp_path).history] == [64, 128]


@pytest.mark.parametrize("callbacks", [print, [3], "stop"])
def test_callbacks_must_be_a_list_of_functions(callbacks, tmp_path):
    with pytest.raises(TypeError, match="callbacks must be a list of functions"):
        small(Cue, out=tmp_path).train({"steps": 1}, callbacks=callbacks)


@pytest.mark.parametrize(("agent", "options"), [("ppo", {"lstm": True}), ("dqn", {}), (Greedy, {})])
def test_many_calls_of_train_have_the_history_of_one(agent, options, tmp_path):
    def simulation(name):
        return small("CartPole-v1", agent, tmp_path / name, zero_by_steps=1000, **options)

    whole, parts, draws = simulation("a").train({"steps": 320}), simulation("b"), set()
    for steps in range(64, 321, 64):
        result = parts.train({"steps": steps})
        parts.run(1)
        draws |= {random.random(), np.random.random(), torch.rand(1).item()}
    assert untimed(result.history) == untimed(whole.history)
    assert weights(result) == weights(whole)
    assert len(draws) == 15


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a3c_goes_on_in_the_middle_of_its_episodes(processes, tmp_path):
    """A call has 32 steps of each environment, and an episode 200."""
    simulation = small("Pendulum-v1", "a3c", tmp_path, processes=processes, workers=1)
    for steps in range(64, 449, 64):
        history = simulation.train({"steps": steps}).history
    assert (history[-1]["episodes"], history[-1]["length_mean"]) == (2, 200)
    # The workers follow each call's schedule, which falls over its last 8 rollouts.
    rates = [2e-3 * 36 / steps for steps in range(64, 449, 64)]
    assert [row["learning_rate"] for row in history] == pytest.approx(
        rates, rel=0.8 if processes else 1e-6
    )
    simulation.close()
    assert multiprocessing.active_children() == []


@pytest.mark.long
def test_a_script_ends_though_its_workers_wait(tmp_path):
    code = f"""from tests.harness.toys import *
simulation = small(Cue, "a3c", {str(tmp_path)!r}, processes=True, workers=1)
print(simulation.train({{"steps": 64}}).stopped_by)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=ROOT, timeout=120)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"steps", b"")


def test_a_run_that_another_has_extended_goes_on_from_the_disk(tmp_path):
    first = small(Cue, out=tmp_path)
    first.train({"steps": 64})
    small(Cue).train({"steps": 128}, tmp_path)
    assert [row["steps"] for row in first.train({"steps": 192}).history] == [64, 128, 192]


@pytest.mark.parametrize("ending", ["close", "drop", "fail"])
def test_environments_are_closed_in_the_end(ending, tmp_path):
    alive = set()

    class Counted(Cue):
        def __init__(self):
            super().__init__()
            alive.add(self)

        def close(self):
            alive.remove(self)

    simulation = small(Counted, out=tmp_path)
    for steps in (64, 128):
        simulation.train({"steps": steps})
    assert len(alive) == 4
    if ending == "fail":
        with pytest.raises(ZeroDivisionError):
            simulation.train({"steps": 640}, callbacks=[lambda *_: 1 / 0])
    elif ending == "close":
        simulation.close()
    else:
        del simulation
        gc.collect()
    assert not alive


def test_a_trained_simulation_still_pickles(tmp_path):
    simulation = small(Cue, out=tmp_path)
    simulation.train({"steps": 64})
    assert len(pickle.loads(pickle.dumps(simulation)).train({"steps": 128}).history) == 2
