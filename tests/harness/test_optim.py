import functools
import pickle
import time

import numpy as np
import pytest
import torch

from fastframes.harness import Schedule, SharedRMSprop
from fastframes.harness._nn.soap import SOAP
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints

from .toys import Cue, small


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


def test_soap_solves_correlated_least_squares_far_sooner_than_adam():
    torch.manual_seed(0)
    turn = torch.linalg.qr(torch.randn(32, 32)).Q
    mixing, truth = torch.logspace(0, -2, 32)[:, None] * turn, torch.randn(8, 32) / 4

    def error(kind):
        weights = torch.zeros(8, 2, 4, 4).to(memory_format=torch.channels_last).requires_grad_()
        optimizer = kind([weights], 0.01)
        for _ in range(300):
            inputs = torch.randn(64, 32) @ mixing
            optimizer.zero_grad()
            (inputs @ (weights.flatten(1) - truth).T).square().mean().backward()
            optimizer.step()
        return (weights.flatten(1) - truth).square().mean().item()

    assert error(SOAP) < error(torch.optim.Adam) / 3


def test_soap_resumes_with_all_its_state_and_a_run_keeps_its_optimiser(tmp_path):
    env, name = functools.partial(Cue, "grey"), "tensors.safetensors"
    first = small(env, out=tmp_path / "a", optimizer="soap").train({"steps": 64}).last_checkpoint
    copy = small(env, out=tmp_path / "b").train({"steps": 64}, first).last_checkpoint
    assert (copy / name).read_bytes() == (first / name).read_bytes()
    with pytest.raises(ValueError, match="optimizer must stay soap"):
        small(env, optimizer="adam").train({"steps": 128}, first)


@pytest.mark.parametrize("criteria", [{"steps": 256}, {"iterations": 4, "seconds": 1e9}])
def test_a_budget_of_steps_or_iterations_lowers_the_rate(criteria, tmp_path):
    history = (
        small(Cue, out=tmp_path, schedule="budget", learning_rate=4e-3).train(criteria).history
    )
    assert [row["learning_rate"] for row in history] == pytest.approx([4e-3, 3e-3, 2e-3, 1e-3])


def test_a_budget_of_seconds_lowers_the_rate(tmp_path, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[-1])
    callbacks = [lambda *_: now.append(now[-1] + 25)]
    simulation = small(Cue, out=tmp_path, schedule="budget", learning_rate=4e-3)
    history = simulation.train({"seconds": 100, "steps": 1e6}, callbacks=callbacks).history
    rates = [row["learning_rate"] for row in history]
    assert rates[:4] == pytest.approx([4e-3, 3e-3, 2e-3, 1e-3])


def rates(result):
    return [round(row["learning_rate"] / 12e-4, 6) for row in result.history]


@pytest.mark.parametrize("schedule", ["linear", "budget"])
@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ({"steps": 64}, {"iterations": 4}, [1, 0.75, 0.5, 0.25]),
        ({"steps": 64}, {"return_mean": 9}, [1, 1, 1, 1]),
        ({"steps": 128, "return_mean": 0}, {"return_mean": 9}, [1, 0.5, 1, 1]),
    ],
)
def test_a_run_goes_on_learning_past_its_first_end(schedule, first, then, expected, tmp_path):
    simulation = small(Cue, out=tmp_path, schedule=schedule, learning_rate=12e-4, return_window=1)
    simulation.train(first)
    result = simulation.train(then, callbacks=[lambda _, row: row["iterations"] == 4])
    assert rates(result) == pytest.approx(expected)


def test_a_budget_of_seconds_that_is_used_up_gives_way_to_steps(tmp_path):
    simulation = small(Cue, out=tmp_path, schedule="budget", learning_rate=12e-4)
    steps = 64 * len(simulation.train({"seconds": 0.05}).history)
    assert rates(simulation.train({"steps": 2 * steps + 64}))[steps // 64] > 0.5


def test_iterations_that_are_longer_than_asked_for_all_learn(tmp_path):
    simulation = small(Cue, "a3c", tmp_path, steps_per_iteration=1, learning_rate=12e-4)
    simulation.train({"steps": 8})
    assert rates(simulation.train({"iterations": 4})) == [1, 0.75, 0.5, 0.25]


def test_dqn_reports_the_mean_rate_of_its_updates(tmp_path):
    simulation = small(Cue, "dqn", tmp_path, learning_rate=12e-4, train_every=32)
    simulation.train({"steps": 64})
    assert rates(simulation.train({"iterations": 2})) == [0.25, 0.125]


@pytest.mark.parametrize(
    ("criteria", "saved"), [({"steps": 129}, []), ({"iterations": 3}, []), ({"seconds": 99}, [128])]
)
def test_training_past_zero_by_steps_is_refused(criteria, saved, tmp_path):
    with pytest.raises(ValueError, match=r"rate is 0 from step 128 on.*raise zero_by_steps"):
        small(Cue, out=tmp_path, zero_by_steps=128).train(criteria)
    assert [Checkpoint.read(path).steps for path in list_checkpoints(tmp_path)] == saved


def test_a_pickle_from_the_first_release_still_loads():
    data = b"cfastframes.harness._optim\nSchedule\n(Vlinear\nF1.0\nI4\ntR."
    assert pickle.loads(data)(1) == 0.75
