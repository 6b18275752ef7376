"""Searches on Ray Tune."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

from fastframes._cli import main
from fastframes.harness._algorithms.ppo import PPOOptions
from fastframes.harness._runs.checkpoints import Checkpoint
from fastframes.harness._search.planning import Search
from fastframes.harness._search.record import SearchRecord, TrialRecord
from fastframes.harness._search.schedulers import make_scheduler
from fastframes.harness._search.space import draw, read_space
from tests.harness.toys import Cue, Greedy, dense_encoder, play, small

from .helpers import Signalling


def steps_of(search):
    return [Checkpoint.find(run, "last").steps for run in sorted(search.glob("trial-*"))]


@pytest.mark.release
def test_the_command_stops_a_bad_trial_early_and_resumes_the_others(cluster, tmp_path, capsys):
    """The cluster runs two trials at once, so the third meets a good one's scores."""
    (tmp_path / "c.toml").write_text("checkpoint_every = 2\n[search]\nlearning-rate = [5]\n")
    out, start = tmp_path / "search", ["tune", "ppo", "CartPole-v1"]
    flags = ["--config", str(tmp_path / "c.toml"), "--seed", "0", "--ray", cluster.address]
    flags += ["--search", "learning_rate=1e-3,2e-3,0,1e30", "--scheduler", "asha"]
    assert main([*start, *flags, "--steps", "12288", "--out", str(out)]) == 0
    lines = capsys.readouterr().out.splitlines()
    endings = {line.split()[0]: line for line in lines}
    assert lines[0].endswith("stopped by steps")
    assert endings["trial-002"].endswith("learning_rate=0  stopped by scheduler")
    assert "failed: FloatingPointError" in endings["trial-003"]
    assert lines[-1].startswith(f"Best checkpoint: {out / lines[0].split()[0]}")
    bad = Checkpoint.find(out / "trial-002", "last").steps
    assert bad <= 4096
    assert play("CartPole-v1", out, episodes=5) > 100
    assert not [*out.rglob("*.pkl")]

    assert main([*start, *flags, "--steps", "1", "--out", str(out)]) == 1
    assert "already holds a search" in capsys.readouterr().err
    assert main([*start, "--resume", str(out), "--steps", "13312", "--scheduler", "fifo"]) == 0
    assert Checkpoint.find(out / lines[0].split()[0], "last").steps == 13312
    assert Checkpoint.find(out / "trial-002", "last").steps == bad


@pytest.mark.release
def test_a_search_outlives_a_killed_trial_and_sigterm(cluster, tmp_path):
    driver = os.getpid()

    def env():
        killed = Signalling(Cue(), tmp_path / "killed", 40, signal.SIGKILL)
        return Signalling(killed, tmp_path / "interrupted", 100, signal.SIGTERM, driver)

    out, search = tmp_path / "search", {"gamma": tune.uniform(0.5, 0.9)}
    options = {"checkpoint_every": 1, "normalize_observations": False}
    (tmp_path / "killed").touch()
    with pytest.raises(KeyboardInterrupt):
        small(env, "ppo", out, **options).train({"iterations": 15}, search=search, samples=2)
    drawn = [trial.options for trial in SearchRecord.read(out).trials]

    (tmp_path / "killed").unlink()
    handler = signal.getsignal(signal.SIGINT)
    result = small(env, "ppo", seed=None).train({}, out)
    assert signal.getsignal(signal.SIGINT) is handler
    assert (tmp_path / "killed").exists()
    assert [trial["options"] for trial in sorted(result.trials, key=lambda t: t["run"])] == drawn
    assert steps_of(out) == [15 * 64] * 2
    assert [row["iterations"] for row in result.history] == list(range(1, 16))


@pytest.mark.release
def test_population_based_training_hands_a_good_trial_to_a_bad_one(cluster, tmp_path):
    scheduler = PopulationBasedTraining(
        "iterations",
        perturbation_interval=15,
        hyperparam_mutations={"learning_rate": tune.uniform(3e-3, 6e-3)},
        synch=True,
    )
    simulation = small(Cue, "ppo", tmp_path, checkpoint_every=5)
    result = simulation.train(
        {"iterations": 25}, None, scheduler, search={"learning-rate": "5e-3,0"}
    )
    for trial in result.trials:  # Random play scores 2.
        assert trial["options"]["learning_rate"] > 0
        assert (trial["steps"], trial["stopped_by"]) == (25 * 64, "iterations")
        assert trial["return_mean"] > 3.3
    assert len(simulation.run(2).episodes) == 2
    with pytest.raises(ValueError, match="pass one again"):
        simulation.train({"iterations": 30})


def test_a_search_takes_a_users_algorithm_encoder_and_callback(cluster, tmp_path):
    def judge(simulation, row):
        row["played"] = simulation.run(2).return_mean
        return row["iterations"] == 5

    simulation = small(
        Cue, Greedy, tmp_path, encoder=dense_encoder, env_kwargs={"actions": "discrete"}
    )
    result = simulation.train({}, search={"chance": "0.1,1"}, callbacks=[judge])
    assert [(t["options"], t["steps"], t["stopped_by"]) for t in result.trials] == [
        ({"chance": 0.1}, 320, "callback"),
        ({"chance": 1.0}, 320, "callback"),
    ]
    kept = SearchRecord.read(tmp_path).env_kwargs, Checkpoint.find(tmp_path, "last").metadata
    assert kept[0] == kept[1]["env_kwargs"] == {"actions": "discrete"}
    assert result.history[-1]["played"] == simulation.run(2).return_mean == 4
    with pytest.raises(ValueError, match=r"toys:dense_encoder', and loading imports nothing"):
        small(Cue, Greedy).train({"steps": 640}, tmp_path)


