"""Training several agents. `Visitors` pays 10 at best, and 5 for random play."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fastframes
from fastframes._cli import main
from fastframes.harness._runs.checkpoints import Checkpoint

from .toys import Visitors, collect, learners, play, small

KEPT = Path(__file__).parent / "checkpoint-v1-separate-lstm"
AGENTS = {"ppo": {}, "a3c": {"learning_rate": 5e-3}, "dqn": {"epsilon_steps": 200, "n_step": 1}}


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    ("settings", "asked", "policies"),
    [
        ({}, "auto", "shared"),
        ({"contrary": True}, "separate", "separate"),
        ({"wide": True}, "auto", "separate"),
    ],
)
def test_agents_that_come_and_go_learn(agent, settings, asked, policies, tmp_path):
    env = functools.partial(Visitors, **settings)
    simulation = small(env, agent, tmp_path, policies=asked, gamma=0.5, **AGENTS[agent])
    assert simulation.train({"return_mean": 9, "steps": 10_000}).stopped_by == "return_mean"
    assert simulation.metadata["options"]["policies"] == policies
    assert play(env, tmp_path) == 10


def test_agents_learn_from_images(tmp_path):
    env = functools.partial(Visitors, observations="rgb")
    result = small(env, out=tmp_path, gamma=0.5).train({"return_mean": 9, "steps": 10_000})
    assert result.stopped_by == "return_mean" and play(env, tmp_path) > 9


def test_a3c_workers_train_every_shared_network(tmp_path):
    env = functools.partial(Visitors, contrary=True)
    options = {"workers": 1, "policies": "separate", "gamma": 0.5, **AGENTS["a3c"]}
    simulation = small(env, "a3c", tmp_path, processes=True, **options)
    assert simulation.train({"return_mean": 9, "steps": 30_000}).stopped_by == "return_mean"
    assert play(env, tmp_path) == 10


def test_reports_count_steps_of_the_environment_and_sum_the_agents_rewards(tmp_path):
    (row,) = small(Visitors, out=tmp_path, policies="separate").train({"steps": 1}).history
    assert (row["steps"], row["episodes"], row["length_mean"]) == (64, 8, 6)
    assert row["return_mean"] == row["info/return/host"] + row["info/return/guest"]
    assert row["info/letters"] == 4.5


class Generous(Visitors):
    def step(self, actions):
        obs, _, *rest = super().step(actions)
        return obs, dict.fromkeys(obs, 1.0), *rest


def test_each_visit_has_its_own_return_and_absent_agents_teach_nothing():
    team = learners(Generous, envs=1, gamma=1, gae_lambda=1, normalize_rewards=False)
    network = team.members[0].network
    torch.nn.init.zeros_(network.value_head.weight)
    torch.nn.init.constant_(network.value_head.bias, 100)
    rollout, _ = collect(team, 6)
    rows = rollout.rows()
    assert rollout.returns[rows].tolist() == [106, 105, 104, 103, 102, 101, 2, 1, 102, 101]
    assert rollout.advantages[rows].mean().abs() < 1e-6
    assert team.envs.take_episodes()[0].total_reward == 11  # With the guest's welcome.

    team = learners(Generous, envs=1, normalize_rewards=True)
    collect(team, 6)
    assert team.members[0].network.return_moments.count == 10


def test_dqn_stores_only_the_steps_that_were_taken(tmp_path):
    simulation = small(Visitors, "dqn", tmp_path, envs=1, steps_per_iteration=6)
    path = simulation.train({"steps": 6}).last_checkpoint
    buffer = fastframes.ReplayBuffer.load(path / "replay.bin")
    batch = buffer.get(buffer.ids)
    assert (len(buffer), batch.terminated.sum(), batch.truncated.sum()) == (10, 1, 2)
    assert sorted({(ids[0], len(ids)) for ids in map(buffer.episode_ids, buffer.ids)}) == [
        (0, 6),
        (1, 2),
        (7, 2),
    ]


class NoShow(Visitors):
    possible_agents = ("host", "guest", "ghost")


@pytest.mark.parametrize("agent", AGENTS)
def test_separate_policies_are_saved_whole_even_if_one_never_acts(agent, tmp_path):
    simulation = small(NoShow, agent, tmp_path / "run", policies="separate", histograms=True)
    simulation.train({"iterations": 2})
    board = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert {"gradients/1.head.weight", "activations/1.head"} <= set(board.Tags()["histograms"])

    checkpoint = Checkpoint.find(tmp_path / "run", "last")
    restored = learners(NoShow, agent, checkpoint)
    restored.load(checkpoint)
    (again := tmp_path / "again").mkdir()
    restored.save(again)
    saved = {file.name for file in checkpoint.path.iterdir()} - {"checkpoint.json"}
    assert {file.name for file in again.iterdir()} == saved
    name = "tensors.safetensors"
    assert (again / name).read_bytes() == (checkpoint.path / name).read_bytes()
    assert simulation.train({"iterations": 3}).history[-1]["steps"] == 192


def test_agents_with_different_spaces_cannot_share(tmp_path):
    with pytest.raises(ValueError, match=r"host and guest cannot share.*set policies to separate"):
        small(lambda: Visitors(wide=True), out=tmp_path, policies="shared").train({"steps": 1})


def test_a_shared_policy_plays_any_number_of_agents_but_separate_ones_do_not(tmp_path):
    for policies in ("shared", "separate"):
        small(Visitors, out=tmp_path / policies, policies=policies).train({"steps": 1})
    assert play(NoShow, tmp_path / "shared") == play(Visitors, tmp_path / "shared")
    with pytest.raises(ValueError, match="use the environment and the options"):
        play(NoShow, tmp_path / "separate")


@pytest.mark.parametrize("part", [0, 1])
def test_nan_from_one_agent_stops_training(part, tmp_path):
    class Broken(Visitors):
        def step(self, actions):
            result = super().step(actions)
            result[part]["host"] = result[part]["host"] * np.nan
            return result

    with pytest.raises(FloatingPointError, match="NaN"):
        small(Broken, out=tmp_path).train({"steps": 1})


@pytest.mark.parametrize("env", ["mobile-small-ma-v0", "mpe/simple_speaker_listener-v4"])
def test_the_command_trains_real_tasks_and_a_seed_fixes_the_result(env, tmp_path):
    flags = "--envs 2 --timesteps-per-actorbatch 32 --optim-batchsize 16 --optim-epochs 2 --lstm"
    flags += " --lstm-size 8 --episode-length 10 --no-normalize-observations --steps 64 --seed 0"
    weights = []
    for out in (tmp_path / "a", tmp_path / "b"):
        assert main(["train", "ppo", env, *flags.split(), "--out", str(out)]) in (0, None)
        weights.append((Checkpoint.find(out, "last").path / "tensors.safetensors").read_bytes())
    assert weights[0] == weights[1]


@pytest.mark.parametrize("agent", ["ppo", "a3c"])
def test_agents_may_have_continuous_actions_of_different_sizes(agent, tmp_path):
    from mpe2 import simple_speaker_listener_v4

    env = functools.partial(simple_speaker_listener_v4.parallel_env, continuous_actions=True)
    simulation = small(env, agent, tmp_path, episode_length=5, normalize_observations=False)
    assert simulation.train({"steps": 1}).history[-1]["length_mean"] == 5
    tensors = Checkpoint.find(tmp_path, "last").tensors("network")
    deviations = [tensors[f"{policy}.distribution.log_std"] for policy in range(2)]
    assert [deviation.count_nonzero() for deviation in deviations] == [3, 5]


def test_a_kept_checkpoint_of_separate_lstms_still_plays_and_resumes(tmp_path):
    env = functools.partial(Visitors, contrary=True, once=True)
    assert play(env, KEPT) == 10
    kept = shutil.copytree(KEPT, tmp_path / "kept")
    steps = Checkpoint.read(kept).steps
    (row,) = small(env, out=tmp_path / "run").train({"steps": steps + 1}, kept).history
    assert row["return_mean"] > 9
