"""From an id or a factory to environments whose observations the networks take."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import CloudpickleWrapper

from fastframes._wrappers.fields import Fields
from fastframes.harness._config.options import Options, OptionsT
from fastframes.harness._config.values import to_int
from fastframes.harness._envs import masks
from fastframes.harness._envs.adapter_vector import AdapterVector
from fastframes.harness._envs.adapters import SOLO, AgentID, EnvAdapter, adapter_type
from fastframes.harness._envs.atari import (
    AtariEnv,
    AtariVector,
    check_kwargs,
    frame_space,
    is_atari,
    is_atari_game,
)
from fastframes.harness._envs.encodings import AsGiven, Encoding, ImagesAndRest, OneArray
from fastframes.harness._envs.images import HeightAxis, first_height_axis, height_axis
from fastframes.harness._envs.inputs import Role
from fastframes.harness._envs.keywords import kwargs_over
from fastframes.harness._envs.mobile import Mobile, is_mobile
from fastframes.harness._envs.registry import find
from fastframes.harness._envs.vectors import Vector
from fastframes.harness._runtime.seeds import generators_kept

# How an agent is made for an environment. A run keeps the revision that it began with. In 1, only
# uint8 arrays are images, a CNN may miss their far edges, and presets treat all images as Atari's.
REVISION = 2


class EnvFactory:
    """A recipe for environments. It pickles for worker processes, even with a lambda inside."""

    def __init__(
        self,
        env: str | Callable[..., Any],
        kwargs: object = None,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        """`saved` is the metadata of a run whose environment this is to be."""
        self.id = env if isinstance(env, str) else None
        spec = None
        if isinstance(env, str):
            found = find(env)
            self.name, env, spec = found.name, found.make, found.spec
        elif callable(env):
            self.name = getattr(env, "__name__", "env")
        else:
            raise TypeError(f"env must be an id or a function that makes one, not {env!r}")
        self._factory, self._spec, self.revision = CloudpickleWrapper(env), spec, REVISION
        self.kwargs = kwargs_over(saved or {}, self.name, kwargs)
        self._given = None if kwargs is None and not self.kwargs else self.kwargs
        self._probe()

    def _probe(self) -> None:
        self.atari: EnvSpec | None = None
        if self._spec is not None:
            spec = dataclasses.replace(self._spec, kwargs=self._spec.kwargs | self.kwargs)
            if is_atari(spec):
                check_kwargs(spec, self.kwargs)
                self.atari = spec
        with self.adapter(Options()) as probe:
            self.multi_agent, self.agents = probe.multi_agent, probe.agents
            self.observation_spaces = probe.observation_spaces
            self._action_spaces = probe.action_spaces
            self.is_atari_game = is_atari_game(probe.env)
        self.action_space = self._action_spaces[self.agents[0]]

    def as_in(self, saved: Mapping[str, Any]) -> "EnvFactory":
        """As the run with this metadata had it, but for the arguments that were given here."""
        twin = copy.copy(self)
        twin.revision = to_int("the run's revision", saved.get("revision", 1), 1, REVISION)
        twin.kwargs = twin._given = kwargs_over(saved, self.name, self._given)
        if twin.kwargs != self.kwargs:
            twin._probe()
        return twin

    def height_axis(self, network: str = "mlp") -> HeightAxis:
        if self.revision == 1:
            return first_height_axis
        return functools.partial(height_axis, named=network.endswith("-cnn"))

    @property
    def images(self) -> bool:
        """Whether each agent sees one image and nothing else."""
        return None not in map(self.height_axis(), self.observation_spaces.values())

    @property
    def has_image(self) -> bool:
        parts = (Fields(space, gymnasium).spaces for space in self.observation_spaces.values())
        return any(self.height_axis()(part) is not None for own in parts for part in own)

    def _make_raw(self, options: Options, render_mode: str | None = None) -> Any:
        if self.atari is not None:
            return AtariEnv(self.atari, options)
        factory: Callable[..., Any] = self._factory.fn
        kwargs = copy.deepcopy(self.kwargs)  # An environment may change them.
        if render_mode and (self.id or _takes_render_mode(factory)):
            kwargs["render_mode"] = render_mode
        try:
            env = factory(**kwargs)
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(f"{self.name} cannot be made: {error}") from None
        return Mobile(env) if isinstance(env, gymnasium.Env) and is_mobile(env) else env

    def adapter(self, options: Options, render_mode: str | None = None) -> EnvAdapter:
        """One environment of any kind, with its own observations."""
        env = self._make_raw(options, render_mode)
        remake = functools.partial(self._make_raw, options)
        return adapter_type(env, self.name)(env, remake, options.episode_length)

    def roles(self, options: Options) -> list[Role]:
        """One for each network."""
        seen = self.observation_spaces
        if self.atari is not None:  # Its frames have the size that the options ask for.
            seen = {SOLO: frame_space(options)}
        roles = [self._role(agent, seen[agent], options) for agent in self.agents]
        first = roles[0]
        odd = next((role for role in roles if not role.is_like(first)), None)
        if options.policies == "separate" or (odd and options.policies == "auto"):
            return roles
        if odd:
            raise ValueError(
                f"{first.agents[0]} and {odd.agents[0]} cannot share a policy, as their spaces "
                f"differ ({first.describe()}, {odd.describe()}): set policies to separate"
            )
        return [dataclasses.replace(first, agents=self.agents)]

    def _role(self, agent: AgentID, space: spaces.Space[Any], options: Options) -> Role:
        encoding: type[Encoding] = OneArray
        if options.encoder is not None and self.atari is None:
            encoding = AsGiven
        elif options.network == "multi" and isinstance(space, spaces.Dict | spaces.Tuple):
            encoding = ImagesAndRest
        encoded = encoding(space, options.frame_stack, self.height_axis(options.network))
        actions = self._action_spaces[agent]
        # The emulator pads its own stacks with zeros.
        return Role((agent,), encoded, actions, options.action_mask, bool(self.atari))

    def with_mask_key(self, options: OptionsT) -> OptionsT:
        """With `action_mask` as this environment settles it. This resets one."""
        wanted = options.action_mask
        maskable = self.atari is None and any(map(masks.choices, self._action_spaces.values()))
        if wanted == masks.OFF or (wanted == masks.AUTO and not maskable):
            return dataclasses.replace(options, action_mask=masks.OFF)
        with generators_kept(), self.adapter(options) as probe:
            probe.reset(0)
            return dataclasses.replace(options, action_mask=masks.find_key(probe, wanted))

    def vector(self, options: Options, count: int, seed: int, threads: int = 1) -> Vector:
        """The fastest vector that there is of `count` of these environments."""
        # The emulator's own restarts games by itself, neither early nor with a seed.
        plain = options.episode_length is None and options.episode_seed is None
        if self.atari is not None and plain:
            return AtariVector(self.atari, options, count, seed, threads)
        adapters = [self.adapter(options) for _ in range(count)]
        return AdapterVector(adapters, self.roles(options), options, seed)


def _takes_render_mode(factory: Callable[..., Any]) -> bool:
    try:
        inspect.signature(factory).bind_partial(render_mode=None)
    except (TypeError, ValueError):
        return False
    return True
