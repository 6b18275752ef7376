"""What runs on a device: on CUDA in `make test-gpu`, and on the CPU in `make test`."""

import functools

import pytest
import torch

from fastframes import PrioritizedReplayBuffer, Transform
from tests.harness.toys import Cue, small
from tests.replay.checks import assert_batch
from tests.replay.counting import add_counting, assert_intact


@pytest.fixture
def device(pytestconfig):
    return torch.zeros(1, device=pytestconfig.getoption("device")).device


@pytest.fixture
def buffer():
    buffer = PrioritizedReplayBuffer(500, seed=0)
    add_counting(buffer, 0, 500)
    return buffer


def keep_busy(device):
    """Queue work, so that what is queued next runs long after it was asked for."""
    square = torch.ones((4096, 4096) if device.type == "cuda" else (8, 8), device=device)
    for _ in range(5):
        square = square @ square / len(square)


@pytest.mark.parametrize("options", [{}, {"prefetch": 0}, {"epochs": 30}, {"length": 4}])
def test_batches_are_exact_under_a_slow_consumer(buffer, device, options):
    """The consumer reads each batch late, and has dropped it by then."""
    copies = []
    for _, batch in zip(range(40), buffer.batches(48, device=device, **options), strict=False):
        keep_busy(device)
        assert batch.obs.device == batch.ids.device == device
        copies.append(batch[torch.arange(len(batch), device=device)])
    for copy in copies:
        assert_intact(copy.to_torch("cpu")._map(torch.Tensor.numpy))


@pytest.mark.parametrize("is_pinned", [False, True])
def test_out_may_be_filled_again_as_soon_as_to_torch_returns(buffer, device, is_pinned):
    out = buffer.sample(256)
    if is_pinned and device.type == "cuda":
        out.obs = torch.from_numpy(out.obs).pin_memory().numpy()
    keep_busy(device)
    sent = buffer.get(range(256), out=out).to_torch(device)
    buffer.get(range(244, 500), out=out)
    # On the CPU the tensors share the arrays' memory.
    expected = range(244, 500) if device.type == "cpu" else range(256)
    assert_batch(sent.to_torch("cpu"), buffer.get(expected))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_floats_are_the_same_on_the_device(buffer, device, dtype):
    transform = Transform(shift=3, dtype=dtype, mean=[0.1, 0.2, 0.3, 0.4], std=0.3)
    there = next(buffer.batches(8, transform=transform, device=device, seed=0))
    here = next(buffer.batches(8, transform=transform, seed=0)).to_torch()
    assert there.obs.device == device and torch.equal(there.obs.cpu(), here.obs)


def test_tensors_on_the_device_go_back_in(buffer, device):
    batch = next(buffer.batches(8, epochs=1, device=device))
    buffer.update_priorities(batch.ids, (batch.action + 1.0).requires_grad_())
    assert buffer.priorities(batch.ids).tolist() == (batch.action + 1).tolist()
    buffer.update(batch.ids, reward=batch.reward)
    steps = batch.obs, batch.action, batch.reward, batch.next_obs, batch.terminated
    assert_intact(buffer.get(batch.ids))
    assert_intact(buffer.get(buffer.add_batch(*steps, streams=batch.ids)))
    assert_intact(buffer.get([buffer.add(*(rows[0] for rows in steps))]))


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "options"),
    [("ppo", {}), ("dqn", {"epsilon_steps": 200, "n_step": 1, "prioritized": True})],
)
def test_an_agent_learns_from_pixels(agent, options, device, tmp_path):
    """Random play scores 2 of 4."""
    env = functools.partial(Cue, "grey", "discrete")
    simulation = small(env, agent, tmp_path, device=str(device), **options)
    assert simulation.train({"return_mean": 3.7, "steps": 10_000}).stopped_by == "return_mean"
