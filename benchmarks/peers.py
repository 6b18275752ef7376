"""Other libraries' replay buffers, each set up and called in its fastest way."""

from functools import partial
from unittest import mock

import cpprb
import numpy as np
import stable_baselines3.common.buffers
import tianshou.data
import torch
import torchrl.data
from gymnasium import spaces
from sb3_extra_buffers.compressed import CompressedReplayBuffer
from tensordict import TensorDict

from .contender import ALPHA, BETA, Contender, Drawn
from .recordings import Transition


class SB3Interface(Contender):
    """With `channel_last`, `add` gets the transposed views that SB3's Atari pipeline makes."""

    optimize = False

    @property
    def exact_at_ends(self):
        return not self.optimize

    def buffer_class(self):
        raise NotImplementedError

    def build(self, capacity):
        frames, actions = self.recording.frames, self.recording.actions
        low, high = (0, 255) if frames.dtype == np.uint8 else (-np.inf, np.inf)
        self.buffer = self.buffer_class()(
            capacity,
            spaces.Box(low, high, self.recording.obs_shape, frames.dtype),
            spaces.Discrete(18) if actions.ndim == 1 else spaces.Box(-1, 1, actions.shape[1:]),
            device="cpu",
            optimize_memory_usage=self.optimize,
            handle_timeout_termination=not self.optimize,
        )
        self.add, self.sample = self.buffer.add, self.buffer.sample

    def arguments(self, step):
        obs, next_obs = (stack.reshape(1, *stack.shape) for stack in (step.obs, step.next_obs))
        if self.channel_last:
            obs, next_obs = obs.transpose(0, 3, 1, 2), next_obs.transpose(0, 3, 1, 2)
        return (
            obs,
            next_obs,
            np.array([step.action]),
            np.array([step.reward], np.float32),
            np.array([step.terminated or step.truncated]),
            [{"TimeLimit.truncated": step.truncated}],
        )

    def unpack(self, sample):
        fields = sample.observations, sample.actions, sample.rewards, sample.next_observations
        return Drawn(*(tensor.numpy() for tensor in fields))

    def write_rows(self, batch):
        """Write into its arrays what `add` would, many rows at once."""
        buffer = self.buffer
        rows = slice(buffer.pos, buffer.pos + len(batch.obs))
        buffer.observations[rows, 0] = batch.obs
        buffer.actions[rows, 0] = batch.action.reshape(len(batch.obs), -1)
        buffer.rewards[rows, 0] = batch.reward
        buffer.dones[rows, 0] = batch.terminated | batch.truncated
        buffer.full, buffer.pos = rows.stop == buffer.buffer_size, rows.stop % buffer.buffer_size
        if self.optimize:
            buffer.observations[buffer.pos, 0] = batch.next_obs[-1]
        else:
            buffer.next_observations[rows, 0] = batch.next_obs
            buffer.timeouts[rows, 0] = batch.truncated


class SB3(SB3Interface):
    def buffer_class(self):
        return stable_baselines3.common.buffers.ReplayBuffer

    extend = SB3Interface.write_rows


class SB3Extra(SB3Interface):
    """sb3-extra-buffers, with `optimize_memory_usage`, which halves its size."""

    optimize = True
    method = "zstd3"

    def buffer_class(self):
        dtypes = {"elem_type": self.recording.frames.dtype.type, "runs_type": np.uint16}
        return partial(CompressedReplayBuffer, compression_method=self.method, dtypes=dtypes)

    def feed_more(self, count):
        """`add` compresses each stack twice, as `next_obs` and then as `obs`. Once fills sooner."""
        compress, last = self.buffer._compress, (None, None)

        def once(stack):
            nonlocal last
            if not np.array_equal(stack, last[0]):
                last = stack, compress(stack)
            return last[1]

        with mock.patch.object(self.buffer, "_compress", once):
            super().feed_more(count)

    def payload(self) -> float:
        """Compressed bytes per transition, without what Python and the allocator add."""
        return sum(map(len, self.buffer.observations.flat)) / self.capacity


class SB3ExtraLz4(SB3Extra):
    method = "lz4-block/1"

    def extend(self, batch):
        """Where the recording repeats, copy the blocks of the pass before.

        This won't do for zstd, whose blocks keep more memory than a copy of them would.
        """
        start = self.buffer.pos - len(self.recording)
        if start < 0:
            return super().extend(batch)
        blocks = self.buffer.observations[start : start + len(batch.obs) + 1, 0]
        copies = np.array([bytes(memoryview(block)) for block in blocks], object)
        self.write_rows(batch._replace(obs=copies[:-1], next_obs=copies[1:]))


