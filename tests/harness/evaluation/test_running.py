import random
import shutil

import numpy as np
import pytest
import torch

from fastframes.harness import Simulation
from fastframes.harness._evaluation import running

from ..toys import Faulty, small
from .toys import Counter, Lottery, figures, loaded


def test_a_row_has_the_mean_and_deviation_of_each_number():
    result = loaded(Counter, "random").run(1)
    (row,) = result.episodes
    assert row.pop("duration") > 0 and row.pop("episode_seed") >= 0
    assert row == {
        **{"episode": 0, "return": 10, "length": 4},
        **{"reward_mean": 2.5, "reward_std": 1.25**0.5},
        **{"info/twice_mean": 5, "info/twice_std": 5**0.5},
        **{"info/rare_mean": 1, "info/rare_std": 0},
        **{"info/totals/a_mean": 5, "info/totals/a_std": 0},
        **{"info/totals/b_mean": 7, "info/totals/b_std": 0},
    }
    assert result.info == {"twice": 5, "rare": 1, "totals/a": 5, "totals/b": 7}
    assert result.files == []


def test_workers_change_nothing_even_for_a_careless_environment():
    # It draws from the global generator, and counts its episodes.
    simulation = small(lambda: Lottery(own=False), out="run", lstm=True)
    simulation.train({"iterations": 1})
    simulation.load_agent(explore=True)
    shutil.rmtree("run/checkpoints")
    alone = figures(simulation.run(7))
    assert figures(simulation.run(7, workers=2)) == alone
    assert figures(simulation.run(3)) == alone[:3]
    assert len({row["info/luck_mean"] for row in alone}) == 7


def test_a_workers_failure_is_one_error_and_prints_nothing(capsys):
    with pytest.raises(ChildProcessError, match="RuntimeError: the cable is loose"):
        loaded(lambda: Faulty("raise", 2), "random").run(2, workers=2)
    assert capsys.readouterr().err == ""


def test_a_nan_reward_is_an_error():
    with pytest.raises(FloatingPointError, match="NaN"):
        loaded(lambda: Faulty("nan reward", 2), "random").run(1)


@pytest.mark.parametrize("env", [Lottery, lambda: Lottery(own=False), "mobile-small-ma-v0"])
def test_any_rows_episode_can_be_repeated(env):
    simulation = loaded(env, "fixed")
    first, second = figures(simulation.run(2, episode_length=5))
    again = figures(simulation.run(2, episode_length=5, episode_seed=second["episode_seed"]))
    assert again == [second | {"episode": 0}, second]
    assert first | {"episode": 1, "episode_seed": second["episode_seed"]} != second


def test_the_episodes_are_those_of_the_first_release():
    rows = loaded(Counter, "random").run(2).episodes
    assert [row["episode_seed"] for row in rows] == [1250085407, 1559074079]


def test_an_endless_environment_needs_a_length(monkeypatch):
    monkeypatch.setattr(running, "_ENDLESS", 50)
    config = {"episode_length": 70, "progress_bar": False}
    limited = Simulation(lambda: Counter(length=None), "random", config=config)
    assert (limited.run(1).length_mean, limited.run(1, episode_length=3).returns) == (70, [6])
    assert loaded("Pendulum-v1", "random").run(1).length_mean == 200
    assert loaded(lambda: Counter(length=50), "random").run(1).length_mean == 50
    with pytest.raises(ValueError, match=r"has not ended after 50 steps.*episode_length"):
        loaded(lambda: Counter(length=None), "random").run(1)


def test_the_callers_generators_are_left_alone():
    simulation = loaded(lambda: Lottery(own=False), "random")

    def draws_after(action):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        action()
        return random.random(), np.random.random(), torch.rand(1).item()

    assert draws_after(lambda: simulation.run(1)) == draws_after(lambda: None)


def test_progress_counts_episodes(capsys):
    Simulation(Counter, "random").run(3)
    assert "3 of 3 episodes" in capsys.readouterr().err
