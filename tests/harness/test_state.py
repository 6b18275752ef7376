"""What an algorithm of a user's has learned is in its checkpoints, or training is refused."""

import collections
import random
import threading
import types

import numpy as np
import pytest
import torch
from torch import nn

from fastframes import ReplayBuffer
from fastframes.harness import Algorithm
from fastframes.harness._runs import packing
from fastframes.harness._runs.checkpoints import list_checkpoints

from .toys import Cue, Greedy, play, small

QUICK = {"envs": 4, "steps_per_iteration": 64}


class Table(Algorithm):
    """Adds up the rewards of each cue and action in `sums()`. At best it scores 4."""

    def act(self, obs, explore):
        if explore:
            return torch.randint(5, 7, [len(obs)])
        return [
            5 + int(self.sums()[cue][1] > self.sums()[cue][0]) for cue in obs.argmax(1).tolist()
        ]

    def learn(self, step):
        for cue, action, reward in zip(step.obs.argmax(1), step.action, step.reward, strict=True):
            self.sums()[int(cue)][int(action) - 5] += float(reward)


def table(name, make, inside=lambda held: held, **methods):
    methods["setup"] = lambda self: setattr(self, name, make())
    methods["sums"] = lambda self: inside(getattr(self, name))
    return type("Own", (Table,), methods)


def zeros():
    return np.zeros((2, 2))


class Slots:
    __slots__ = ("lock", "sums")

    def __init__(self):
        self.lock, self.sums = threading.Lock(), zeros()


class Unregistered(nn.Module):
    def __init__(self):
        super().__init__()
        self.sums = torch.zeros(2, 2)


def closure():
    sums = zeros()
    return lambda: sums


@pytest.mark.parametrize(
    "arguments",
    [
        ("held", lambda: types.SimpleNamespace(sums=zeros()), lambda held: held.sums),
        ("held", Slots, lambda held: held.sums),
        ("held", Unregistered, lambda held: held.sums),
        ("held", closure, lambda held: held()),
        ("held", lambda: [[0, 0], [0, 0]]),
        ("held", lambda: (zeros(),), lambda held: held[0]),
        ("held", lambda: collections.deque(zeros(), 2)),
        ("held", lambda: collections.defaultdict(lambda: [0, 0])),
        ("_held", zeros),
        ("_held", lambda: torch.zeros(2, 2)),
        ("_held", lambda: nn.Linear(2, 2).requires_grad_(False), lambda held: held.weight),
    ],
)
def test_state_that_no_checkpoint_would_keep_is_refused_at_once(arguments, tmp_path):
    with pytest.raises(ValueError, match=f"keep Own's {arguments[0]}, .* state_dict"):
        small(Cue, table(*arguments), tmp_path, **QUICK).train({"steps": 1e9})
    assert not list_checkpoints(tmp_path)


@pytest.mark.parametrize("value", ["text", nn.Linear(1, 1), ReplayBuffer(1), {"a": 1}])
def test_so_is_state_that_comes_later(value, tmp_path):
    class Late(Greedy):
        def report(self):
            if self.steps > 64:
                self.late = value

    with pytest.raises(ValueError, match="keep Late's late"):
        small(Cue, Late, tmp_path, checkpoint_every=1).train({"steps": 128})
    assert len(list_checkpoints(tmp_path)) == 1


def test_what_holds_nothing_learned_needs_no_state_dict(tmp_path):
    class Ordinary(Greedy):
        def setup(self):
            super().setup()
            self._rngs = np.random.default_rng(), random.Random(), torch.Generator()
            self._helper = types.SimpleNamespace(q=self.q, adam=self.adam, owner=self)
            self.memory, self._rollout, self.scores = nn.LSTM(2, 2), [], {"a/b": 0}

        def learn(self, step):
            self._rngs[0].random(), self._rngs[1].random(), self.action_space.sample()
            self.memory(self.to_tensors(step.obs))
            self.memory, self.scores["a/b"] = nn.LSTM(2, 2), self.scores["a/b"] + torch.ones(())
            self._rollout = [] if self._rollout else [step]
            metrics = super().learn(step)
            self._batches = self.replay.batches(1)
            return metrics

        def report(self):
            return self.scores

    small(Cue, Ordinary, tmp_path).train({"steps": 64})
    assert small(Cue, Ordinary).train({"steps": 128}, tmp_path).history[-1]["a/b"] == 32


