import numpy as np
import pytest
import torch

from fastframes.harness._distributions import distribution_for
from fastframes.harness._envs import EnvList
from fastframes.harness._networks import Moments
from fastframes.harness._options import ActorCriticOptions
from fastframes.harness._rollout import Collector, estimate_advantages

from .toys import Clock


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
    actual = estimate_advantages(rewards, values, next_values, terminated, truncated, 0.9, 0.8)
    np.testing.assert_allclose(actual, expected)


class TenTimesTheClock(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 2)
        self.distribution = distribution_for(Clock.action_space)

    def blank_memory(self, rows):
        return None

    def forward(self, obs, memory):
        return super().forward(obs), 10 * obs[:, 0]


@pytest.mark.parametrize(
    ("truncate", "expected"), [(False, [3, 2, 1, 11]), (True, [33, 32, 31, 11])]
)
def test_only_truncation_bootstraps_and_from_the_final_observation(truncate, expected):
    options = ActorCriticOptions(envs=1, gamma=1, gae_lambda=1)
    envs, kept = EnvList([Clock(truncate)], options, 0), []
    collector = Collector(envs, [TenTimesTheClock()], options, [Moments()])
    (rollout,) = collector.collect(4, [lambda obs, _: kept.extend(obs)])
    assert rollout.returns.tolist() == expected
    assert np.ravel(kept).tolist() == [0, 1, 2, 0]


def test_running_moments_are_those_of_all_the_data():
    torch.manual_seed(0)
    data, moments = torch.randn(100, 3) * 5 + torch.arange(100)[:, None], Moments((3,))
    for batch in data.split([1, 60, 39]):
        moments.update(batch)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(data, 0, False))
