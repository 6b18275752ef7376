import json
import os
import pty
import re
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fastframes
from fastframes._cli import _measuring
from fastframes._frames import _core
from tests.support import python


@pytest.fixture(autouse=True)
def short_timing(monkeypatch):
    monkeypatch.setattr(_measuring, "_TIMED_SECONDS", 0.01)


@pytest.fixture
def measure(run):
    return lambda env, *options: json.loads(run("measure", env, "--steps", 200, "--json", *options))


class Anything(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.1, False, False, {}


@pytest.fixture
def register():
    def register(*both_spaces):
        gymnasium.register("Anything-v0", lambda: Anything(*both_spaces), max_episode_steps=30)
        return "Anything-v0"

    yield register
    del gymnasium.registry["Anything-v0"]


@pytest.mark.long
def test_pong_from_a_fresh_process_without_pytorch():
    source = """if True:
        import sys
        sys.modules["torch"] = None
        from fastframes._cli import main
        sys.exit(main(["measure", "ALE/Pong-v5", "--steps", "300"]))
    """
    rows = dict(re.split(r"  +", line.strip()) for line in python("-c", source).splitlines())
    assert rows["obs"] == "uint8 (4, 84, 84), a stack of 4 on axis 0"
    assert re.fullmatch(r"9\d% \w+ links, \d% edges keys.* \(codec delta\)", rows["stored as"])
    assert rows["checked"] == "320 sampled transitions equal what was played"
    assert 50 < int(rows["bytes per transition"]) < 1000
    assert re.fullmatch(r"\d+ MB \(dense: 56\.5 GB, [\d.]+x\)", rows["RAM for a million"])
    assert "transitions/s" in rows["add"] and "transitions/s" in rows["sample(32)"]
    assert rows["SIMD level"] == _core.simd_level()


@pytest.mark.long
def test_a_terminal_gets_a_progress_bar():
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "fastframes", "measure", "CartPole-v1", "--steps", "50"]
    try:
        size = {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
        subprocess.run(command, stderr=writer, env=os.environ | size, check=True)
        os.write(writer, b"\n")
        assert b"0/50" in os.read(reader, 4096)
    finally:
        os.close(reader)
        os.close(writer)


@pytest.mark.parametrize(
    ("env", "options", "shapes"),
    [
        ("PongNoFrameskip-v4", ["--stack", 2], {"obs": [2, 84, 84]}),
        ("ALE/Breakout-v5", ["--raw"], {"obs": [4, 210, 160, 3]}),
        ("CartPole-v1", ["--stack", 1], {"obs": [1, 4]}),
        ("Pendulum-v1", ["--batch-size", 7], {"obs": [4, 3], "action": [1]}),
        ("FrozenLake-v1", ["--codec", "none"], {"obs": [4]}),
        ("Blackjack-v1", ["--threads", 1], {"obs[0]": [4], "obs[2]": [4]}),
    ],
)
def test_any_environment(measure, env, options, shapes):
    result = measure(env, *options)
    assert {name: result["fields"][name]["shape"] for name in shapes} == shapes
    assert result["checked"] >= result["transitions"] == 200
    assert result["adds_per_second"] > 0 < result["samples_per_second"]


def test_dict_observations_and_actions(measure, register):
    image, move = spaces.Box(0, 255, (16, 16), np.uint8), spaces.Box(-1, 1, (2,), np.float64)
    result = measure(
        register(
            spaces.Dict(image=image, keys=spaces.MultiBinary(3)),
            spaces.Dict(move=move, fire=spaces.Tuple([spaces.Discrete(2)])),
        )
    )
    assert result["fields"]["obs['image']"]["stack_size"] == 4
    assert result["episodes"] == 7
    assert 256 < result["bytes_per_transition"] < 1024


def test_the_figures_are_those_of_the_saved_buffer(measure, tmp_path):
    result = measure("ALE/Pong-v5", "--codec", "lz4", "--save", tmp_path / "pong.ffrb")
    stats = fastframes.ReplayBuffer.load(tmp_path / "pong.ffrb").stats()
    assert (stats["transitions"], stats["codec"]) == (200, "lz4")
    kept = stats["nbytes"] - stats["bytes"]["working"]
    assert result["bytes_per_transition"] == pytest.approx(kept / 200, rel=0.05)
    assert result["million_bytes"] == pytest.approx(result["bytes_per_transition"] * 1e6, rel=0.01)


def test_the_seed_fixes_the_play(measure):
    episodes = [measure("Blackjack-v1", "--seed", seed)["episodes"] for seed in (1, 1, 2)]
    assert episodes[0] == episodes[1] != episodes[2]


@pytest.mark.parametrize("field", ["obs", "next_obs", "action", "reward", "terminated"])
def test_the_check_notices_one_wrong_value(run, monkeypatch, field):
    class Faulty(fastframes.ReplayBuffer):
        def sample(self, batch_size):
            batch = super().sample(batch_size)
            getattr(batch, field).reshape(-1).view(np.uint8)[-1] ^= 1
            return batch

    monkeypatch.setattr(fastframes, "ReplayBuffer", Faulty)
    assert "came back different" in run("measure", "CartPole-v1", "--steps", 50, status=1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["Nowhere-v0"], 1, "cannot make the environment 'Nowhere-v0'"),
        (["ALE/Pnog-v5"], 1, "Pong"),
        (["not an id!"], 1, "cannot make the environment"),
        (["no_such_module:Env-v0"], 1, "no_such_module"),
        (["CartPole-v1", "--steps", 0], 2, "--steps: must be at least 1"),
        (["CartPole-v1", "--steps", "many"], 2, "--steps: must be an integer"),
        (["CartPole-v1", "--stack", 1025], 2, "--stack: must be at most 1024"),
        (["CartPole-v1", "--steps", 5, "--save", "no folder/file"], 1, "no folder"),
    ],
)
def test_bad_input(run, arguments, status, message):
    assert message in run("measure", *arguments, status=status)


def test_it_never_saves_over_a_recording(run, tmp_path):
    with fastframes.DatasetWriter(path := tmp_path / "robot.ffrb") as writer:
        writer.add(7, 0, 0, 8, True)
    assert "erase the episodes" in run("measure", "CartPole-v1", "--save", path, status=1)
    assert fastframes.Dataset.open(path)[0].obs == 7


def test_observations_that_are_not_arrays(run, register):
    env = register(spaces.Text(5), spaces.Discrete(2))
    assert "fixed shape and numeric dtype" in run("measure", env, status=1)


@pytest.mark.parametrize(("module", "extra"), [("gymnasium", "gymnasium"), ("cv2", "atari")])
def test_a_missing_package_names_its_extra(run, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'".[{extra}]"' in run("measure", "ALE/Pong-v5", status=1)
