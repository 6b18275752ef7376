"""One episode. What happens in it follows from the plan and its index, wherever it is played."""

import contextlib
import time
from dataclasses import dataclass

import torch

from fastframes.harness._config.options import Options
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.mobile import is_mobile
from fastframes.harness._evaluation import cells
from fastframes.harness._evaluation.metrics import Metrics, Table
from fastframes.harness._evaluation.pictures import Camera, Rendering
from fastframes.harness._evaluation.players import Team
from fastframes.harness._evaluation.screens import watched_adapter
from fastframes.harness._runtime.seeds import derive_seed, seed_everything


@dataclass(frozen=True)
class Played:
    index: int
    row: dict[str, float]
    tables: dict[str, Table]
    videos: dict[str, bytes]  # By the end of the file's name.


@dataclass(frozen=True)
class Plan:
    factory: EnvFactory
    options: Options
    team: Team
    seed: int
    agent_seed: int
    episode_seed: int | None
    keep_tables: bool
    rendering: Rendering | None

    def play(self, index: int) -> Played:
        # A longer path than any in training, so that these episodes are new to the agent.
        fresh_seed = derive_seed(derive_seed(self.seed, index, 0, 0), 0)
        env_seed = fresh_seed if self.episode_seed is None else self.episode_seed
        agent_seed = derive_seed(self.agent_seed, index, 0, 0)
        rendering = self.rendering if self.rendering and self.rendering.shows(index) else None
        seed_everything(env_seed)  # For environments that draw from the global generators.
        with contextlib.ExitStack() as stack:
            # A new environment, since what one keeps from earlier episodes would vary by worker.
            make = watched_adapter if rendering else EnvFactory.adapter
            adapter = stack.enter_context(make(self.factory, self.options))
            obs = adapter.reset(env_seed)
            camera = None
            if rendering:
                camera = stack.enter_context(contextlib.closing(Camera(adapter, rendering)))
            torch.manual_seed(agent_seed)
            self.team.reset(adapter, agent_seed)
            metrics = Metrics(self.factory.agents, self.factory.multi_agent, self.keep_tables)
            has_users = self.keep_tables and is_mobile(adapter.env)
            duration, done = 0.0, False
            while not done:
                started = time.perf_counter()
                turn = adapter.step(self.team.act(obs))
                duration += time.perf_counter() - started
                metrics.add(turn, cells.user_metrics(adapter) if has_users else {})
                obs, done = adapter.obs, turn.done
                if camera:
                    camera.shoot(obs or {agent: end.obs for agent, end in turn.left.items()})
            videos = camera.videos() if camera else {}
        row = {"episode": index, "episode_seed": env_seed, **metrics.summary(duration)}
        return Played(index, row, metrics.tables, videos)
