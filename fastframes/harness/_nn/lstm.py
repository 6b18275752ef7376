"""The state of LSTM policies: carried along while acting, and replayed while learning."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fastframes.harness._runtime.devices import torch_threads


def make_lstm(inputs: int, size: int) -> nn.LSTM:
    lstm = nn.LSTM(inputs, size)
    for name, parameter in lstm.named_parameters():
        if name.startswith("weight"):
            with torch_threads(1):  # The last bits depend on the threads.
                nn.init.orthogonal_(parameter)
        else:
            nn.init.zeros_(parameter)
    with torch.no_grad():
        lstm.get_parameter("bias_ih_l0")[size : 2 * size] = 1  # The forget gates start open.
    return lstm


@dataclass
class LSTMState:
    """What a network's LSTMs know before its input. `state` is (sequence, LSTM, h or c, width).

    Without `starts`, each row of the input is the next step of one sequence, and `state` moves on.
    With it, the input is whole sequences one after another, and `starts` marks their first rows.
    """

    state: Tensor
    starts: Tensor | None = None

    def through(self, lstm: nn.LSTM, index: int, inputs: Tensor) -> Tensor:
        """The outputs of the network's LSTM number `index`."""
        before = self.state[:, index].unbind(1)
        if self.starts is None:
            # For one step, three times as fast as calling the layer.
            after = torch.lstm_cell(inputs, before, *lstm.all_weights[0])
            self.state[:, index] = torch.stack(after, 1)
            return after[0]
        # Padded to one length, since the fused kernel cannot forget in the middle of a sequence.
        sequence = self.starts.cumsum(0) - 1
        time = torch.arange(len(inputs), device=inputs.device) - self.starts.nonzero()[sequence, 0]
        padded = inputs.new_zeros(int(time.max()) + 1, len(self.state), inputs.shape[1])
        first = tuple(part[None].contiguous() for part in before)
        outputs: Tensor = lstm(padded.index_put((time, sequence), inputs), first)[0]
        return outputs[time, sequence]


@dataclass(frozen=True)
class Trace:
    """A rollout's LSTM states, a row for each step.

    `states` is from before the step. `previous` is the row of the step before, or -1 where the
    gradient stops: at an agent's first step, and at the start of each stretch of `lstm_steps`.
    """

    states: Tensor
    previous: Tensor

    def replay(self, rows: Tensor) -> LSTMState:
        """For any rows: those that follow each other are a sequence, from its recorded state."""
        starts = torch.ones(len(rows), dtype=torch.bool)
        starts[1:] = self.previous[rows[1:]] != rows[:-1]
        return LSTMState(self.states[rows[starts]], starts.to(self.states.device))

    def shuffle(self, rows: Tensor) -> Tensor:
        """Put whole sequences in a random order."""
        sequence = (self.previous[rows] < 0).cumsum(0) - 1
        return rows[torch.randperm(int(sequence[-1]) + 1)[sequence].argsort(stable=True)]
