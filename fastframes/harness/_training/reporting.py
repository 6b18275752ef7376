"""What a run shows of itself: progress.csv, TensorBoard, the log and the meter."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.tensorboard.writer import SummaryWriter

from fastframes.harness._algorithms import state
from fastframes.harness._algorithms.learners import Learners
from fastframes.harness._nn.networks import Network
from fastframes.harness._runs.history import Row, append_row, write_history
from fastframes.harness._runtime.devices import count_rows, to_tensor
from fastframes.harness._runtime.logs import log
from fastframes.harness._runtime.meter import Meter


class Reporter:
    def __init__(
        self, run: Path, history: list[Row], steps: int, total: float | None, bar: bool
    ) -> None:
        self.history = history
        self._run = run
        self._columns: dict[str, None] = {}
        # TensorBoard hides what an earlier process wrote after the checkpoint.
        self._board: Any = SummaryWriter(
            str(run / "tensorboard"), purge_step=steps + 1, flush_secs=10
        )
        self._meter = Meter("step", total, bar, steps)

    def add(self, row: Row) -> None:
        self.history.append(row)
        if row.keys() <= self._columns.keys():
            append_row(self._run, self._columns, row)
        else:  # Returns, losses and info metrics appear only after some iterations.
            self._columns = dict.fromkeys(name for old in reversed(self.history) for name in old)
            write_history(self._run, self._columns, self.history)
        steps = int(row["steps"])
        for name, value in row.items():
            if name != "steps":
                self._board.add_scalar(name, value, steps)
        log(logging.INFO, "iteration", **row)
        self._meter.show(steps, row.get("return_mean"))

    def add_histograms(self, learners: Learners) -> None:
        found: dict[str, Tensor] = {}
        for (tag, member), obs in zip(learners.tagged.items(), learners.recent_obs, strict=False):
            if isinstance(network := getattr(member, "network", None), Network):
                found |= _activations(network, tag, obs)
        for tag, member in learners.tagged.items():
            for path, parameter, kept in state.statistics(member, tag):
                optimizer, _, name = path.partition("/")
                found[f"weights/{name}"] = parameter
                if parameter.grad is not None:
                    found[f"gradients/{name}"] = parameter.grad
                found |= {
                    f"{optimizer}/{key}/{name}": t
                    for key, t in kept.items()
                    if getattr(t, "ndim", 0)
                }
        for name, tensor in found.items():
            self._board.add_histogram(name, tensor.detach().cpu(), learners.steps)

    def close(self) -> None:
        self._meter.close()
        self._board.close()


@torch.no_grad()
def _activations(network: Network, tag: str, obs: Any) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    names = {
        layer: f"activations/{tag}{name}"
        for name, layer in network.named_modules()
        if isinstance(layer, nn.ReLU | nn.Tanh) or name.endswith("head")
    }
    with contextlib.ExitStack() as hooks:
        for layer in names:
            hook = layer.register_forward_hook(lambda at, _, out: found.update({names[at]: out}))
            hooks.callback(hook.remove)
        network(
            to_tensor(obs, next(network.parameters()).device), network.blank_state(count_rows(obs))
        )
    return found
