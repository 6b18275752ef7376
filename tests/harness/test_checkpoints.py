import functools
import json
import os
import pickle
import re
import shutil
from pathlib import Path

import pytest
import torch

import fastframes
from fastframes.harness import Simulation
from fastframes.harness._evaluation import evaluate
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints, write_checkpoint

from .toys import Cue, Faulty, small

KEPT = Path(__file__).parent / "checkpoint-v1"


def steps_saved(run):
    return [Checkpoint.read(path).steps for path in list_checkpoints(run)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    small("CartPole-v1", out=out, checkpoint_every=1).train({"iterations": 2})
    return out


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_checkpoints_come_every_ten_iterations_and_at_the_end(tmp_path):
    small(Cue, out=tmp_path).train({"iterations": 23})
    assert steps_saved(tmp_path) == [640, 1280, 23 * 64]


def test_the_ten_best_are_kept_beside_the_last(trained, tmp_path):
    state = json.loads((list_checkpoints(trained)[0] / "checkpoint.json").read_text())
    means = [None, 5, 1, 20, 6, 7, 8, 2, 9, 10, 11, 12, 13, -3]
    for steps, mean in enumerate(means):
        write_checkpoint(tmp_path, state | {"steps": steps, "return_mean": mean}, id, keep=10)
    assert [means[steps] for steps in steps_saved(tmp_path)] == [5, 20, *range(6, 14), -3]
    assert [Checkpoint.find(tmp_path, which).steps for which in ("best", "last")] == [3, 13]
    assert len(os.listdir(tmp_path / "checkpoints")) == 11


@pytest.mark.parametrize("agent", ["ppo", "a3c", "dqn"])
def test_restoring_and_saving_again_loses_nothing(agent, tmp_path):
    first = small(Cue, agent, tmp_path / "a").train({"steps": 192}).last_checkpoint
    copy = small(Cue, agent, tmp_path / "b").train({"steps": 192}, first).last_checkpoint
    assert copy.parents[1] == tmp_path / "b"
    tensors = "tensors.safetensors"
    assert (copy / tensors).read_bytes() == (first / tensors).read_bytes()
    assert Checkpoint.read(copy).progress == Checkpoint.read(first).progress


def test_resuming_continues_steps_schedule_optimiser_and_history(tmp_path):
    before = small(Cue, out=tmp_path, hidden=[8]).train({"steps": 640, "iterations": 3}).history
    resumed = Simulation(Cue, config={"progress_bar": False})
    result = resumed.train({"steps": 320}, restore_path=tmp_path)
    assert (resumed.out, resumed.metadata["seed"]) == (tmp_path, 0)
    assert result.history[:3] == before
    assert [(row["steps"], row["learning_rate"]) for row in result.history] == [
        (64 * (i + 1), pytest.approx(1e-3 * (1 - i / 10))) for i in range(5)
    ]
    updates = Checkpoint.read(result.last_checkpoint).tensors("optimizer/head.bias")["step"]
    assert updates == 5 * 4


def test_a_resumed_update_uses_the_optimiser_as_saved(tmp_path):
    """Convolutions are channels-last, which the saved statistics are not."""
    env = functools.partial(Cue, "grey")
    first = small(env, out=tmp_path, optim_epochs=1, optim_batchsize=64).train({"iterations": 1})
    second = Simulation(env, config={"progress_bar": False}).train({"iterations": 2}, tmp_path)
    old, new = (
        Checkpoint.read(result.last_checkpoint).tensors("optimizer/body.0.weight")
        for result in (first, second)
    )
    gradient = (new["exp_avg"] - 0.9 * old["exp_avg"]) / 0.1
    expected = 0.999 * old["exp_avg_sq"] + 0.001 * gradient**2
    torch.testing.assert_close(new["exp_avg_sq"], expected, rtol=1e-3, atol=1e-14)


@pytest.mark.parametrize("prioritized", [False, True])
def test_dqn_resumes_with_its_replay_buffer(prioritized, tmp_path):
    simulation = small("CartPole-v1", "dqn", tmp_path, prioritized=prioritized)
    old, new = (
        fastframes.ReplayBuffer.load(simulation.train({"steps": n}).last_checkpoint / "replay.bin")
        for n in (128, 256)
    )
    assert (len(old), len(new)) == (128, 256)
    assert isinstance(new, fastframes.PrioritizedReplayBuffer) == prioritized
    assert (new.get(old.ids).obs == old.get(old.ids).obs).all()
    with pytest.raises(ValueError, match="buffer_size must stay 100000"):
        small("CartPole-v1", "dqn", buffer_size=500).train({"steps": 512}, tmp_path)


def test_an_earlier_checkpoint_is_resumed_only_in_another_folder(run, tmp_path):
    earlier = list_checkpoints(run)[0]
    for restore_path in (None, earlier):
        with pytest.raises(FileExistsError, match="already holds a run"):
            small("CartPole-v1", out=run).train({"iterations": 3}, restore_path)
    result = small("CartPole-v1", out=tmp_path / "branch").train({"iterations": 3}, earlier)
    assert [row["iterations"] for row in result.history] == [1, 2, 3]
    assert steps_saved(run) == [64, 128]


def test_ctrl_c_finishes_the_iteration_and_saves_it(tmp_path):
    simulation = small(lambda: Faulty("SIGINT", 40), out=tmp_path, **_ONE_UNCALIBRATED_ENV)
    with pytest.raises(KeyboardInterrupt):
        simulation.train({"steps": 192})
    assert steps_saved(tmp_path) == [64]
    assert small(Cue).train({}, tmp_path).history[-1]["steps"] == 192


_ONE_UNCALIBRATED_ENV = {"envs": 1, "normalize_observations": False}


@pytest.mark.parametrize("agent", ["ppo", "a3c", "dqn"])
@pytest.mark.parametrize("fault", ["nan obs", "nan reward"])
def test_nan_stops_training_and_the_last_good_checkpoint_stays(agent, fault, tmp_path):
    options = _ONE_UNCALIBRATED_ENV | {"checkpoint_every": 1}
    with pytest.raises(FloatingPointError, match="NaN"):
        small(lambda: Faulty(fault, 70), agent, tmp_path, **options).train({"steps": 1000})
    assert steps_saved(tmp_path)
    assert small(Cue, agent).train({"steps": 512}, tmp_path).stopped_by == "steps"


def test_a_failed_write_leaves_no_half_checkpoint(run, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        small("CartPole-v1").train({"iterations": 3}, run)
    assert sorted((run / "checkpoints").iterdir()) == list_checkpoints(run)
    assert steps_saved(run) == [64, 128]
    monkeypatch.undo()
    history = small("CartPole-v1").train({"iterations": 4}, run).history
    assert [row["iterations"] for row in history] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("env", "agent", "options", "message"),
    [
        ("Acrobot-v1", "ppo", {}, "use the environment and the options that it was trained with"),
        ("CartPole-v1", "a3c", {}, "was trained with ppo, not a3c"),
        ("CartPole-v1", "ppo", {"hidden": [3]}, "holds another network"),
        ("CartPole-v1", "ppo", {"layer_norm": True}, "holds another network.*layer_norm"),
        ("CartPole-v1", "ppo", {"preset": "continuous"}, "was trained with preset discrete"),
    ],
)
def test_a_checkpoint_of_something_else_is_refused(env, agent, options, message, run):
    with pytest.raises(ValueError, match=message):
        small(env, agent, **options).train({"iterations": 3}, run)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("checkpoint.json", lambda data: data[:50], "is damaged"),
        ("checkpoint.json", lambda data: b"[]", "is damaged"),
        ("checkpoint.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "format 2"),
        ("checkpoint.json", lambda d: d.replace(b'"CartPole', b'"this:CartPole'), "imports a mod"),
        ("tensors.safetensors", lambda data: data[:-9], "is damaged"),
        ("tensors.safetensors", lambda data: pickle.dumps({}), "is damaged"),
    ],
)
def test_a_damaged_or_foreign_checkpoint_is_refused(name, change, message, run):
    file = list_checkpoints(run)[-1] / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(ValueError, match=message):
        evaluate(run, checkpoint="last")


@pytest.mark.parametrize("agent", ["ppo", "a3c", "dqn"])
@pytest.mark.parametrize(("cue", "norms"), [("vector", 2), ("grey", 1)])
def test_layer_norms_are_trained_saved_and_played(agent, cue, norms, tmp_path):
    result = small(lambda: Cue(cue), agent, tmp_path, layer_norm=True).train({"iterations": 2})
    tensors = Checkpoint.read(result.last_checkpoint).tensors("network")
    gains = [t for name, t in tensors.items() if re.match(r"body.*weight", name) and t.ndim == 1]
    assert len(gains) == norms
    assert all((gain != 1).any() for gain in gains)
    played = Simulation(lambda: Cue(cue), agent, config={"progress_bar": False})
    played.load_agent(tmp_path)
    assert len(played.run(2).episodes) == 2


def test_a_checkpoint_of_format_1_still_plays_and_resumes(tmp_path):
    assert evaluate(KEPT, episodes=3)["return_mean"] > 200
    simulation = Simulation("CartPole-v1", config={"progress_bar": False}, out=tmp_path)
    (row,) = simulation.train({"steps": 20_481}, KEPT).history
    assert (row["iterations"], row["steps"]) == (21, 21_504)
    assert row["return_mean"] > 100
