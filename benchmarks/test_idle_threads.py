"""Whether the sampling threads, once a batch is made, take time from PyTorch's."""

from functools import partial

import psutil
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN

from . import recordings
from .machine import CPUS
from .ours import Ours
from .timing import OURS, Operation, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced

_ALONE = "no sampling threads"


class Learner(Ours):
    """PyTorch has every core, and the buffer as many threads as `samplers`."""

    threads = len(CPUS)
    samplers: int

    def build(self, capacity):
        super().build(capacity, threads=self.samplers)

    def start_threads(self) -> int:
        """How many threads sampling starts."""
        before = psutil.Process().num_threads()
        self.sample(256)
        sampling = psutil.Process().num_threads() - before
        torch.set_num_threads(self.threads)
        self._network = NatureCNN(spaces.Box(0, 255, self.recording.obs_shape, "uint8"))
        return sampling

    def learning(self) -> Operation:
        """A forward and backward pass, timed from the moment that `sample` returns."""
        return Operation(
            lambda obs: self._network(torch.from_numpy(obs) / 255).sum().backward(),
            lambda: (self.sample(32).obs,),
        )


@pytest.mark.skipif(len(CPUS) < 2, reason="one core gets no sampling threads")
def test_pytorch_after_sample(benchmark, share, add_row):
    makers = {_ALONE: partial(Learner, samplers=1), OURS: partial(Learner, samplers=len(CPUS))}
    with started(makers, share(recordings.load, "Pong"), recordings.STEPS) as workers:
        each(workers, "fill")
        threads = each(workers, "start_threads")
        assert threads[OURS] > threads[_ALONE] == 0
        ours, others = race(benchmark, timers(workers, "learning"), rounds=60)
    add_row("PyTorch beside idle sampling threads: training step", "us", ours, others, within=1.05)
