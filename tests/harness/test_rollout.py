import numpy as np
import pytest
import torch

from fastframes.harness._algorithms.rollouts import ActorCriticOptions, estimate_advantages
from fastframes.harness._nn.scaling import Moments

from .toys import Clock, collect, learners


def test_advantages_are_discounted_sums_of_errors_within_an_episode():
    rng = np.random.default_rng(0)
    rewards, values, next_values = rng.normal(size=(3, 30, 4))
    terminated, truncated = rng.random((2, 30, 4)) < 0.1
    expected = np.zeros((30, 4))
    for start, env in np.ndindex(30, 4):
        for time in range(start, 30):
            at = time, env
            error = rewards[at] + (0 if terminated[at] else 0.9 * next_values[at]) - values[at]
            expected[start, env] += (0.9 * 0.8) ** (time - start) * error
            if terminated[at] or truncated[at]:
                break
    options = ActorCriticOptions(gamma=0.9, gae_lambda=0.8)
    actual = estimate_advantages(rewards, values, next_values, terminated, truncated, options)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("truncate", "expected"), [(False, [3, 2, 1, 11]), (True, [33, 32, 31, 11])]
)
def test_only_truncation_bootstraps_and_from_the_final_observation(truncate, expected):
    team = learners(lambda: Clock(truncate), envs=1, gamma=1, gae_lambda=1, normalize_rewards=False)
    # Its value is ten times the clock.
    team.members[0].network.register_forward_hook(lambda _, seen, out: (out[0], 10 * seen[0][:, 0]))
    rollout, kept = collect(team, 4)
    assert rollout.returns.tolist() == expected
    assert np.ravel(kept).tolist() == [0, 1, 2, 0]


def test_running_moments_are_those_of_all_the_data():
    torch.manual_seed(0)
    data, moments = torch.randn(100, 3) * 5 + torch.arange(100)[:, None], Moments((3,))
    for batch in data.split([1, 60, 39]):
        moments.update(batch)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(data, 0, False))
