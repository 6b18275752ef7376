"""The way to a device. A stand-in for CUDA's stream copies as late as the real one may."""

import io
import time

import numpy as np
import pytest
import torch

from fastframes import Mix, PrioritizedReplayBuffer, ReplayBuffer, Transform
from fastframes._replay.reading import delivery
from fastframes._support import bfloat16
from tests.replay.checks import assert_batch
from tests.replay.counting import add_counting
from tests.support import assert_same


class LateCopy:
    """A copy and its event. It reads its source only when it has to end."""

    def __init__(self, source, before):
        self.source, self.before = source, before
        self.target, self.has_ended, self.is_awaited = torch.full_like(source, 0xAB), False, False

    def query(self):
        return self.has_ended

    def synchronize(self):
        if not self.has_ended:
            if self.before:
                self.before.synchronize()
            self.target.copy_(self.source)
            self.has_ended = True


class LateStream:
    def __init__(self):
        self.blocks, self.copies = 0, []

    def pinned(self, size):
        self.blocks += 1
        return torch.empty(size, dtype=torch.uint8)

    def send(self, block):
        self.copies.append(LateCopy(block, self.copies[-1] if self.copies else None))
        return self.copies[-1].target, self.copies[-1]

    def hand_over(self, copy, event):
        event.is_awaited = True

    def catch_up(self):
        """The consumer's kernels run at last, after only the copies that they wait for."""
        for copy in self.copies:
            if copy.is_awaited:
                copy.synchronize()


@pytest.fixture
def stream(monkeypatch):
    stream = LateStream()
    monkeypatch.setattr(delivery, "CudaLink", lambda device: stream)
    return stream


def counting(cls=ReplayBuffer):
    buffer = cls(100, seed=0)
    add_counting(buffer, 0, 100)
    return buffer


