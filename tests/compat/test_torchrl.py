"""With one seed, `Storage` gives what TorchRL's `LazyTensorStorage` gives."""

import copy
import multiprocessing

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torchrl import data as rl
from torchrl.data.replay_buffers.samplers import prioritized
from torchrl.modules import QValueActor
from torchrl.objectives import DQNLoss, SoftUpdate

from fastframes._replay.stores.frames import FrameStore
from fastframes.compat.torchrl import Storage
from tests.compat.torchrl_rows import assert_equal

EPISODE = 13


@pytest.fixture(scope="module")
def rollout(atari_frames):
    """`rollout(start, steps)`: two environments' next steps, as a collector gives them."""
    frames = torch.from_numpy(atari_frames("Pong").copy())

    def make(start, steps):
        time = torch.arange(start, start + steps) + torch.tensor([[0], [10 * EPISODE]])

        def seen(at):
            stacks = frames[(at + time // EPISODE)[..., None] + torch.arange(4)]
            return {"pixels": stacks, "state": {"depth": stacks[..., :2, :20, :20] / 255, "at": at}}

        done = (time % EPISODE == EPISODE - 1)[..., None]
        after = {"reward": time[..., None] % 3 * 1.0, "done": done, "terminated": done}
        rest = {
            "action": time % 6,
            "map": frames[time, :32, :32],
            "collector": {"traj_ids": time // EPISODE},
        }
        data = TensorDict({**seen(time), **rest, "next": seen(time + 1) | after}, time.shape)
        return data.refine_names(None, "time")

    return make


@pytest.fixture(autouse=True)
def one_thread():
    """On several, TorchRL's own storage keeps any of the rows that one call writes to a slot."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def both(size=90, ndim=1, kind=rl.TensorDictReplayBuffer, **makers):
    return [
        kind(storage=storage(size, ndim=ndim), **{name: make() for name, make in makers.items()})
        for storage in (Storage, rl.LazyTensorStorage)
    ]


def assert_same_samples(buffers, size=12):
    samples = []
    for buffer in buffers:
        torch.manual_seed(len(buffer))
        np.random.seed(len(buffer))
        samples.append(buffer.sample(size))
    assert_equal(*samples)
    return samples[0]


class Leaves:
    """TorchRL's compiled trees load only with the PyTorch that they were built for."""

    def __init__(self, size, reduce=torch.sum):
        self.values, self.reduce = torch.zeros(size), reduce

    def __getitem__(self, index):
        return self.values[index]

    def __setitem__(self, index, value):
        self.values[index] = torch.as_tensor(value, dtype=torch.float32)

    def query(self, first, end):
        return self.reduce(self.values[first:end]).item()

    def scan_lower_bound(self, mass):
        return torch.searchsorted(self.values.cumsum(0), torch.as_tensor(mass))


@pytest.fixture(autouse=True)
def trees(monkeypatch):
    if prioritized.SumSegmentTreeFp32 is None:
        for bits in 32, 64:
            monkeypatch.setattr(prioritized, f"SumSegmentTreeFp{bits}", Leaves)
            monkeypatch.setattr(
                prioritized, f"MinSegmentTreeFp{bits}", lambda n: Leaves(n, torch.min)
            )


SAMPLERS = {
    "uniform": rl.RandomSampler,
    "without replacement": rl.SamplerWithoutReplacement,
    "slices by id": lambda: rl.SliceSampler(slice_len=4, traj_key=("collector", "traj_ids")),
    "slices by end": lambda: rl.SliceSampler(
        slice_len=4, end_key=("next", "done"), strict_length=False
    ),
    "prioritized": lambda: rl.PrioritizedSampler(90, 0.7, 0.5),
}


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_across_wrapping(rollout, sampler, ndim):
    buffers = both(ndim=ndim, sampler=SAMPLERS[sampler])
    for start in range(0, 120, 20):
        for buffer in buffers:
            data = rollout(start, 20)
            buffer.extend(data if ndim == 2 else data.reshape(-1))
        sample = assert_same_samples(buffers)
        if sampler == "prioritized":
            for buffer in buffers:
                buffer.update_tensordict_priority(sample.set("td_error", sample["action"] + 1.0))
    assert_equal(buffers[0][:], buffers[1][:])
    assert buffers[0].storage.nbytes < buffers[1][:]["pixels"].nbytes / 5


def test_single_adds_lists_and_every_kind_of_index(rollout):
    buffers, data = both(20, kind=rl.ReplayBuffer), rollout(0, 30)[0]
    for buffer in buffers:
        for step in data[:9]:
            buffer.add(step)
        buffer.extend(list(data[9:].unbind(0)))
    mask = torch.arange(20) % 3 == 0
    for index in (
        3,
        -1,
        slice(2, 9, 2),
        [4, 4, 0],
        torch.tensor([[1, 2], [3, 4]]),
        mask,
        slice(None),
    ):
        assert_equal(buffers[0].storage[index], buffers[1].storage[index])
    assert torch.equal(buffers[0]["pixels"][2:4, 1].float(), buffers[1]["pixels"][2:4, 1].float())


def test_looking_at_flags_decodes_no_frame(rollout, monkeypatch):
    buffer = both(sampler=SAMPLERS["slices by end"])[0]
    buffer.extend(rollout(0, 40).reshape(-1))
    read, get = [], FrameStore.get
    monkeypatch.setattr(
        FrameStore, "get", lambda *a, **k: read.append(np.size(a[1])) or get(*a, **k)
    )
    assert buffer[:]["next", "done"].sum() == 6
    assert read == []
    buffer.sample(8)
    assert 0 < sum(read) <= 8


def test_writing_back(rollout):
    buffers, rng = both(40), np.random.default_rng(0)
    for buffer in buffers:
        buffer.extend(rollout(0, 25).reshape(-1))
    for round in range(30):
        index = torch.from_numpy(rng.choice(40, 5, replace=False))
        for buffer in buffers:
            buffer.set_at_("action", index, index)
            buffer[index[:2]] = TensorDict({"next": {"reward": torch.full((2, 1), -1.0)}}, [2])
            buffer[index[2:]] = rollout(round, 3)[1]
            buffer.set_at_("map", torch.full((32, 32), round, dtype=torch.uint8), int(index[0]))
            buffer.extend(rollout(round, 2)[0])
        assert_equal(buffers[0][:], buffers[1][:])
    assert len(buffers[0].storage._frames.buffer) <= 90


def test_multi_step_and_prefetch(rollout):
    from torchrl.envs import MultiStepTransform

    options = {"prefetch": lambda: 2, "batch_size": lambda: 8}
    buffers = both(transform=lambda: MultiStepTransform(3, 0.9), **options)
    for start in range(0, 120, 20):
        for buffer in buffers:
            buffer.extend(rollout(start, 20)[0])
    assert_equal(buffers[0].storage[:], buffers[1].storage[:])
    for _ in range(4):
        sample = buffers[0].sample()
        assert torch.equal(sample["next", "pixels"], buffers[1][sample["index"]]["next", "pixels"])


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize("way", ["dumps", "state_dict", "deepcopy", "empty"])
def test_it_goes_on_after(way, ndim, rollout, tmp_path):
    def extend(start):
        for buffer in buffers:
            buffer.extend(rollout(start, 20) if ndim == 2 else rollout(start, 20).reshape(-1))

    buffers, fresh = both(ndim=ndim), both(ndim=ndim)[0]
    extend(0)
    if way == "dumps":
        buffers[0].dumps(tmp_path)
        fresh.loads(tmp_path)
    elif way == "state_dict":
        fresh.extend(rollout(50, 3) if ndim == 2 else rollout(50, 3)[0])
        fresh.load_state_dict(buffers[0].state_dict())
    elif way == "deepcopy":
        fresh = copy.deepcopy(buffers[0])
    else:
        fresh = buffers[0]
        for buffer in buffers:
            buffer.empty()
    buffers[0] = fresh
    for start in 20, 40, 60:
        extend(start)
        assert_same_samples(buffers)


def test_a_dqn_trains_the_same_weights(rollout):
    class Network(torch.nn.Sequential):
        def forward(self, stacks):
            return super().forward(stacks / 255)

    weights = []
    for buffer in both():
        torch.manual_seed(0)
        network = Network(
            torch.nn.Conv2d(4, 2, 12, 12), torch.nn.Flatten(-3), torch.nn.Linear(98, 6)
        )
        actor = QValueActor(network, in_keys=["pixels"], action_space="categorical")
        loss = DQNLoss(actor, action_space="categorical")
        updater, optimizer = SoftUpdate(loss, eps=0.9), torch.optim.Adam(network.parameters())
        weights.append(network[0].weight.detach().clone())
        for start in range(0, 100, 10):
            buffer.extend(rollout(start, 10).reshape(-1))
            optimizer.zero_grad()
            loss(buffer.sample(16))["loss"].backward()
            optimizer.step()
            updater.step()
        weights.append(network[0].weight)
    assert torch.equal(weights[1], weights[3]) and not torch.equal(weights[0], weights[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.set("pixels", data["pixels"][:, :2]), "shape mismatch for key .*pixels"),
        (lambda data: data.set("pixels", data["pixels"] / 255), "dtype mismatch for key .*pixels"),
        (lambda data: data.set("action", torch.zeros(5, 2)), "shape mismatch for key .*action"),
        (lambda data: data.exclude("map"), "Missing keys in data .*map"),
    ],
)
def test_bad_data_changes_nothing(rollout, change, message):
    storage, data = Storage(10), rollout(0, 15)[0]
    storage.set(torch.arange(10), data[:10])
    with pytest.raises(RuntimeError, match=message):
        storage.set(torch.arange(5), change(data[10:].clone()))
    assert_equal(storage[:], data[:10])


def test_it_refuses_to_be_shared_and_passes_on_what_has_no_image(rollout):
    storage = Storage(10)
    storage.set(torch.arange(3), torch.eye(3))
    assert torch.equal(storage[:], torch.eye(3))
    with pytest.raises(RuntimeError, match="belongs to one process"):
        multiprocessing.get_context("spawn").Process(target=print, args=(storage,)).start()


def test_the_state_of_another_class_is_refused(rollout):
    buffers = both()
    for buffer in buffers:
        buffer.extend(rollout(1, 50)[0])
    with pytest.raises(RuntimeError, match='no "frames"'):
        buffers[0].storage.load_state_dict(buffers[1].storage.state_dict())
    assert_same_samples(buffers)


def test_assigning_a_key_of_a_full_buffer(rollout):
    buffers = both(size=20)
    for buffer in buffers:
        buffer.extend(rollout(0, 20)[0])
        buffer["action"] = buffer["action"] + 1
        buffer["next", "pixels"] = buffer["next", "pixels"] // 2
        buffer[:].clone()["action"] = torch.zeros(20, dtype=torch.int64)
    assert torch.equal(buffers[0]["action"], rollout(0, 20)[0]["action"] + 1)
    assert_same_samples(buffers)
