"""LSTM policies: learning sees the states that acting had, and they serve their purpose."""

import functools

import pytest
import torch

from . import toys
from .toys import Clock, Cue, Echo, Visitors, play, small


def collect(env, length, rollouts=1, **settings):
    """A network, its last rollout and that rollout's observations."""
    torch.manual_seed(0)
    plain = {"preset": "ppo1-continuous", "normalize_observations": False}
    team = toys.learners(env, lstm=True, lstm_size=8, **plain, **settings)
    network = team.members[0].network
    torch.nn.init.normal_(network.head.weight)  # So that the state shows in the probabilities.
    for _ in range(rollouts):
        rollout, seen = toys.collect(team, length)
    return network, rollout, torch.from_numpy(seen)


@pytest.mark.parametrize(
    ("env", "network"), [(Cue, "mlp"), (Visitors, "mlp"), (lambda: Cue("grey"), "small-cnn")]
)
def test_any_minibatch_replays_the_outputs_of_acting(env, network):
    settings = {"envs": 2, "lstm_steps": 5, "normalize_advantages": False, "network": network}
    network, rollout, obs = collect(env, 13, rollouts=2, **settings)
    shuffled = rollout.shuffled()
    assert sorted(shuffled.tolist()) == sorted(rollout.rows().tolist()) != shuffled.tolist()
    for rows in (shuffled, *shuffled.split(7), shuffled.flip(0)):
        outputs, values = network(obs[rows], rollout.state(rows))
        log_probs = network.distribution.log_prob(outputs, rollout.actions[rows])
        torch.testing.assert_close(log_probs, rollout.log_probs[rows])
        torch.testing.assert_close(values, (rollout.returns - rollout.advantages)[rows])


def test_a_state_is_blank_just_when_its_agent_arrives():
    _, rollout, _ = collect(Visitors, 5, rollouts=2, envs=1)  # Steps 5, 0, 1, 2 and 3.
    blank = ~rollout.trace.states[rollout.rows()].flatten(1).any(1)
    assert blank.tolist() == [False, True, False, False, False, False, True, False]


class Mortal(Cue):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"lives": 9 - self._time}


def test_a_lost_life_leaves_the_memory_alone():
    _, rollout, _ = collect(Mortal, 6, envs=1, terminal_on_life_loss=True)
    assert rollout.trace.states.flatten(1).any(1).tolist() == [False, True, True, True, False, True]


def test_the_gradient_flows_back_within_an_episode_and_lstm_steps():
    network, rollout, obs = collect(Cue, 8, envs=1, lstm_steps=6)
    rows = rollout.shuffled()
    outputs = network(obs.requires_grad_()[rows], rollout.state(rows))[0][rows.argsort()]
    for time, reached in ((3, [0, 1, 2, 3]), (5, [4, 5]), (7, [6, 7])):
        (gradient,) = torch.autograd.grad(outputs[time, 0], obs, retain_graph=True)
        assert gradient.any(1).nonzero()[:, 0].tolist() == reached


def test_truncation_bootstraps_with_the_memory_of_its_episode():
    network, rollout, _ = collect(lambda: Clock(True), 4, envs=1, gamma=1, gae_lambda=1)
    memory = network.blank_state(1)
    with torch.no_grad():
        values = [network(torch.tensor([[time]]), memory)[1].item() for time in range(4)]
    assert rollout.returns[2].item() == pytest.approx(1 + values[3], abs=1e-5)


SMALL_LSTM = {"lstm": True, "lstm_size": 16, "hidden": [16], "gamma": 0.5}
FORGETFUL = functools.partial(Visitors, once=True)


@pytest.mark.parametrize(("env", "best"), [(Echo, 4), (FORGETFUL, 10)])
def test_ppo_recalls_the_first_cue(env, best, tmp_path):
    """With no memory, the most to expect is 2.5 and 6.5."""
    simulation = small(env, out=tmp_path, learning_rate=0.01, **SMALL_LSTM)
    result = simulation.train({"return_mean": 0.97 * best, "steps": 20_000})
    assert result.stopped_by == "return_mean" and play(env, tmp_path) > 0.9 * best


def test_a3c_recalls_the_first_cue(tmp_path):
    options = {"envs": 4, "rollout_steps": 6, "normalize_advantages": True, "learning_rate": 0.03}
    simulation = small(FORGETFUL, "a3c", tmp_path, **options, **SMALL_LSTM)
    assert simulation.train({"return_mean": 8.5, "steps": 30_000}).stopped_by == "return_mean"
    assert play(FORGETFUL, tmp_path) > 7.5


def test_dqn_has_no_lstm_and_a_run_keeps_its_own(tmp_path):
    with pytest.raises(ValueError, match="unknown dqn option 'lstm'"):
        small(Cue, "dqn", lstm=True)
    small(Cue, out=tmp_path, lstm=True, histograms=True).train({"steps": 1})
    with pytest.raises(ValueError, match="keep the network, hidden, lstm"):
        small(Cue, lstm=False).train({"steps": 128}, tmp_path)