@pytest.mark.parametrize("lag", [1, 2, 30])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prefetch": 0},
        {"epochs": 9},
        {"length": 3, "next_obs": False},
        {"fields": ["obs"], "offsets": {"action": [0, 1, 2]}},
        {"length": 3, "next_obs": "last", "transform": Transform(crop=40, shift=2)},
    ],
)
def test_no_block_is_written_while_a_copy_may_read_it(stream, lag, options):
    batches, truth = (
        counting().batches(16, device="cuda", **options),
        counting().batches(16, **options),
    )
    for _ in range(60 // lag):
        given = [next(batches) for _ in range(lag)]
        stream.catch_up()
        for batch in given:
            expected = next(truth)
            assert isinstance(batch.obs, torch.Tensor)
            assert_batch(batch, expected)
            assert_same(batch.padded, expected.padded)
    assert stream.blocks <= (16 if "epochs" in options else 6)


@pytest.mark.parametrize("dtype", [">i2", ">f8", "bool", "complex64", "uint16"])
def test_every_way_gives_the_same_values(stream, dtype):
    buffer, obs = ReplayBuffer(4), np.arange(6).reshape(2, 3).astype(dtype)
    buffer.add({"x": obs, "none": obs[:0]}, None, 1, {"x": obs[::-1], "none": obs[:0]}, False)
    batches = [next(buffer.batches(2, device=device)) for device in ("cuda", "cpu")]
    stream.catch_up()
    for batch in *batches, buffer.sample(2).to_torch():
        assert batch.next_obs["x"].tolist() == [obs[::-1].tolist()] * 2
        assert batch.obs["none"].shape == (2, 0, 3)


@pytest.mark.parametrize("stored", ["uint8", ">u2", "float32", "bfloat16"])
@pytest.mark.parametrize(("dtype", "channels_first"), [("float32", False), ("bfloat16", True)])
def test_bytes_cross_the_bus_and_become_floats_there(stream, stored, dtype, channels_first):
    buffer = ReplayBuffer(9, dtypes={"obs": stored})
    buffer.add_episode(np.arange(5 * 16 * 20 * 3).reshape(5, 16, 20, 3) % 251, None, [0] * 4, True)
    numbers = {"mean": [0.1, 0.2, 0.3], "std": [0.7, 0.8, 0.9]}
    transform = Transform(shift=2, channels_first=channels_first, dtype=dtype, **numbers)
    stream.hand_over = lambda copy, event: event.synchronize()
    for source in buffer, Mix([buffer, buffer]):
        sent, made = (
            next(source.batches(4, transform=transform, device=device, seed=0))
            for device in ("cuda", "cpu")
        )
        assert sent.obs.dtype == made.obs.dtype and torch.equal(sent.obs, made.obs)
        assert torch.equal(sent.next_obs, made.next_obs)
    assert len(stream.copies[0].source) == buffer.get([0] * 4).obs.nbytes


def test_each_tensor_of_a_batch_is_its_own(stream):
    batches = counting().batches(4, device="cuda")
    with torch.inference_mode():  # as in an evaluation, while the next batch is sent ahead
        next(when_decoded(batches))
    batch = next(batches)
    stream.catch_up()
    weight = torch.ones(4, requires_grad=True)
    loss = (weight * batch.discount).sum()
    batch.reward.clamp_(-1, 1)
    loss.backward()
    assert torch.equal(weight.grad, batch.discount)
    torch.save((batch.obs, batch.reward, batch.ids), file := io.BytesIO())
    assert_same(torch.load(io.BytesIO(file.getvalue())), (batch.obs, batch.reward, batch.ids))
    assert batch.ids.untyped_storage().nbytes() == batch.ids.nbytes


def when_decoded(batches):
    """The iterator, once it has given a batch and those ahead are ready to be sent."""
    next(batches)
    while not all(parcel.pending.is_done() for parcel in batches._ahead):
        time.sleep(0.001)
    return batches


def test_a_send_that_failed_is_made_again_with_the_same_values(stream, monkeypatch):
    buffer, obs = ReplayBuffer(4), np.arange(6).astype(">i4")
    buffer.add(obs, None, 1, obs[::-1], False)
    batches = when_decoded(buffer.batches(2, device="cuda"))
    batches._ahead[0].hurry()
    with monkeypatch.context() as patch:
        patch.setattr(stream, "send", None)  # Sending the one after ahead fails.
        next(batches)
    batch = next(batches)
    stream.catch_up()
    assert batch.obs.tolist() == [obs.tolist()] * 2


def test_a_send_that_fails_takes_no_batch_from_an_epoch(stream, monkeypatch):
    buffer = ReplayBuffer(4)
    buffer.add_episode(range(5), None, np.zeros(4), True)
    batches = buffer.batches(2, epochs=1, device="cuda")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(stream, "send", None)
        next(batches)
    assert sum(map(len, batches)) == 4


def test_the_hosts_memory_is_asked_for_whatever_the_default_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: None)
    link, empty = delivery.CudaLink(torch.device("cuda")), torch.empty
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory, **k: empty(*a, **k))
    monkeypatch.setattr(bfloat16.importlib.util, "find_spec", lambda name: None)
    with torch.device("meta"):
        tensors = link.pinned(8), bfloat16.from_bits(np.zeros(2, np.uint16))
    assert all(tensor.is_cpu for tensor in tensors)


def test_cuda_is_refused_at_once_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="finds no CUDA device"):
        counting().batches(4, device="cuda")


class Elsewhere(torch.Tensor):
    """Like a tensor on a GPU, NumPy cannot read it until it has been fetched."""

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def elsewhere(values):
    return torch.tensor(values).as_subclass(Elsewhere)


def test_tensors_of_any_device_are_taken():
    buffer, with_grad = PrioritizedReplayBuffer(9), torch.ones(2, requires_grad=True) * 2
    buffer.add(*map(elsewhere, ([1, 2], 3, 0.5, [2, 3], False)), extras=with_grad[0])
    rows = [[2, 3], [7, 7]], [4, 5], [1.0, 2.0], [[3, 4], [8, 8]], [False, True]
    buffer.add_batch(*map(elsewhere, rows), extras=with_grad, mask=elsewhere([True, True]))
    buffer.update(elsewhere([2]), reward=elsewhere([6.0]))
    buffer.update_priorities(elsewhere([0, 1]), with_grad.bfloat16())
    batch = buffer.get(elsewhere([0, 1, 2]))
    assert (batch.reward.tolist(), batch.extras.tolist()) == ([0.5, 1, 6], [2, 2, 2])
    assert buffer.priorities(elsewhere([0, 2])).tolist() == [2, 1]


@pytest.mark.parametrize("is_pinned", [False, True])
def test_to_torch_returns_early_only_from_memory_that_cuda_has_read(monkeypatch, is_pinned):
    early = set()
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda _: is_pinned)
    monkeypatch.setattr(torch.Tensor, "to", lambda _, device, non_blocking: early.add(non_blocking))
    counting().sample(4).to_torch("cuda")
    assert early == {not is_pinned}
