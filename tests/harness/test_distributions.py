import math

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from gymnasium import spaces

from fastframes.harness import entropy_from_logits
from fastframes.harness._nn.distributions import distribution_for


def test_entropy_agrees_with_scipy():
    logits = np.random.default_rng(0).normal(0, 3, (4, 5, 6))
    expected = scipy.stats.entropy(scipy.special.softmax(logits, -1), axis=-1)
    np.testing.assert_allclose(entropy_from_logits(torch.tensor(logits)), expected)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([0, 1000], 0),
        ([1000, 1000], math.log(2)),
        ([3, -math.inf], 0),
        ([7, -math.inf, 7], math.log(2)),
        ([0, torch.finfo().min, 0], math.log(2)),
    ],
)
def test_entropy_and_its_gradient_are_exact_for_extreme_and_masked_logits(logits, expected):
    logits = torch.tensor(logits, dtype=torch.float32, requires_grad=True)
    entropy = entropy_from_logits(logits)
    entropy.backward()
    assert entropy.item() == np.float32(expected)
    np.testing.assert_allclose(logits.grad, 0, atol=1e-7)


def test_choices_of_unequal_length_are_independent_categoricals():
    torch.manual_seed(0)
    distribution = distribution_for(spaces.MultiDiscrete([2, 4, 3]))
    outputs = torch.randn(1, 9).expand(20_000, 9)
    parts = [torch.distributions.Categorical(logits=part) for part in outputs.split([2, 4, 3], 1)]
    actions = distribution.sample(outputs)
    for part, column in zip(parts, actions.T, strict=True):
        np.testing.assert_allclose(column.bincount() / len(column), part.probs[0], atol=0.015)
    log_prob = sum(part.log_prob(column) for part, column in zip(parts, actions.T, strict=True))
    torch.testing.assert_close(distribution.log_prob(outputs, actions), log_prob)
    torch.testing.assert_close(distribution.entropy(outputs), sum(p.entropy() for p in parts))


def test_gaussian_agrees_with_torch():
    torch.manual_seed(0)
    distribution = distribution_for(spaces.Box(-1, 1, (3,)))
    distribution.log_std.data = torch.randn(3)
    outputs, actions = torch.randn(2, 5, 3)
    normal = torch.distributions.Normal(outputs, distribution.log_std.exp())
    expected = normal.log_prob(actions).sum(1), normal.entropy().sum(1)
    actual = distribution.log_prob(outputs, actions), distribution.entropy(outputs)
    torch.testing.assert_close(actual, expected)


def test_continuous_actions_span_bounded_components_and_leave_the_others():
    space = spaces.Box(np.float32([10, -np.inf, 0]), np.float32([14, np.inf, np.inf]))
    actions = distribution_for(space).to_env(torch.tensor([[0.5, 70, 70], [-9, -70, -70]]))
    assert actions.tolist() == [[13, 70, 70], [10, -70, 0]]
