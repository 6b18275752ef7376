"""Which observations get a CNN, and what the presets for Atari do to other games."""

import functools
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from fastframes.harness import Simulation
from fastframes.harness._nn.encoders import cnn
from fastframes.harness._runs.checkpoints import Checkpoint

from .toys import Greedy, Spot, collect, learners, play, small

UNBOUNDED = (-np.inf, np.inf)
DEPTH = {"shape": (20, 20), "dtype": "uint16", "values": (300, 340), "bounds": (0, 65535)}
BYTES = {"dtype": "uint8", "values": (0, 255)}


def channels(team):
    """Those that each CNN takes in."""
    layers = team.members[0].network.modules()
    return [c.in_channels for c in layers if getattr(c, "out_channels", 0) == 16]


@pytest.mark.parametrize(
    ("spot", "expected"),
    [
        ({"shape": (20, 24, 3)}, [12]),
        ({"shape": (3, 20, 24), "dtype": "float64", "values": (-1, 1)}, [12]),
        ({"shape": (2, 20, 24, 3), "dtype": "float16"}, [24]),
        ({"shape": (1, 20, 24), "bounds": UNBOUNDED}, [4]),
        ({"shape": (20, 24), "bounds": (0, np.inf)}, [4]),
        ({"shape": (20, 24), "dtype": "bool"}, [4]),
        (DEPTH | {"beside": "switch"}, [1]),
        (DEPTH | {"beside": "camera"}, [1, 1]),
        ({"shape": (20, 24), "bounds": UNBOUNDED}, []),
        ({"shape": (77, 512)}, []),
        ({"shape": (1024, 3)}, []),
    ],
)
def test_images_of_any_type_get_a_cnn_and_tables_do_not(spot, expected):
    assert channels(learners(functools.partial(Spot, **spot))) == expected


def test_naming_a_cnn_makes_a_table_an_image():
    assert channels(learners(lambda: Spot((20, 24), bounds=UNBOUNDED), network="small-cnn")) == [1]


@pytest.mark.parametrize(("name", "smallest"), [("small-cnn", 18), ("nature-cnn", 36)])
def test_a_cnn_sees_every_pixel(name, smallest):
    for side in range(smallest, smallest + 9):
        body, _ = cnn(name, (1, side, side + 1))
        with torch.no_grad():
            for parameter in body.parameters():
                parameter.abs_()
        image = torch.ones(1, 1, side, side + 1, requires_grad=True)
        body(image).sum().backward()
        assert image.grad.all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "spot", "options"),
    [
        ("ppo", BYTES, {}),
        ("ppo", {"values": (1e-3, 2e-3), "bounds": UNBOUNDED}, {}),
        ("a3c", DEPTH | {"beside": "switch"}, {}),
        ("dqn", DEPTH, {"epsilon_steps": 200, "n_step": 1}),
        (Greedy, DEPTH | {"beside": "camera"}, {"learning_rate": 1e-3, "chance": 0.1}),
    ],
)
def test_rewards_of_1_and_5_are_learned_from_images_of_any_scale(agent, spot, options, tmp_path):
    """Random play scores 3."""
    env = functools.partial(Spot, **spot)
    result = small(env, agent, tmp_path, **options).train({"return_mean": 4.8, "steps": 3000})
    assert result.stopped_by == "return_mean"
    assert play(env, tmp_path, agent=agent) == 5


def own_atari():
    import ale_py

    gymnasium.register_envs(ale_py)
    return gymnasium.make("ALE/Pong-v5")


@pytest.mark.parametrize(
    ("env", "config", "expected"),
    [
        ("ALE/Pong-v5", {}, (True, True, False)),
        (own_atari, {}, (True, True, False)),
        (lambda: Spot(**BYTES), {}, (False, False, True)),
        (lambda: Spot(**BYTES), {"preset": "atari"}, (False, False, True)),
        (lambda: Spot(**BYTES), {"clip_rewards": True}, (True, False, False)),
    ],
)
def test_only_atari_is_clipped_by_default(env, config, expected):
    options = Simulation(env, config=config).metadata["options"]
    names = "clip_rewards", "terminal_on_life_loss", "normalize_rewards"
    assert tuple(options[name] for name in names) == expected


def test_normalising_keeps_the_ratio_of_rare_rewards():
    rewards = iter([0] * 598 + [20, 100])

    def env():
        return gymnasium.wrappers.TransformReward(Spot((2,)), lambda _: next(rewards))

    rollout, _ = collect(learners(env, envs=1), 600)
    assert rollout.returns[-2:].tolist() == pytest.approx([2, 10])


def test_a_first_checkpoint_of_float_images_keeps_its_mlp(tmp_path):
    env, kept = lambda: Spot((18, 18, 1)), Path(__file__).with_name("checkpoint-v1-float-mlp")
    assert play(env, kept) == 5
    resumed = small(env, out=tmp_path).train({"steps": 704}, kept).last_checkpoint
    assert Checkpoint.read(resumed).tensors("network")["body.1.weight"].shape == (2, 18 * 18)
    assert play(env, tmp_path) == 5


def test_a_first_checkpoint_keeps_its_clipping_its_cnn_and_depth_in_its_mlp(tmp_path, monkeypatch):
    """Such files take a megabyte, so these are made here as they were made then."""
    envs = {"a": lambda: Spot(**BYTES), "b": lambda: Spot(**DEPTH, beside="camera")}
    with monkeypatch.context() as patch:
        patch.setattr("fastframes.harness._envs.factory.REVISION", 1)
        for name, env in envs.items():
            file = small(env, out=tmp_path / name).train({"steps": 1}).last_checkpoint
            state = json.loads((file := file / "checkpoint.json").read_text())
            del state["metadata"]["revision"], state["metadata"]["env_kwargs"]
            file.write_text(json.dumps(state))
    a, b = (
        Checkpoint.read(small(env).train({"steps": 128}, tmp_path / name).last_checkpoint)
        for name, env in envs.items()
    )
    assert a.metadata["options"]["clip_rewards"]
    assert a.tensors("network")["body.7.weight"].shape == (256, 32)
    assert b.tensors("network")["body.0.vector.1.1.weight"].shape == (64, 20 * 20)
