import numpy as np
import pytest
import torch

from fastframes.harness import Schedule, SharedRMSprop


def test_linear_schedule_falls_to_zero_and_stays_there():
    schedule = Schedule("linear", initial=2.0, zero_by_steps=100)
    assert [schedule(steps) for steps in (0, 25, 100, 10**9)] == [2, 1.5, 0, 0]


def test_constant_schedule_ignores_the_steps():
    assert Schedule("constant", 0.5, zero_by_steps=10)(1000) == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("linaer", 1.0, 10), "did you mean 'linear'"),
        (("linear", 1.0), "zero_by_steps must be a number"),
        (("linear", 1.0, 0), "zero_by_steps must be at least 1"),
        (("constant", -1.0), "initial must be at least 0"),
    ],
)
def test_bad_schedules_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Schedule(*arguments)


def test_rmsprop_follows_tensorflow_1():
    # Gradients this small tell an epsilon under the root from one beside it.
    gradients = np.random.default_rng(0).normal(0, [1e-4, 1, 30], (1500, 3))
    weight = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    unused = torch.ones(1, requires_grad=True)
    optimizer = SharedRMSprop([weight, unused], lr=0.1)
    expected, mean_square = np.zeros(3), np.ones(3)
    for gradient in gradients:
        weight.grad = torch.tensor(gradient)
        optimizer.step()
        mean_square = 0.99 * mean_square + 0.01 * gradient**2
        expected -= 0.1 * gradient / np.sqrt(mean_square + 1e-5)
    np.testing.assert_allclose(weight.detach(), expected, rtol=1e-9)
    assert unused.item() == 1
