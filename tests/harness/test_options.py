import functools

import pytest

from fastframes.harness import Simulation
from fastframes.harness._algorithms.choosing import ALGORITHMS
from fastframes.harness._config.options import declared

from .toys import Cue, small


def options(env="CartPole-v1", agent="ppo", config=None):
    return Simulation(env, agent, config=config).metadata["options"]


@pytest.mark.parametrize(
    ("env", "preset"),
    [("CartPole-v1", "discrete"), ("Pendulum-v1", "continuous"), (lambda: Cue("rgb"), "fast")],
)
def test_the_preset_follows_the_environment(env, preset):
    assert options(env)["preset"] == preset


_PPO1 = {"clip_param": 0.2, "gamma": 0.99, "gae_lambda": 0.95, "schedule": "linear"}
_PPO1_NAMES = ("timesteps_per_actorbatch", "optim_batchsize", "optim_epochs", "learning_rate")


@pytest.mark.parametrize(
    ("preset", "values", "more"),
    [
        ("ppo1-atari", (256, 64, 4, 1e-3), {"entropy_coef": 0.01}),
        ("ppo1-continuous", (2048, 64, 10, 3e-4), {"normalize_observations": True}),
    ],
)
def test_ppo1_presets_have_the_published_values(preset, values, more):
    published = _PPO1 | dict(zip(_PPO1_NAMES, values, strict=True)) | more
    assert published.items() <= options(config={"preset": preset}).items()


def test_the_classic_a3c_preset_has_the_published_values():
    published = {"rollout_steps": 5, "learning_rate": 1e-4, "entropy_coef": 0.01}
    published |= {"value_coef": 0.25, "max_grad_norm": 5, "network": "nature-cnn"}
    assert published.items() <= options(agent="a3c", config={"preset": "classic"}).items()


@pytest.mark.parametrize("agent", ALGORITHMS)
def test_every_option_has_a_text_for_the_manual_and_every_preset_builds(agent):
    assert [name for name, one in declared(ALGORITHMS[agent].Options).items() if not one.doc] == []
    for preset in ALGORITHMS[agent].presets:
        assert options(agent=agent, config={"preset": preset})["preset"] == preset


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_file_changes_the_preset(start, newline, tmp_path):
    lines = ["# größer", "optim-epochs = 3", "hidden = [8, 4]", 'zero_by_steps = "1e6"', "seed = 7"]
    (file := tmp_path / "config.toml").write_bytes((start + newline.join(lines)).encode())
    metadata = Simulation("CartPole-v1", config=file).metadata
    changes = {"optim_epochs": 3, "hidden": (8, 4), "zero_by_steps": 1_000_000}
    assert (metadata["options"], metadata["seed"]) == (options() | changes, 7)


@pytest.mark.parametrize("text", ["1e6", "1_000_000", "1000000", 1e6])
def test_whole_numbers_may_be_spelled_in_any_way(text):
    value = options(agent="dqn", config={"buffer_size": text})["buffer_size"]
    assert (value, type(value)) == (1_000_000, int)


@pytest.mark.parametrize(
    ("agent", "config", "message"),
    [
        ("pop", {}, "unknown agent 'pop': did you mean 'ppo'"),
        ("ppo", {"learning_rat": 1}, "'learning_rat': did you mean 'learning_rate'"),
        ("ppo", {"preset": "fats"}, "did you mean 'fast'"),
        ("ppo", {"network": "resnet"}, "choose from mlp, small-cnn, nature-cnn"),
        ("ppo", {"optim_batchsize": 4096}, r"\(4096\) is larger than timesteps_per_actorbatch"),
        ("ppo", {"envs": 7}, r"must be a multiple of envs \(7\)"),
        ("ppo", {"gamma": 2}, "gamma must be between 0 and 1, not 2"),
        ("ppo", {"gamma": "0,9"}, "gamma must be a number, not '0,9'"),
        ("ppo", {"learning_rate": "nan"}, "learning_rate must be finite"),
        ("ppo", {"envs": 1.5}, "envs must be a whole number"),
        ("ppo", {"envs": True}, "envs must be a number"),
        ("ppo", {"histograms": "no"}, "histograms must be true or false"),
        ("ppo", {"hidden": []}, "hidden must have at least one number"),
        ("ppo", {"seed": -1}, "seed must be at least 0"),
        ("dqn", {"batch_size": 64, "buffer_size": 32}, "is larger than buffer_size"),
    ],
)
def test_bad_options_are_refused_with_their_cause(agent, config, message):
    with pytest.raises(ValueError, match=message):
        options(agent=agent, config=config)


@pytest.mark.parametrize("content", [b"gamma: 0.9", "gamma = 0.9".encode("utf-16")])
def test_a_file_that_is_not_toml_is_named(content, tmp_path):
    (file := tmp_path / "config.toml").write_bytes(content)
    with pytest.raises(ValueError, match=r"config\.toml is not a TOML file in UTF-8"):
        options(config=file)


@pytest.mark.parametrize(
    ("env", "agent", "config", "error", "message"),
    [
        ("Cartpole-v1", "ppo", {}, ValueError, "did you mean 'CartPole-v1'"),
        (Cue(), "ppo", {}, TypeError, "an id or a function that makes one"),
        (dict, "ppo", {}, TypeError, r"must return a gymnasium\.Env"),
        ("Pendulum-v1", "dqn", {}, ValueError, "dqn needs Discrete actions"),
        (functools.partial(Cue, actions="binary"), "ppo", {}, ValueError, "not MultiBinary"),
        (Cue, "ppo", {"preset": "fast"}, ValueError, "needs uint8 images"),
        (lambda: Cue("grey"), "ppo", {"network": "nature-cnn"}, ValueError, "20x24 are too small"),
        (Cue, "ppo", {"device": "cuda:99"}, ValueError, "device 'cuda:99' cannot be used"),
    ],
)
def test_what_cannot_train_is_refused_before_anything_is_written(
    env, agent, config, error, message, tmp_path
):
    with pytest.raises(error, match=message):
        small(env, agent, tmp_path / "run", **config).train({"steps": 1})
    assert not (tmp_path / "run").exists()
