"""What a subclass of `Algorithm` gets without further work."""

import functools
import json

import numpy as np
import pytest
import torch

import fastframes
from fastframes._cli import main
from fastframes.harness import Algorithm, Simulation
from fastframes.harness._runs.checkpoints import Checkpoint

from .toys import Cue, Greedy, Visitors, dense_encoder, play, small


def test_resuming_restores_weights_optimiser_buffer_and_counters(tmp_path):
    first = small(Cue, Greedy, tmp_path / "a").train({"steps": 192}).last_checkpoint
    copy = small(Cue, Greedy, tmp_path / "b").train({"steps": 192}, first).last_checkpoint
    name = "tensors.safetensors"
    assert (copy / name).read_bytes() == (first / name).read_bytes()

    row = small(Cue, Greedy, chance=0.5).train({"steps": 256}, tmp_path / "a").history[-1]
    # `updates` went on from its saved value, but `chance` was only a copy of an option.
    assert (row["updates"], row["buffer_transitions"], row["chance"]) == (64, 256, 0.5)


class Hoarder(Algorithm):
    def setup(self):
        self.heads = {"left": torch.nn.Linear(2, 1), "right": torch.nn.Linear(2, 1)}
        self.temperature = torch.zeros((), requires_grad=True)
        groups = [
            {"params": self.heads["left"].parameters()},
            {"params": self.temperature, "lr": 3},
        ]
        self.sgd = torch.optim.SGD(groups, 1, momentum=0.5)
        self.visits, self.best = np.zeros(2), -np.inf
        self.sums, self.memories = {"n": 0, "t": torch.zeros(())}, [fastframes.StepBuffer(100)]

    def act(self, obs, explore):
        return np.full(len(obs), 5)

    def learn(self, step):
        self.sgd.zero_grad()
        (self.temperature + self.heads["left"].bias).sum().backward()
        self.sgd.step()
        self.visits += 1
        self.best = max(self.best, -self.steps)
        self.sums["n"] += 1
        self.sums["t"] += self.to_tensors(step.reward).numel()
        self.memories[0].add({"x": step.obs[0], "is_first": self.steps == 8})

    def report(self):
        seen = {"temperature": self.temperature, "visits": self.visits[0], "best": self.best}
        return seen | self.sums | {name: head.bias for name, head in self.heads.items()}


def test_every_kind_of_attribute_goes_on_as_in_one_run(tmp_path):
    def last_row(folder, *ends):
        options = {"steps_per_iteration": 16, "schedule": "linear", "zero_by_steps": 64}
        for end in ends:
            resumed = folder if folder.exists() else None
            result = small(Cue, Hoarder, folder, **options).train({"steps": end}, resumed)
        names = ("temperature", "visits", "best", "left", "right", "n", "t", "buffer_transitions")
        return {name: result.history[-1][name] for name in names}

    whole = last_row(tmp_path / "a", 32)
    assert last_row(tmp_path / "b", 16, 32) == whole
    # Its own rate of 3, and then three quarters of it, with momentum.
    assert whole["temperature"] == -3 * (1 + 1.5) - 2.25 * (1.75 + 1.875)


def test_an_encoder_acts_in_evaluation_mode_and_must_be_used(tmp_path):
    """In training mode, a batch norm refuses one row."""
    result = small(Cue, Greedy, tmp_path, encoder=dense_encoder, envs=1).train({"steps": 64})
    assert (
        Checkpoint.read(result.last_checkpoint).tensors("q")["0.body.2.num_batches_tracked"] == 64
    )
    with pytest.raises(ValueError, match=r"encoder 'tests.harness.toys:dense_encoder', not"):
        play(Cue, tmp_path, agent=Greedy, encoder=lambda space: dense_encoder(space))
    with pytest.raises(ValueError, match="Hoarder takes no encoder"):
        small(Cue, Hoarder, encoder=dense_encoder).train({"steps": 1})


def test_separate_policies_are_separate_learners(tmp_path):
    env = functools.partial(Visitors, contrary=True)
    simulation = small(env, Greedy, tmp_path, policies="separate", histograms=True)
    result = simulation.train({"steps": 640})
    assert {file.name for file in result.last_checkpoint.glob("*.bin")} == {
        "replay-0.bin",
        "replay-1.bin",
    }
    assert play(env, tmp_path, agent=Greedy) == 10
    assert simulation.run(2, workers=2).returns == [10, 10]


def test_the_commands_take_it_with_its_own_flags(tmp_path, capsys):
    name, run = f"{Greedy.__module__}:Greedy", str(tmp_path / "run")
    # The plot needs episodes that have ended.
    flags = ["--steps", "64", "--episode-length", "5", "--chance", "1", "--seed", "0"]
    assert main(["train", name, "CartPole-v1", *flags, "--out", run]) == 0
    assert json.loads((tmp_path / "run/metadata.json").read_text())["options"]["chance"] == 1
    assert main(["eval", run]) == 1
    assert "trained with 'Greedy', and loading imports nothing" in capsys.readouterr().err
    assert main(["eval", run, "--agent", name, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["agent"] == "Greedy"
    assert main(["plot", run, "--out", str(tmp_path / "curve.png")]) == 0


@pytest.mark.parametrize(
    ("methods", "error", "message"),
    [
        ({"act": lambda *_: [5]}, ValueError, r"Odd.act must give int64 of shape \(4,\)"),
        ({"act": lambda *_: [5.5] * 4}, ValueError, "but gave float64"),
        ({"act": lambda *_: [4] * 4}, ValueError, r"must give actions of Discrete\(2, start=5\)"),
        ({"report": lambda _: {"return_mean": 1}}, ValueError, "has its own return_mean"),
        ({"setup": lambda s: setattr(s, "steps", [])}, AttributeError, "harness counts `steps`"),
        ({"learn": lambda *_: 0.5}, TypeError, "learn must give a dict of numbers"),
        ({"report": lambda _: {"a": [1, 2]}}, TypeError, "report must give a dict of numbers"),
        (
            {"setup": lambda s: setattr(s, "o", torch.optim.SGD(s.make_encoder().parameters()))},
            ValueError,
            "Odd.o trains weights that no checkpoint would keep",
        ),
    ],
)
def test_a_mistake_in_it_is_named(methods, error, message, tmp_path):
    with pytest.raises(error, match=message):
        small(Cue, type("Odd", (Greedy,), methods), tmp_path).train({"steps": 1})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"tau": 0.5}, "tau needs its type"),
        ({"__annotations__": {"sizes": list}, "sizes": None}, "sizes needs a default, and a type"),
        ({"__annotations__": {"seed": int}, "seed": 1}, "cannot be named seed"),
    ],
)
def test_a_mistake_in_its_options_is_named(body, message):
    with pytest.raises(TypeError, match=message):
        type("Odd", (Greedy,), {"Options": type("Options", (Algorithm.Options,), body)})


def test_its_options_are_checked_as_ours_are():
    with pytest.raises(ValueError, match="did you mean 'chance'"):
        Simulation(Cue, Greedy, config={"chanse": 1})
    with pytest.raises(ValueError, match="chance must be a number"):
        Simulation(Cue, Greedy, config={"chance": "often"})
