"""In every path that the harness takes, `~` is the home folder."""

from pathlib import Path

import pytest

from fastframes._cli import main
from fastframes.harness import Simulation

from .toys import Cue, small


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


def test_a_simulation(home):
    small(Cue, out="~/my run").train({"iterations": 1})
    result = small(Cue).train({"iterations": 2}, Path("~/my run"))
    assert result.last_checkpoint.parents[1] == home / "my run"
    (home / "c.toml").write_text("seed = 7")
    simulation = Simulation(Cue, config="~/c.toml", out="~/scores")
    simulation.load_agent("~/my run")
    files = simulation.run(1, write_results=True).files
    assert {file.parent for file in files} == {home / "scores"}
    assert simulation.metadata["seed"] == 7
    assert not list(Path().iterdir())


def test_a_folder_named_like_home_can_still_be_used(home):
    result = small(Cue, "dqn", out="./~/run").train({"iterations": 1})
    small(Cue, "dqn").load_agent(result.best_checkpoint)
    assert result.best_checkpoint.parents[1].samefile("./~/run")
    assert not list(home.iterdir())


def test_the_commands(home):
    (home / "c.toml").write_text('out = "~/run"\nprogress_bar = false\noptim_epochs = 1')
    train = ["train", "ppo", "CartPole-v1", "--config=~/c.toml", "--seed=0"]
    assert main([*train, "--iterations=1"]) == 0
    assert main([*train, "--iterations=2", "--resume=~/run"]) == 0
    assert main(["eval", "~/run", "--episodes=1", "--out=~/scores"]) == 0
    assert main(["plot", "~/run", "--out=~/curves.svg"]) == 0
    assert main(["plot", "~/run", "--out=~/v1.svg/"]) == 0
    assert list(home.glob("scores/*.csv")) and list(home.glob("v1.svg/*.png"))
    assert (home / "curves.svg").is_file()
    assert not list(Path().iterdir())
