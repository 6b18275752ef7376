"""Action masks. `Doors` fails at an illegal action, pays 4 at best, and 2 for random play."""

import functools
import json

import gymnasium
import numpy as np
import pytest

from fastframes._cli import main
from fastframes.harness import Simulation

from .toys import Doors, DoorsForTwo, Greedy, Visitors, play, small

LEARNING = {
    "ppo": {"learning_rate": 3e-3},
    "a3c": {"learning_rate": 1e-2},
    "dqn": {"epsilon_steps": 300, "n_step": 1},
    Greedy: {},
}


@pytest.mark.parametrize("agent", LEARNING)
@pytest.mark.parametrize(("env", "place", "best"), [(Doors, "obs", 4), (DoorsForTwo, "info", 8)])
def test_training_and_evaluation_take_only_legal_actions(agent, env, place, best, tmp_path):
    env = functools.partial(env, place)
    simulation = small(env, agent, tmp_path, gamma=0.5, **LEARNING[agent])
    result = simulation.train({"return_mean": 0.87 * best, "steps": 20_000})
    assert result.stopped_by == "return_mean"
    assert simulation.metadata["options"]["action_mask"] == "action_mask"
    assert play(env, tmp_path, agent=agent) > 0.85 * best
    simulation.load_agent(explore=True)
    assert simulation.run(20).return_mean > 0.7 * best


def test_each_component_has_its_own_mask_under_a_key_of_the_users(tmp_path):
    env = functools.partial(Doors, "info", "Legal", components=2)
    simulation = small(env, out=tmp_path, action_mask="Legal", lstm=True, lstm_size=8)
    (row,) = simulation.train({"iterations": 1}).history
    assert row["entropy"] == pytest.approx(2 * np.log(2), abs=0.01)
    assert simulation.run(5).length_mean == 4


def test_dqn_bootstraps_from_legal_actions_only(tmp_path):
    class OnlyTheFirst(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(9)

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": np.arange(9) == 0}

        def step(self, action):
            return 0, -1.0, False, False, self.reset()[1]

    options = {"gamma": 0.5, "n_step": 1, "normalize_observations": False}
    simulation = small(OnlyTheFirst, "dqn", tmp_path, target_update_every=50, **options)
    # The values of the others stay near 0, and would give -1.
    assert simulation.train({"steps": 2000}).history[-1]["q_mean"] == pytest.approx(-2, abs=0.05)


@pytest.mark.parametrize(
    "env", [Doors, functools.partial(Doors, "info", components=2), DoorsForTwo]
)
def test_baselines_take_only_legal_actions(env):
    def mean(agent, **options):
        simulation = Simulation(env, agent, config={"progress_bar": False}, seed=0)
        simulation.load_agent(**options)
        return simulation.run(10).return_mean

    best = 8 if env is DoorsForTwo else 4
    assert mean("brute-force") == best
    assert 0 < mean("random") < best
    assert mean("fixed", action=1) == 0  # The first open door is never the best.


def test_masks_can_be_turned_off(tmp_path):
    with pytest.raises(AssertionError, match="closed"):
        small(Doors, out=tmp_path, action_mask="off").train({"steps": 1})
    with pytest.raises(AssertionError, match="closed"):
        Simulation(Doors, "random", config={"action_mask": "off"}, seed=0).run(9)


def test_a_checkpoint_from_before_masks_goes_on_without_them(tmp_path, capsys):
    path = small("Taxi-v4", out=tmp_path, action_mask="off").train({"steps": 1}).last_checkpoint
    state = json.loads((path / "checkpoint.json").read_text())
    for name in ("action_mask", "encoder", "optimizer"):
        del state["metadata"]["options"][name]
    (path / "checkpoint.json").write_text(json.dumps(state))
    resumed = small("Taxi-v4")
    resumed.train({"steps": 128}, tmp_path)
    assert resumed.metadata["options"]["action_mask"] == "off"

    def mean(*flags):
        main(["eval", str(tmp_path), "--episodes", "2", "--explore", "--json", *flags])
        return json.loads(capsys.readouterr().out)["return_mean"]

    assert mean() < -400 < -201 < mean("--action-mask", "auto")  # An illegal action costs 10.


def test_a_named_key_must_be_there(tmp_path):
    with pytest.raises(ValueError, match="action_mask is 'legal', but after a reset no agent"):
        small(Doors, out=tmp_path / "run", action_mask="legal").train({"steps": 1})
    assert not (tmp_path / "run").exists()


class Masked(gymnasium.Wrapper):
    def __init__(self, first, later):
        super().__init__(gymnasium.make("CartPole-v1"))
        self._first, self._later = first, later

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], {"action_mask": self._first}

    def step(self, action):
        return *self.env.step(action)[:4], {"action_mask": self._later}


