"""From an id or a factory to environments whose observations the networks take."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import CloudpickleWrapper
from gymnasium.wrappers import TimeLimit, TransformObservation

import fastframes
from fastframes.harness._atari import AtariBatch, AtariGame, is_atari
from fastframes.harness._envs import Batch, Env, EnvList
from fastframes.harness._games import Game, game_type
from fastframes.harness._inputs import Encoding, Role
from fastframes.harness._mobile import Mobile, is_mobile
from fastframes.harness._options import Options
from fastframes.harness._registry import find
from fastframes.harness._teams import Teams


class Task:
    """A recipe for environments. It pickles for worker processes, even with a lambda inside."""

    def __init__(self, env: str | Callable[..., Any]) -> None:
        self.id = env if isinstance(env, str) else None
        self._atari: EnvSpec | None = None
        if isinstance(env, str):
            found = find(env)
            self.name, env = found.name, found.make
            self._atari = found.spec if found.spec and is_atari(found.spec) else None
        elif callable(env):
            self.name = getattr(env, "__name__", "env")
        else:
            raise TypeError(f"env must be an id or a function that makes one, not {env!r}")
        self._factory = CloudpickleWrapper(env)
        with self.game(Options()) as probe:
            self.multi_agent, self.agents = probe.multi_agent, probe.agents
            self._encodings = {a: self._encoding(probe.observation_spaces[a]) for a in self.agents}
            self._action_spaces = probe.action_spaces
        self.images = all(encoding.images for encoding in self._encodings.values())
        self.action_space = self._action_spaces[self.agents[0]]

    def _encoding(self, space: spaces.Space[Any]) -> Encoding:
        # The emulator pads its own stacks with zeros.
        return Encoding(space, "reset" if self._atari is None else "zero")

    def _make_raw(self, options: Options, render_mode: str | None = None) -> Any:
        if self._atari is not None:
            return AtariGame(self._atari, options)
        factory: Callable[..., Any] = self._factory.fn
        if render_mode and (self.id or _takes_render_mode(factory)):
            factory = functools.partial(factory, render_mode=render_mode)
        try:
            env = factory()
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(f"{self.name} cannot be made: {error}") from None
        return Mobile(env) if isinstance(env, gymnasium.Env) and is_mobile(env) else env

    def game(self, options: Options, render_mode: str | None = None) -> Game:
        """One environment of any kind, with its own observations."""
        env = self._make_raw(options, render_mode)
        remake = functools.partial(self._make_raw, options)
        return game_type(env, self.name)(env, remake, options.episode_length)

    def roles(self, options: Options) -> list[Role]:
        """One for each network."""
        encodings = self._encodings
        if self._atari is not None:  # Its frames have the size that the options ask for.
            with self.game(options) as game:
                encodings = {a: self._encoding(s) for a, s in game.observation_spaces.items()}
        roles = [
            Role((agent,), encodings[agent], options.frame_stack, self._action_spaces[agent])
            for agent in self.agents
        ]
        first = roles[0]
        odd = next((role for role in roles if not role.is_like(first)), None)
        if options.policies == "separate" or (odd and options.policies == "auto"):
            return roles
        if odd:
            raise ValueError(
                f"{first.agents[0]} and {odd.agents[0]} cannot share a policy, as their spaces "
                f"differ ({first.describe()}, {odd.describe()}): set policies to separate"
            )
        return [Role(self.agents, first.encoding, first.frame_stack, first.action_space)]

    def make(self, options: Options) -> Env:
        """One single-agent environment. Images and stacks come as LazyFrames."""
        env: Env = self._make_raw(options)
        encoding = self._encoding(env.observation_space)
        if options.episode_length is not None:
            env = TimeLimit(env, options.episode_length)
        if encoding.convert is not None:
            env = TransformObservation(env, encoding.convert, encoding.space)
        if encoding.stacks(options.frame_stack):
            stacked = fastframes.FrameStack(env, options.frame_stack, padding=encoding.padding)
            return cast(Env, stacked)
        return env

    def make_list(self, options: Options, seed: int) -> Batch:
        """An `Envs`, unless the task is multi-agent."""
        if self.multi_agent:
            games = [self.game(options) for _ in range(options.envs)]
            return Teams(games, self.roles(options), options, seed)
        return EnvList([self.make(options) for _ in range(options.envs)], options, seed)

    def make_batch(self, options: Options, seed: int, threads: int) -> Batch:
        """The fastest batch that there is for this task."""
        # The emulator's batch restarts games by itself, neither early nor with a seed.
        plain = options.episode_length is None and options.episode_seed is None
        if self._atari is not None and plain:
            return AtariBatch(self._atari, options, seed, threads)
        return self.make_list(options, seed)


def _takes_render_mode(factory: Callable[..., Any]) -> bool:
    try:
        inspect.signature(factory).bind_partial(render_mode=None)
    except (TypeError, ValueError):
        return False
    return True