def test_a_search_on_cuda_is_refused_where_ray_has_no_gpu(cluster, tmp_path):
    with pytest.raises(ValueError, match="no node of this Ray has a GPU"):
        small(Cue, out=tmp_path / "out", device="cuda").train({"steps": 1}, samples=2)
    assert not (tmp_path / "out").exists()


def test_pbt_by_name_keeps_options_within_their_limits():
    space = read_space({"gamma": "uniform(0.9, 0.999)", "hidden": "8;16"}, PPOOptions)
    scheduler = make_scheduler("PBT", {"steps": 800}, space, PPOOptions)
    assert scheduler._hyperparam_mutations.keys() == {"gamma"}
    assert scheduler._custom_explore_fn({"gamma": 1.1, "x": 2}) == {"gamma": 0.999, "x": 2}


def test_spaces_are_read_from_text_lists_and_tune():
    search = {
        "hidden": "64,64; 8",
        "anneal-clip": "[True, false]",
        "learning_rate": " LogUniform(1e-4, 1e-2)",
        "optim_epochs": "randint(1,3)",
        "gamma": tune.grid_search([0.5]),
        "clip_param": "choice(0.1, 0.2)",
    }
    space = read_space(search, PPOOptions)
    points = list(draw(space, 5, seed=0))
    assert points == list(draw(space, 5, seed=0))
    assert len({point["learning_rate"] for point in points}) == len(points) == 2 * 2 * 5
    assert all(1e-4 <= point["learning_rate"] <= 1e-2 for point in points)
    values = {name.replace("-", "_"): set() for name in search if name != "learning_rate"}
    assert {name: {point[name] for point in points} for name in values} == {
        "hidden": {"64,64", "8"},
        "anneal_clip": {True, False},
        "optim_epochs": {1, 2},
        "gamma": {0.5},
        "clip_param": {"0.1", "0.2"},
    }


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"search": {"gama": [1]}}, "did you mean 'gamma'"),
        ({"search": {"gamma": 0.9}}, "must be a list of values or a range"),
        ({"search": {"gamma": " , "}}, "has no values"),
        ({"search": {"gamma": "0.9,2"}}, "the trial with gamma=2 cannot run"),
        ({"search": {"gamma": "loguniform(0,1)"}}, "0 < low < high"),
        ({"search": {"gamma": "unifrom(0,1)"}}, "did you mean 'uniform'"),
        ({"search": {"workers": [2]}}, "workers counts the actors of one run"),
        ({"samples": 0}, "samples must be at least 1"),
        ({"scheduler": "ahsa"}, "did you mean 'asha'"),
        ({"scheduler": "pbt", "search": {"hidden": [8, 16]}}, "real-valued option"),
        ({"scheduler": "median", "stop_criteria": {"return_mean": 3}}, "needs a budget"),
    ],
)
def test_a_bad_search_is_refused_before_anything_starts(arguments, text, tmp_path, monkeypatch):
    monkeypatch.delattr("fastframes.distributed.connect")
    with pytest.raises(ValueError, match=text):
        small(Cue, "ppo", tmp_path / "out").train(**{"stop_criteria": {"steps": 1}, **arguments})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_first_revision", [True, False])
def test_a_resumed_search_makes_its_trials_as_it_began_to(is_first_revision, tmp_path, monkeypatch):
    state = json.loads(Path(__file__).with_name("search-v1.json").read_text())
    state |= {"env_name": "Cue", "env_kwargs": {"observations": "rgb"}}
    state |= {} if is_first_revision else {"revision": 2}
    (tmp_path / "search.json").write_text(json.dumps(state))
    monkeypatch.setattr(Search, "train", lambda search: search)
    search = small(Cue).train({}, tmp_path)
    assert {(o.preset, o.clip_rewards) for o in search._options} == {("fast", is_first_revision)}
    assert search._record.revision == 2 - is_first_revision


def test_the_first_format_opens_and_others_are_refused(tmp_path):
    file = Path(shutil.copy(Path(__file__).with_name("search-v1.json"), tmp_path / "search.json"))
    record = SearchRecord.read(tmp_path)
    assert (record.scheduler, record.stop_criteria) == ("asha", {"steps": 30000})
    assert record.trials[1] == TrialRecord({"learning_rate": 0, "hidden": [8]}, cut=True)
    with pytest.raises(ValueError, match="is a search of ppo on CartPole-v1"):
        small(Cue).train({}, tmp_path)

    state = json.loads(file.read_text())
    for change, text in ({"format": 2}, "has format 2"), ({"trials": [3]}, "is damaged"):
        file.write_text(json.dumps(state | change))
        with pytest.raises(ValueError, match=text):
            SearchRecord.read(tmp_path)
