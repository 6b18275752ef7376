"""PPO and DQN with their environments in Ray actors."""

import functools
import json
import logging
import signal

import gymnasium
import numpy as np
import pytest
import ray
import torch

from fastframes import PrioritizedReplayBuffer
from fastframes._cli import main
from fastframes.harness._algorithms.rollouts import Rollout
from fastframes.harness._nn.lstm import Trace
from fastframes.harness._ray import actors, cpus
from fastframes.harness._ray.actors import Seat
from fastframes.harness._ray.dqn import PACKET_STEPS, Explorer, epsilons
from fastframes.harness._ray.ppo import join
from fastframes.harness._runs.checkpoints import Checkpoint
from tests.harness.toys import Cue, Doors, Faulty, Greedy, Visitors, learners, play, small

from .helpers import Signalling


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("ppo", {"learning_rate": 3e-3}),
        # DQN waits for no worker in particular. A second one could finish the run before Ray has
        # reported the first one's death.
        pytest.param(
            "dqn",
            dict(workers=1, prioritized=True, epsilon_steps=300, n_step=1, train_every=4),
            marks=pytest.mark.release,
        ),
        pytest.param(Greedy, {}, marks=pytest.mark.release),
    ],
)
def test_masks_and_an_encoder_are_learned_though_a_worker_is_killed(
    agent, options, cluster, tmp_path, caplog
):
    """Random play scores 2 of 4."""
    ballast = np.ones((128, 128, 3))  # Ray keeps an argument of this size in another way.

    def env():
        assert ballast.all()
        return Signalling(Doors("info"), tmp_path / "killed", 20, signal.SIGKILL)

    def encoder(space):
        class Floats(torch.nn.Linear):
            def forward(self, obs):
                return super().forward(obs.float()).tanh()

        return Floats(space.shape[0], 32)

    run = tmp_path / "run"
    simulation = small(env, agent, run, encoder=encoder, gamma=0.5, **options)
    result = simulation.train({"return_mean": 3.4, "steps": 20_000}, ray=cluster.address)
    assert result.stopped_by == "return_mean"
    assert caplog.text.count("died and is being replaced") == 1
    assert play(lambda: Doors("info"), run, agent=agent, encoder=encoder) > 3.3

    # The checkpoint is an ordinary one.
    resumed = small(lambda: Doors("info"), agent, run, encoder=encoder)
    assert len(resumed.train({"iterations": len(result.history) + 1}, run).history) > 1


