"""Seeded runs that must learn. The full table is benchmarks/learning."""

import functools

import gymnasium
import pytest

from fastframes.harness import Simulation
from fastframes.harness._evaluation import evaluate

from .toys import Cue, small


@pytest.mark.release
@pytest.mark.parametrize(("agent", "steps"), [("ppo", 30_000), ("a3c", 150_000), ("dqn", 30_000)])
def test_the_default_preset_learns_cartpole(agent, steps, tmp_path):
    """Random play scores 22. A3C runs its two worker processes here."""
    config = {"progress_bar": False}
    simulation = Simulation("CartPole-v1", agent, config=config, out=tmp_path, seed=0)
    assert simulation.train({"return_mean": 150, "steps": steps}).stopped_by == "return_mean"
    assert evaluate(tmp_path, episodes=5)["return_mean"] > 100


@pytest.mark.parametrize(
    ("agent", "observations", "actions", "options"),
    [
        ("ppo", "dict", "multi", {}),
        ("ppo", "vector", "box", {}),
        ("ppo", "vector", "box", {"preset": "ppo1-continuous", "learning_rate": 3e-3}),
        ("ppo", "rgb", "discrete", {}),
        ("ppo", "grey", "discrete", {"preset": "atari"}),
        ("a3c", "vector", "discrete", {"optimizer": "soap"}),
        ("a3c", "discrete", "box", {"learning_rate": 5e-3}),
        ("a3c", "grey", "multi", {}),
        ("dqn", "grey", "discrete", {"epsilon_steps": 200, "n_step": 1}),
        ("dqn", "vector", "discrete", {"epsilon_steps": 200, "n_step": 2, "prioritized": True}),
    ],
)
def test_each_kind_of_space_is_learned(agent, observations, actions, options, tmp_path):
    """Random play scores at most 2 of 4."""
    env = functools.partial(Cue, observations, actions)
    result = small(env, agent, tmp_path, **options).train({"return_mean": 3.7, "steps": 10_000})
    assert result.stopped_by == "return_mean"


def test_dqn_values_a_truncated_episode_as_endless(tmp_path):
    def constant():
        env = gymnasium.wrappers.TransformReward(Cue(), lambda _: 1.0)
        return gymnasium.wrappers.TimeLimit(env, 2)

    simulation = small(constant, "dqn", tmp_path, gamma=0.75, target_update_every=50)
    assert simulation.train({"steps": 2000}).history[-1]["q_mean"] == pytest.approx(4, abs=0.1)
