"""The networks of PPO, A3C and DQN: an encoder, perhaps an LSTM, and the heads."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from fastframes.harness._nn.distributions import distribution_for
from fastframes.harness._nn.encoders import Blueprint, initialized
from fastframes.harness._nn.lstm import LSTMState, make_lstm
from fastframes.harness._nn.scaling import Moments


class Network(nn.Module):
    """Observations to one output for each logit, action mean or Q-value: `-inf` if it is illegal.

    It stays in evaluation mode, except inside `learning`.
    """

    activation: type[nn.Module] = nn.ReLU
    head_gain = 1.0

    def __init__(self, blueprint: Blueprint, lstm_size: int | None = None) -> None:
        super().__init__()
        self._masked = blueprint.role.mask_key is not None
        self._has_modes = blueprint.users is not None or lstm_size is not None
        self.scaler = blueprint.scaler()
        self.distribution = distribution_for(blueprint.role.action_space)
        self.body, self.features = blueprint.body(self.activation)
        self.lstm: nn.LSTM | None = None
        if lstm_size is not None:
            self.lstm, self.features = make_lstm(self.features, lstm_size), lstm_size
        self.head = initialized(nn.Linear(self.features, self.distribution.size), self.head_gain)
        self.eval()

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Dropout and batch norms train in here, and only here can cuDNN differentiate an LSTM."""
        if self._has_modes:
            self.train()
        try:
            yield
        finally:
            if self._has_modes:
                self.eval()

    def blank_state(self, rows: int) -> LSTMState | None:
        """That of agents who have seen nothing yet, or None if the network has no LSTM."""
        if self.lstm is None:
            return None
        lstms = 1 if getattr(self, "value_lstm", None) is None else 2
        device = next(self.parameters()).device
        return LSTMState(torch.zeros(rows, lstms, 2, self.features, device=device))

    def _through(self, obs: Any, state: LSTMState | None) -> tuple[Any, Tensor, Tensor]:
        """The body's inputs, the head's, and the outputs."""
        inputs = self.scaler(obs["observation"] if self._masked else obs)
        features = self.body(inputs)
        if self.lstm is not None:
            assert state is not None
            features = state.through(self.lstm, 0, features)
        outputs = self.head(features)
        if self._masked:
            outputs = outputs.masked_fill(~obs["action_mask"], -math.inf)
        return inputs, features, outputs

    def outputs(self, obs: Any, state: LSTMState | None = None) -> Tensor:
        return self._through(obs, state)[2]

    def forward(self, obs: Any, state: LSTMState | None = None) -> Any:
        return self.outputs(obs, state)


class ActorCritic(Network):
    """Also gives the value: for images from the same body and LSTM, or else from its own."""

    activation = nn.Tanh
    head_gain = 0.01

    def __init__(self, blueprint: Blueprint, lstm_size: int | None = None) -> None:
        super().__init__(blueprint, lstm_size)
        self.value_body = None if blueprint.convolves else blueprint.body(self.activation)[0]
        self.value_lstm: nn.LSTM | None = None
        if self.lstm is not None and self.value_body is not None:
            self.value_lstm = make_lstm(self.lstm.input_size, self.features)
        self.value_head = initialized(nn.Linear(self.features, 1), 1.0)
        self.return_moments = Moments()
        self.eval()

    def forward(self, obs: Any, state: LSTMState | None = None) -> tuple[Tensor, Tensor]:
        inputs, features, outputs = self._through(obs, state)
        if self.value_body is not None:
            features = self.value_body(inputs)
        if state is not None and self.value_lstm is not None:
            features = state.through(self.value_lstm, 1, features)
        return outputs, self.value_head(features)[:, 0]
