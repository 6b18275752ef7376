"""Writes the log of a trained agent's actions that the benchmarks replay in place of the agent.

fastframes train ppo ALE/Pong-v5 --sticky-actions 0 --return-mean 18 --out RUN
python -m benchmarks.pong_log RUN
"""

import sys

import numpy as np
import torch

from fastframes.harness._algorithms.choosing import algorithm_type, make_recipe
from fastframes.harness._algorithms.learners import Learners
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._runs.checkpoints import Checkpoint

from .players import PONG_LOG, pong_emulator
from .recordings import STEPS


def episodes(run: str):
    """Lines of the log. Actions are drawn as in training, so that no two episodes are alike."""
    checkpoint = Checkpoint.find(run, "best")
    algorithm = algorithm_type(checkpoint.metadata["agent"])
    learners = Learners(make_recipe(EnvFactory("ALE/Pong-v5"), algorithm, {}, checkpoint))
    learners.load_weights(checkpoint)
    options, play = learners.options, learners.members[0].player(explore=True)
    emulator = pong_emulator(options.frame_size, options.frame_stack)
    torch.manual_seed(0)
    seed = steps = 0
    while steps < STEPS:
        obs, score, actions, over = emulator.reset(seed=seed)[0], 0, "", False
        while not over:
            action = int(play(torch.from_numpy(obs))[0])
            obs, (reward,), (over,), _, _ = emulator.step(np.array([action]))
            score, actions = score + int(reward), actions + str(action)
        yield f"{seed} {score} {actions}\n"
        seed, steps = seed + 1, steps + len(actions)


if __name__ == "__main__":
    with torch.no_grad():
        PONG_LOG.write_text("".join(episodes(sys.argv[1])))
