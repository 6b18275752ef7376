"""A batch belongs to its holder."""

import copy
import gc
import pickle

import numpy as np
import pytest
import torch

from fastframes import Batch, ReplayBuffer
from tests.replay.checks import assert_batch, everything, fields_of, refused
from tests.replay.model import each, stacked
from tests.replay.sources import Field, Source, fill
from tests.support import DTYPES, assert_same

FIELDS = {"image": Field(size=(84, 84)), "state": (Field(None, dtype="float32"),)}


def filled(cls=ReplayBuffer, **options):
    buffer, rows = cls(60, seed=0, **options), stacked(Source(FIELDS).steps(60, 25))
    buffer.add_batch(**rows, streams=0, extras={"value": np.arange(60.0)})
    return buffer


@pytest.fixture
def buffer(either_class):
    return filled(either_class)


DRAWS = {
    "sample": lambda buffer, size=16, **options: buffer.sample(size, **options),
    "get": lambda buffer, size=16, **options: buffer.get(buffer.sample(size).ids, **options),
    "sequences": lambda buffer, size=16, **options: buffer.sample_sequences(
        size, 9, boundary="pad", **options
    ),
}


@pytest.fixture(params=DRAWS)
def draw(request):
    return DRAWS[request.param]


def overwrite(batch):
    each(lambda array: array.fill(1), fields_of(batch))


@pytest.mark.parametrize(
    "hold",
    [
        lambda array: array,
        lambda array: array[3:5, ::2].T,
        memoryview,
        torch.from_numpy,
        lambda array: torch.from_dlpack(array)[1],
    ],
    ids=["array", "view", "memoryview", "tensor", "dlpack"],
)
def test_recycled_memory_never_changes_under_a_holder(hold):
    buffer, held = filled(), []
    for _ in range(40):
        holder = hold(buffer.sample(8).obs["image"])
        held.append((holder, np.asarray(holder).copy()))
        overwrite(buffer.sample(8))
    del buffer
    gc.collect()
    overwrite(filled().sample(8))
    for holder, expected in held:
        assert_same(holder, expected)


def test_memory_is_recycled_once_its_holders_are_gone():
    buffer, addresses, obstacles = filled(), set(), []
    for _ in range(50):
        image = buffer.sample(64).obs["image"]
        addresses.add(image.ctypes.data)
        size = image.nbytes
        del image
        obstacles.append(np.empty(size, np.uint8))  # It would take memory that had been freed.
    assert len(addresses) <= 4


def test_padding_is_zero_in_recycled_memory(buffer):
    for _ in range(5):
        batch = DRAWS["sequences"](buffer)
        assert not batch.obs["image"][~batch.mask].any()
        assert not batch.next_obs["image"][~batch.mask].any()
        overwrite(batch)


def test_writing_to_a_batch_changes_neither_the_buffer_nor_its_other_fields(buffer, draw):
    before, batch = everything(buffer), draw(buffer)
    arrays = []
    each(arrays.append, fields_of(batch))
    assert all(array.flags.c_contiguous and array.flags.aligned for array in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    overwrite(batch)
    assert_batch(everything(buffer), before)


def test_out_is_filled_in_place(buffer, draw):
    out = draw(buffer)
    twin, arrays = copy.deepcopy(buffer), fields_of(out)
    overwrite(out)
    assert draw(buffer, out=out) is out
    assert_batch(draw(twin), arrays)


def test_out_of_another_size_kind_or_buffer_is_refused(buffer):
    other = ReplayBuffer(10)
    fill(other, 10)
    for out in (buffer.sample(15), buffer.sample_sequences(16, 1), other.sample(16)):
        before = copy.deepcopy(out)
        with refused(buffer, (TypeError, ValueError), "out"):
            buffer.sample(16, out=out)
        assert_batch(out, before)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "spoil",
    [read_only, np.asfortranarray, lambda x: x.view(np.int8), lambda x: x[1:], lambda x: None],
)
def test_out_with_an_unusable_array_is_refused(spoil):
    buffer = filled()
    out = buffer.sample(16)
    out.next_obs["image"] = spoil(out.next_obs["image"])
    before = copy.deepcopy(out)
    with refused(buffer, (TypeError, ValueError), r"out\.next_obs\['image'\]"):
        buffer.sample(16, out=out)
    assert_batch(out, before)


def test_get_may_refill_the_batch_that_its_ids_come_from():
    buffer = filled()
    out = buffer.sample(16)
    expected = buffer.get(out.ids[::-1], n_step=3)
    assert_batch(buffer.get(out.ids[::-1], n_step=3, out=out), expected)


def test_a_batch_is_not_a_tuple_but_pickles(buffer, draw):
    batch = draw(buffer)
    assert type(batch) is Batch
    with pytest.raises(TypeError):
        iter(batch)
    assert_batch(pickle.loads(pickle.dumps(batch)), batch)


@pytest.mark.parametrize("device", [None, "cpu", torch.device("cpu")])
def test_to_torch_shares_memory_on_the_cpu(buffer, draw, device):
    batch = draw(buffer)
    tensors = batch.to_torch(device)

    def check(tensor, array):
        assert isinstance(tensor, torch.Tensor)
        assert tensor.data_ptr() == array.ctypes.data

    assert type(tensors) is Batch
    each(check, fields_of(tensors), fields_of(batch))
    assert_batch(tensors, batch)


def test_to_torch_on_another_device():
    tensors = filled().sample(4).to_torch("meta")
    devices = set()
    each(lambda tensor: devices.add(tensor.device.type), fields_of(tensors))
    assert devices == {"meta"}
    assert tensors.obs["image"].shape == (4, 4, 84, 84)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != "longdouble"])
def test_to_torch_keeps_the_dtype(dtype):
    buffer = ReplayBuffer(5)
    rows = fill(buffer, 5, Field(dtype=dtype))
    assert_same(everything(buffer).to_torch().obs.numpy(), rows["obs"])


def test_tensors_go_back_in(either_class):
    buffer = either_class(10)
    obs = torch.arange(12, dtype=torch.uint8).reshape(2, 6)
    buffer.add(obs[0], torch.tensor(3), torch.tensor(0.5), obs[1], torch.tensor(False))
    buffer.update(buffer.sample(1).to_torch().ids, reward=torch.tensor([2.0]))
    assert_batch(buffer.get([0]), {"next_obs": obs[1:], "action": [3], "reward": np.float32([2])})