@pytest.mark.parametrize("later", [[0, 1, 1], [0, 2], "01"])
def test_a_mask_that_does_not_fit_is_refused(later, tmp_path):
    with pytest.raises(ValueError, match="a 0 or a 1 for each of the 2 choices"):
        small(lambda: Masked([1, 1], later), out=tmp_path).train({"steps": 1})


UNFOLLOWABLE = [
    ([1, 1], None, "is missing"),
    ([1, 1], [0, 0], "allows no action"),
    ([0, 0], [1, 1], "allows no action"),
    ([1, 1, 1], [1, 1], "for each of the 2 choices"),
    (None, [1, 0], "came after the reset"),
]


@pytest.mark.parametrize(("first", "later", "cause"), UNFOLLOWABLE)
def test_a_mask_that_cannot_be_followed_is_refused(first, later, cause, tmp_path):
    env, cause = functools.partial(Masked, first, later), f"{cause}.*set action_mask to off"
    with pytest.raises(ValueError, match=cause):
        small(env, out=tmp_path, normalize_observations=False).train({"steps": 1})
    with pytest.raises(ValueError, match=cause):
        Simulation(env, "random", seed=0).run(1)
    assert Simulation(env, "random", config={"action_mask": "off"}, seed=0).run(1).return_mean > 5


def test_a_trained_agent_refuses_masks_that_training_never_saw(tmp_path):
    small(lambda: Masked(None, None), out=tmp_path).train({"steps": 1})
    with pytest.raises(ValueError, match="came after the reset"):
        play(lambda: Masked(None, [1, 0]), tmp_path)


@pytest.mark.parametrize("last", [None, [0, 0]])
def test_the_last_step_of_an_episode_needs_no_mask(last, tmp_path):
    simulation = small(lambda: Masked([1, 0], last), out=tmp_path, episode_length=1)
    assert simulation.train({"steps": 1}).history[0]["entropy"] == 0
    assert simulation.run(1).returns == [1]


@pytest.mark.parametrize("guest_from", [None, 1])
def test_one_of_several_agents_may_always_go_without_masks(guest_from, tmp_path):
    class HostIsMasked(Visitors):
        def reset(self, seed=None, options=None):
            return super().reset(seed)[0], {"host": {"action_mask": [0, 1]}}

        def step(self, actions):
            assert actions["host"] == 1
            *rest, _ = super().step(actions)
            masked = ["host", "guest"] if self._time == guest_from else ["host"]
            return *rest, {agent: {"action_mask": [0, 1]} for agent in masked}

    simulation = small(HostIsMasked, out=tmp_path, normalize_observations=False)
    if guest_from is None:  # The guest makes 4 of 10 steps.
        (row,) = simulation.train({"steps": 1}).history
        assert row["entropy"] == pytest.approx(0.4 * np.log(2), abs=0.02)
    else:
        with pytest.raises(ValueError, match="action_mask of 'guest' came after the reset"):
            simulation.train({"steps": 1})


def test_an_algorithm_that_ignores_its_mask_is_refused(tmp_path):
    heedless = type("Heedless", (Greedy,), {"act": lambda _, obs, explore: [0] * 4})
    with pytest.raises(ValueError, match=r"Heedless.act gave an action that .* does not allow"):
        small(lambda: Masked([0, 1], [0, 1]), heedless, tmp_path).train({"steps": 1})
