"""An environment's keyword arguments, which its run keeps."""

import json
from pathlib import Path

import gymnasium
import pytest

from fastframes._cli import main
from fastframes.harness import Simulation
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._plotting.curves import find_runs

from .toys import Cue, small


class Wage(Cue):
    def __init__(self, pay, tax=0):
        super().__init__()
        self._pay = pay - tax

    def step(self, action):
        return self._show().copy(), self._pay, True, False, {}


gymnasium.register("Wage-v0", Wage)
gymnasium.register("Salary-v0", Wage, kwargs={"pay": 100})


def test_the_commands_take_them_and_the_run_keeps_them(tmp_path, monkeypatch, capsys):
    def evaluated(*flags):
        capsys.readouterr()
        assert main(["eval", *flags, "--episodes", "1", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["return_mean"]

    monkeypatch.chdir(tmp_path)
    flags = "steps_per_iteration = 8\nnormalize_observations = false"
    Path("c.toml").write_text(f"{flags}\n[env_kwargs]\npay = 1\ntax = 2\n")
    train = ["train", "dqn", "Wage-v0", "--no-progress-bar", "--out", "run"]
    assert main([*train, "--steps", "8", "--config", "c.toml", "--env-kwargs", '{"pay": 7}']) == 0
    assert main([*train, "--steps", "16", "--resume", "run"]) == 0
    (run,) = find_runs([Path("run")])
    assert [row["return_mean"] for row in run.history] == [5, 5]
    assert run.env == 'Wage-v0 {"pay": 7, "tax": 2}'

    assert evaluated("run", "--out", "tables") == 5
    assert '"{""pay"": 7, ""tax"": 2}"' in next(Path("tables").iterdir()).read_text()
    assert evaluated("run", "--env-kwargs", '{"tax": 0}') == 7
    assert evaluated("--agent", "random", "--env", "Wage-v0", "--env-kwargs", '{"pay": 3}') == 3
    assert main(["eval", "run", "--env", "Salary-v0"]) == 1
    assert "pass those for Salary-v0 as env_kwargs" in capsys.readouterr().err
    assert evaluated("run", "--env", "Salary-v0", "--env-kwargs", "{}") == 100


def test_a_new_simulation_plays_and_resumes_the_runs_environment(tmp_path):
    small("Salary-v0", out=tmp_path / "a", env_kwargs={"tax": 1}).train({"steps": 64})
    simulation = small("Salary-v0", out=tmp_path / "b")
    simulation.load_agent(tmp_path / "a")
    assert simulation.run(1).returns == [99]
    assert simulation.train({"steps": 128}, tmp_path / "a").history[-1]["return_mean"] == 99
    assert simulation.metadata["env_kwargs"] == {"tax": 1}


@pytest.mark.long
@pytest.mark.parametrize(
    ("env", "kwargs", "agents"),
    [
        ("mpe2:simple_spread", {"N": 2}, 2),
        ("mpe/simple_spread-v4", {"N": 4}, 4),
        ("mobile-small-ma-v0", {"config": {"EP_MAX_TIME": 2}}, 5),
    ],
)
def test_environments_of_several_agents_take_them(env, kwargs, agents):
    assert len(EnvFactory(env, kwargs).agents) == agents


def test_the_atari_emulator_takes_those_that_it_can():
    factory = EnvFactory("ALE/Pong-v5", {"full_action_space": True})
    assert factory.action_space.n == 18
    assert not EnvFactory("ALE/Pong-v5", {"obs_type": "ram"}).has_image
    with pytest.raises(ValueError, match=r"takes only .* not 'difficulty'"):
        EnvFactory("ALE/Pong-v5", {"difficulty": 1})


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ("pay=3", "must be a JSON object such as"),
        ("[3]", "must be a JSON object"),
        ('{"pay": NaN}', "finite numbers"),
        ({"pay": {1: 2}}, "text keys"),
        ({"pay": print}, "give a function as the env"),
    ],
)
def test_what_a_run_could_not_keep_is_refused(kwargs, message):
    with pytest.raises(ValueError, match=message):
        Simulation("Wage-v0", config={"env_kwargs": kwargs})