class Cpprb(Contender):
    shared = False  # whether to keep each frame once, with `next_of`
    prioritized = False

    @property
    def _stack_last(self):
        """Stacks are shared by `stack_compress`, which wants them on the last axis."""
        return self.shared and bool(self.recording.stack)

    def build(self, capacity):
        shape, actions = self.recording.obs_shape, self.recording.actions
        obs = {"shape": (*shape[1:], shape[0]) if self._stack_last else shape}
        obs["dtype"] = self.recording.frames.dtype
        act = {"shape": actions.shape[1:] or 1, "dtype": actions.dtype}
        fields = {"obs": obs, "act": act, "rew": {}, "done": {}}
        options = {"next_of": "obs"} if self.shared else {}
        if self._stack_last:
            options["stack_compress"] = "obs"
        if not self.shared:
            fields["next_obs"] = obs
        if self.prioritized:
            self.buffer = cpprb.PrioritizedReplayBuffer(capacity, fields, alpha=ALPHA, **options)
            self.sample = partial(self.buffer.sample, beta=BETA)
        else:
            self.buffer = cpprb.ReplayBuffer(capacity, fields, **options)
            self.sample = self.buffer.sample

    def arguments(self, step, axis=0):
        obs, next_obs = step.obs, step.next_obs
        if self._stack_last:
            obs, next_obs = np.moveaxis(obs, axis, -1), np.moveaxis(next_obs, axis, -1)
        ended = bool(np.any(step.terminated | step.truncated))
        return obs, step.action, step.reward, next_obs, step.terminated, ended

    def add(self, obs, action, reward, next_obs, terminated, ended):
        self.buffer.add(obs=obs, act=action, rew=reward, next_obs=next_obs, done=terminated)
        if ended:
            self.buffer.on_episode_end()

    def extend(self, batch):
        self.add(*self.arguments(batch, axis=1))

    def update(self, sample, priorities):
        self.buffer.update_priorities(sample["indexes"], priorities)

    def unpack(self, sample):
        obs, next_obs = sample["obs"], sample["next_obs"]
        if self._stack_last:
            obs, next_obs = np.moveaxis(obs, -1, 1), np.moveaxis(next_obs, -1, 1)
        return Drawn(obs, sample["act"], sample["rew"], next_obs)


class Tianshou(Contender):
    """Images are stored as in its Atari examples: only the newest frame of `obs`."""

    bulk = 100
    prioritized = False

    @property
    def exact_at_ends(self):
        return len(self.recording.obs_shape) == 1  # Only vectors keep their `obs_next`.

    def build(self, capacity):
        options = {"ignore_obs_next": not self.exact_at_ends}
        if stack := self.recording.stack:
            options |= {"stack_num": stack, "save_only_last_obs": True}
        if self.prioritized:
            self.buffer = tianshou.data.PrioritizedReplayBuffer(capacity, ALPHA, BETA, **options)
        else:
            self.buffer = tianshou.data.ReplayBuffer(capacity, **options)
        self.add, self.sample = self.buffer.add, self.buffer.sample

    def arguments(self, step):
        names = "obs", "act", "rew", "obs_next", "terminated", "truncated"
        return (tianshou.data.Batch(dict(zip(names, step, strict=True))),)

    def extend(self, batch):
        """Merge a small buffer that holds what `add` would store: adding singly takes minutes."""
        (data,) = self.arguments(batch)
        data.done, data.rew = data.terminated | data.truncated, data.rew.astype(float)
        if self.recording.stack:
            data.obs = data.obs[:, -1]
        if not self.exact_at_ends:
            data.pop("obs_next")
        part = tianshou.data.ReplayBuffer(len(data))
        part.set_batch(data)
        part._size = len(data)
        self.buffer.update(part)

    def update(self, sample, priorities):
        self.buffer.update_weight(sample[1], priorities)

    def unpack(self, sample):
        batch, _ = sample
        return Drawn(batch.obs, batch.act, batch.rew, batch.obs_next)


class TorchRL(Contender):
    """A `LazyTensorStorage` of dense observations."""

    bulk = 100
    prioritized = False
    sequence_length = None

    def build(self, capacity):
        sampler = None
        if self.prioritized:
            sampler = torchrl.data.PrioritizedSampler(capacity, ALPHA, BETA)
        elif self.sequence_length and capacity >= self.sequence_length:
            sampler = torchrl.data.SliceSampler(
                slice_len=self.sequence_length,
                end_key="done",
                truncated_key=None,
                cache_values=True,
            )
        storage = torchrl.data.LazyTensorStorage(capacity)
        self.buffer = torchrl.data.ReplayBuffer(storage=storage, sampler=sampler)
        self.add, self.sample = self.buffer.add, partial(self.buffer.sample, return_info=True)

    def arguments(self, step):
        fields = dict(zip(Transition._fields, map(torch.as_tensor, step), strict=True))
        fields["done"] = (fields["terminated"] | fields.pop("truncated")).unsqueeze(-1)
        return (TensorDict(fields, batch_size=np.shape(step.reward)),)

    def extend(self, batch):
        (data,) = self.arguments(batch)
        if self.prioritized:
            self.buffer.extend(data)
        else:  # A slice is copied whole, and the writer's index element by element.
            start = len(self.buffer)
            self.buffer.storage.set(slice(start, start + len(data)), data)

    def sample_sequences(self, count, length):
        return self.sample(count * length)

    def update(self, sample, priorities):
        self.buffer.update_priority(sample[1]["index"], torch.from_numpy(priorities).float())

    def unpack(self, sample):
        return Drawn(*(sample[0][name].numpy() for name in Drawn._fields))


def torchrl_has_priorities() -> bool:
    """Its sum tree is an extension that loads only with the PyTorch that it was built for."""
    try:
        import torchrl._torchrl  # noqa: F401
    except ImportError:
        return False
    return True


# Every configuration by its name in the table, the slowest to fill first.
COMPRESSING = {
    "sb3-extra-buffers zstd": SB3Extra,
    "sb3-extra-buffers lz4": SB3ExtraLz4,
}
PEERS = COMPRESSING | {
    "SB3": SB3,
    "SB3 optimize_memory_usage": partial(SB3, optimize=True),
    "Tianshou": Tianshou,
    "cpprb next_of": partial(Cpprb, shared=True),
    "cpprb": Cpprb,
    "TorchRL": TorchRL,
}