def test_a_state_dict_is_played_and_resumed(tmp_path):
    own = table(
        "_held",
        lambda: collections.defaultdict(lambda: [0, 0]),
        state_dict=lambda self: {"sums": self._held},
        load_state_dict=lambda self, state: self._held.update(state["sums"]),
        report=lambda self: {"total": sum(map(sum, self._held.values()))},
    )
    played = []
    callbacks = [lambda simulation, _: played.append(simulation.run(5).return_mean)]
    first = small(Cue, own, tmp_path, **QUICK).train({"steps": 640}, callbacks=callbacks).history
    assert played == [4] * 10 and play(Cue, tmp_path, agent=own) == 4
    assert small(Cue, own).train({"steps": 704}, tmp_path).history[-1]["total"] > first[-1]["total"]


def test_a_state_dict_may_hold_the_weights_that_an_optimiser_trains(tmp_path):
    class Hidden(Greedy):
        q = property(lambda self: self._q, lambda self, q: setattr(self, "_q", q))

        def state_dict(self):
            return self._q.state_dict()

        def load_state_dict(self, state):
            self._q.load_state_dict(state)

    first = small(Cue, Hidden, tmp_path / "a").train({"steps": 192}).last_checkpoint
    assert play(Cue, first, agent=Hidden) == 4
    copy = small(Cue, Hidden, tmp_path / "b").train({"steps": 192}, first).last_checkpoint
    name = "tensors.safetensors"
    assert (copy / name).read_bytes() == (first / name).read_bytes()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"state_dict": lambda _: {"a": 1}}, "needs a load_state_dict too"),
        ({"state_dict": lambda _: {"a": [Slots()]}, "load_state_dict": id}, "holds a Slots"),
    ],
)
def test_a_state_dict_that_could_not_come_back_is_refused(methods, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        small(Cue, table("held", zeros, **methods), tmp_path / "run").train({"steps": 1})
    assert not (tmp_path / "run").exists()


def test_plain_data_comes_back_with_its_types():
    state = {
        (1, "a"): [None, True, -(2**100), float("inf"), b"x", {2}, np.float64(1), np.int8(3)],
        3: collections.deque([np.float16([[1, 2]]).T, np.array(["a"]), np.array(1)], 5),
        "t": (torch.ones(2, 3, dtype=torch.bfloat16).T, torch.tensor(4), torch.zeros(0)),
    }
    data = packing.pack(state)
    assert repr(packing.unpack(data, torch.device("cpu"))) == repr(state)
    with pytest.raises(ValueError, match="truncated"):
        packing.unpack(data[:-9], torch.device("cpu"))


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("_code", torch.randperm),
        ("code", lambda n: np.random.default_rng().permutation(n).astype("u2")),
    ],
)
def test_constants_that_setup_draws_are_the_same_in_evaluation(name, draw, tmp_path):
    class Hashed(Table):
        def setup(self):
            setattr(self, name, draw(1000))
            self.rows = np.zeros((1000, 2))

        def sums(self):
            return [self.rows[int(row)] for row in getattr(self, name)[:2]]

    small(Cue, Hashed, tmp_path, **QUICK).train({"steps": 64})
    assert play(Cue, tmp_path, agent=Hashed) == 4


def test_an_array_that_setup_makes_from_an_option_follows_it(tmp_path):
    class Discounting(Greedy):
        def setup(self):
            super().setup()
            self.powers = self.options.gamma ** np.arange(3)

        def report(self):
            return {"last": self.powers[-1]}

    small(Cue, Discounting, tmp_path).train({"steps": 64})
    resumed = small(Cue, Discounting, gamma=0.5).train({"steps": 128}, tmp_path)
    assert resumed.history[-1]["last"] == 0.25


def test_evaluation_has_the_buffer_if_it_asks(tmp_path):
    class Recalling(Table):
        def setup(self):
            self.replay = ReplayBuffer(100)

        def learn(self, step):
            step.add_to(self.replay)

        def sums(self):
            sums, seen = zeros(), self.replay.get(self.replay.ids)
            np.add.at(sums, (seen.obs.argmax(1), seen.action - 5), seen.reward)
            return sums

    def judge(simulation, row):
        row["played"] = simulation.run(5).return_mean

    (row,) = small(Cue, Recalling, tmp_path, **QUICK).train({"steps": 1}, callbacks=[judge]).history
    assert row["played"] == play(Cue, tmp_path, agent=Recalling) == 4
