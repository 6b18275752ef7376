"""The user's own encoder, and the built-in one for images inside a Dict."""

import functools
import json
import sys

import gymnasium
import pytest
import torch
from torch import nn

from fastframes._cli import main
from fastframes.harness import Simulation
from fastframes.harness._runs.checkpoints import Checkpoint

from .toys import Cue, Greedy, Robot, dense_encoder, play, small

LEARNING = {"ppo": {}, "a3c": {"learning_rate": 5e-3}, "dqn": {"epsilon_steps": 200, "n_step": 1}}


def network_of(run):
    return Checkpoint.find(run, "last").tensors("network")


@pytest.mark.parametrize("agent", LEARNING)
def test_an_encoder_is_trained_saved_and_resumed(agent, tmp_path):
    options = {"encoder": dense_encoder, "processes": True, **LEARNING[agent]}
    options |= {"workers": 1} if agent == "a3c" else {}
    simulation = small(Cue, agent, tmp_path, **options)
    steps = simulation.train({"return_mean": 3.7, "steps": 20_000}).history[-1]["steps"]
    assert play(Cue, tmp_path, encoder=dense_encoder) == 4

    before = network_of(tmp_path)
    small(Cue, agent, encoder=dense_encoder).train({"steps": steps + 64}, tmp_path)
    after = network_of(tmp_path)
    assert before["body.2.num_batches_tracked"] < after["body.2.num_batches_tracked"]
    assert torch.equal(before["body.4.weight"], after["body.4.weight"])
    assert not torch.equal(before["body.1.weight"], after["body.1.weight"])


@pytest.mark.parametrize("frame_stack", [1, 3])
def test_it_gets_the_observations_as_the_environment_gives_them(frame_stack, tmp_path):
    spaces, seen = [], set()

    class Looking(nn.Linear):
        def __init__(self, space):
            super().__init__(1, 4)
            spaces.append(space)

        def forward(self, obs):
            seen.add(tuple((key, t.dtype, t.shape[1:]) for key, t in sorted(obs.items())))
            return super().forward(obs["camera"].flatten(1)[:, :1].float())

    stack = {"frame_stack": 3} if frame_stack > 1 else {}
    simulation = small(Robot, "dqn", tmp_path, encoder=Looking, **stack)
    simulation.train({"steps": 64})
    simulation.run(1)
    env, first = Robot(), (3,) * len(stack)
    env = gymnasium.wrappers.FrameStackObservation(env, 3) if stack else env
    assert spaces == [env.observation_space] * len(spaces)
    assert seen == {
        (
            ("action_mask", torch.int8, (*first, 3)),
            ("camera", torch.uint8, (*first, 20, 24, 3)),
            ("switch", torch.int64, first),
        )
    }


def test_a_flag_names_it_and_loading_never_imports_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    (tmp_path / "MyNets.py").write_text("import torch\nMake = lambda s: torch.nn.Linear(4, 5)\n")
    train = "train ppo CartPole-v1 --optim-epochs 1 --no-progress-bar"
    assert main(f"{train} --steps 1 --encoder MyNets:Make --out run".split()) == 0
    assert network_of("run")["head.weight"].shape == (2, 5)

    del sys.modules["MyNets"]
    for command in ("eval run", f"{train} --steps 2000 --resume run"):
        assert main(command.split()) == 1
        assert "encoder 'MyNets:Make', and loading imports nothing" in capsys.readouterr().err
        assert "MyNets" not in sys.modules
    assert main(["eval", "run", "--encoder", "MyNets:Make", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == 1024


@pytest.mark.parametrize(
    ("encoder", "options", "error", "message"),
    [
        (nn.Linear(2, 2), {}, TypeError, "not the Linear itself"),
        (lambda space: 3, {}, TypeError, "must return a torch.nn.Module, not 3"),
        (lambda space: nn.Flatten(0), {}, ValueError, r"\(batch, features\), but for a batch of 3"),
        ("os.path", {}, ValueError, "must be MODULE:NAME"),
        ("torch.nn:Lineer", {}, ValueError, "did you mean 'Linear'"),
        (dense_encoder, {"network": "mlp"}, ValueError, "leave out network"),
    ],
)
def test_a_bad_encoder_is_refused(encoder, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        small(Cue, out=tmp_path / "run", encoder=encoder, **options).train({"steps": 1})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("agent", [*LEARNING, Greedy])
def test_an_image_in_a_dict_gets_a_cnn_and_is_learned_with_the_rest(agent, tmp_path):
    """Neither the camera nor the switch alone says anything."""
    options = {"ppo": {"optim_epochs": 4}, Greedy: {"learning_rate": 1e-3, "chance": 0.1}}
    options |= {"a3c": {"optimizer": "soap", "envs": 8}, "dqn": LEARNING["dqn"]}
    simulation = small(Robot, agent, tmp_path, gamma=0.5, **options[agent])
    assert simulation.metadata["options"]["network"] == "multi"
    assert simulation.train({"return_mean": 3.5, "steps": 10_000}).stopped_by == "return_mean"
    assert play(Robot, tmp_path, agent=agent) == 4
    shapes = [t.shape for t in Checkpoint.find(tmp_path, "last").all_tensors.values()]
    assert (16, 3, 4, 4) in shapes and not any(shape[-1:] > (1000,) for shape in shapes)


def test_a_tuple_of_two_cameras_gets_a_cnn_for_each_size(tmp_path):
    box = functools.partial(gymnasium.spaces.Box, 0, 255, dtype="uint8")
    space = gymnasium.spaces.Tuple([box((64, 64, 3)), box((20, 20))])

    def env():
        return gymnasium.wrappers.TransformObservation(Cue(), lambda _: space.sample(), space)

    small(env, out=tmp_path, frame_stack=2, normalize_observations=False).train({"steps": 1})
    shapes = {tensor.shape for tensor in network_of(tmp_path).values()}
    assert {(32, 6, 8, 8), (16, 2, 4, 4)} <= shapes


def test_a_checkpoint_keeps_its_mlp(tmp_path):
    small(Robot, out=tmp_path, network="mlp").train({"steps": 1})
    small(Robot).train({"steps": 128}, tmp_path)
    assert network_of(tmp_path)["body.1.weight"].shape == (64, 20 * 24 * 3 + 2 + 3)


def test_the_constructor_speaks_of_the_users_space():
    with pytest.raises(ValueError, match=r"space is Dict\(.*'camera'.*or multi"):
        Simulation(Robot, config={"network": "small-cnn"})