@pytest.mark.release
def test_three_workers_fit_on_two_nodes_of_one_cpu(cluster, tmp_path):
    simulation = small(Visitors, Greedy, tmp_path, workers=3)
    (row,) = simulation.train({"iterations": 1}, ray=True).history
    # Each of 4 environments makes 16 steps: 2 episodes with 10 actions, and 6 actions more.
    assert (row["episodes"], row["buffer_transitions"]) == (8, 4 * 26)


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "steps"),
    [
        ("dqn", 200),
        pytest.param("ppo", 64, marks=pytest.mark.release),
        pytest.param(Greedy, 64, marks=pytest.mark.release),
    ],
)
def test_short_calls_go_on_in_their_episodes_and_hold_no_cpu(agent, steps, cluster, tmp_path):
    options = {"workers": 1, "episode_length": 3 * steps // 4, "normalize_observations": False}
    simulation = small("MountainCar-v0", agent, tmp_path, **options)
    for calls in (1, 2, 3):
        history = simulation.train({"iterations": calls}, ray=True).history
    assert [row["episodes"] for row in history] == [0, 0, 4]

    everything = ray.util.placement_group([{"CPU": 1}] * 2)
    try:
        assert everything.wait(60)
    finally:
        ray.util.remove_placement_group(everything)
        simulation.close()


def test_workers_that_find_no_free_cpu_say_so(cluster, tmp_path, monkeypatch, caplog):
    group = ray.util.placement_group([{"CPU": 1}] * 2)
    ray.get(group.ready())

    def free(record):
        if "workers wait" in record.getMessage():
            ray.util.remove_placement_group(group)
        return True

    monkeypatch.setattr(cpus, "_PLACING_SECONDS", 1)
    monkeypatch.setattr(logging.getLogger("fastframes.harness"), "filters", [free])
    small(Cue, out=tmp_path, workers=1).train({"iterations": 1}, ray=True)
    assert "workers wait for 1 CPU in all, and Ray has 0 free" in caplog.text


def test_the_command_sends_atari_in_small_packets(cluster, tmp_path):
    flags = ["--envs", "3", "--timesteps-per-actorbatch", "300", "--optim-batchsize", "300"]
    flags += ["--optim-epochs", "1", "--iterations", "2", "--threads", "1", "--histograms"]
    flags += ["--seed", "0"]
    assert main(["train", "ppo", "ALE/Pong-v5", *flags, "--out", str(tmp_path), "--ray"]) == 0
    records = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    rows = [record for record in records if record["event"] == "iteration"]
    assert [row["steps"] for row in rows] == [300, 600]
    for row in rows:
        assert row["packet_bytes_per_transition"] < 200
        # So the learner saw the frames, the actions and the weights that the workers had.
        assert row["approx_kl"] < 1e-9


@pytest.mark.release
def test_several_agents_with_memories_are_learned(cluster, tmp_path):
    """Of 10, random play scores 5, and the best without a memory 6.5."""
    env = functools.partial(Visitors, contrary=True, once=True)
    options = {"lstm": True, "lstm_size": 16, "policies": "separate", "normalize_rewards": True}
    simulation = small(env, "ppo", tmp_path, learning_rate=5e-3, gamma=0.5, **options)
    result = simulation.train({"return_mean": 9, "steps": 30_000}, ray=True)
    assert result.stopped_by == "return_mean"
    tensors = Checkpoint.find(tmp_path, "last").tensors("network")
    assert tensors["0.return_moments.count"] == result.history[-1]["steps"]


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("raise", "worker-0 failed: RuntimeError: the cable is loose"),
        pytest.param("SIGKILL", "keeps dying", marks=pytest.mark.release),
    ],
)
def test_a_faulty_environment_ends_the_run(fault, text, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(actors, "_DEATHS_IN_A_ROW", 2)
    env = functools.partial(Faulty, fault, 5)
    simulation = small(env, "dqn", tmp_path, workers=1, normalize_observations=False)
    with pytest.raises(ChildProcessError, match=text):
        simulation.train({"steps": 1000}, ray=True)


@pytest.mark.parametrize(
    ("env", "agent", "options", "on_ray", "text"),
    [
        (Cue, "a3c", {}, True, "only ppo and dqn"),
        (Visitors, "dqn", {}, True, "dqn on Ray takes one agent"),
        (Cue, "ppo", {"workers": 5}, True, "5 workers need an environment each, but envs is 4"),
        (Cue, "ppo", {"workers": 2}, False, "train with ray"),
    ],
)
def test_refusals_come_first(env, agent, options, on_ray, text, tmp_path, monkeypatch):
    monkeypatch.delattr("fastframes.distributed.connect")
    with pytest.raises(ValueError, match=text):
        small(env, agent, tmp_path / "run", **options).train({"steps": 1}, ray=on_ray)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("limit", [3, 100])
def test_first_priorities_are_the_n_step_errors(limit):
    def env():
        return gymnasium.wrappers.TimeLimit(Cue("grey"), limit)

    recipe = learners(env, "dqn", prioritized=True, n_step=2, gamma=0.9).recipe
    worker = Explorer()
    worker.start(Seat(0, range(2, 5), recipe, 0), 0)
    network = worker.learners.members[0].network
    buffer = PrioritizedReplayBuffer(1000, alpha=1, seed=0)
    with torch.no_grad():
        assert len(buffer.ingest(worker.play(0, [None]).packet)) == 3 * PACKET_STEPS
        batch = buffer.sample(500, beta=1, n_step=2, gamma=0.9).to_torch()
        q, after = network(batch.obs), network(batch.next_obs).amax(1)
    errors = (batch.reward + batch.discount * after - q[range(500), batch.action]).abs() + 1e-6
    np.testing.assert_allclose(errors.min() / batch.weight, errors, rtol=1e-2, atol=1e-4)


def test_exploration_falls_to_a_ladder():
    def ladder(steps, **settings):
        return epsilons(learners(Cue, "dqn", **settings).options, steps)

    assert ladder(0, envs=3) == pytest.approx([1, 1, 1])
    assert ladder(10**6, envs=3, epsilon_final=0.004) == pytest.approx([0.4, 0.04, 0.004])
    assert ladder(10**6, envs=1, epsilon_final=0) == pytest.approx([0])


def test_joined_rollouts_keep_their_rows_and_share_one_scale():
    def rollout(advantages, acted):
        column, trace = torch.tensor(advantages), Trace(torch.zeros(2, 1), torch.tensor([-1, 0]))
        return Rollout(column, column, column, column, torch.tensor(acted), trace)

    both = join([rollout([1.0, 99], [0]), rollout([4.0, 7], [0, 1])], True, torch.device("cpu"))
    assert (both.acted.tolist(), both.trace.previous.tolist()) == ([0, 2, 3], [-1, 0, -1, 2])
    assert both.advantages[both.acted].tolist() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert both.returns.tolist() == [1, 99, 4, 7]
