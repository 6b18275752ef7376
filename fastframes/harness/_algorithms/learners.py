"""A learner for each policy, and the loop in which they play and learn."""

import contextlib
import dataclasses
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from torch import Tensor

from fastframes import StepBuffer
from fastframes.harness._algorithms import state
from fastframes.harness._algorithms.base import Algorithm, Metrics
from fastframes.harness._config.options import INCIDENTAL, build_options
from fastframes.harness._envs import masks
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.inputs import Role
from fastframes.harness._envs.vectors import Episode, Step, Vector, mean_metrics
from fastframes.harness._nn.encoders import Blueprint, MakeEncoder
from fastframes.harness._nn.scaling import scalers
from fastframes.harness._runs.checkpoints import Checkpoint, write_tensors
from fastframes.harness._runtime.devices import count_rows, map_arrays, to_tensor, torch_threads
from fastframes.harness._runtime.seeds import derive_seed, seed_everything

_CALIBRATION_STEPS, _CALIBRATION_ENVS = 1024, 4
_FOR_ONE_CALL = ("workers", "encoder", "action_mask")  # Evaluation may have other values of these.


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build the same learners in another process."""

    factory: EnvFactory
    algorithm: type[Algorithm]
    options: Any
    encoder: MakeEncoder | None = None
    # The user's code may draw constants that no checkpoint holds, such as a random projection. So
    # wherever its learners are built, the global generators first get this seed.
    setup_seed: int | None = None

    def seeded_as_in(self, metadata: Mapping[str, Any]) -> "Recipe":
        if self.algorithm._is_built_in and self.encoder is None:
            return self
        seed = metadata.get("setup_seed", derive_seed(metadata["seed"], 0))
        return dataclasses.replace(self, setup_seed=seed)


@dataclass(frozen=True)
class Iteration:
    episodes: list[Episode]
    metrics: dict[str, float]


class Learners:
    """There is one learner, unless agents have separate policies."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.options = recipe, recipe.options
        self.roles = recipe.factory.roles(self.options)
        for role in self.roles:
            if role.action_space.dtype is None:
                raise ValueError(f"actions must be arrays or numbers, not {role.action_space}")
        if recipe.setup_seed is not None:
            seed_everything(recipe.setup_seed)
        made_with = self.options, recipe.encoder, recipe.factory.revision > 1
        self.members: list[Any] = [recipe.algorithm(Blueprint(r, *made_with)) for r in self.roles]
        self.threads: int = max(member._threads for member in self.members)
        several = len(self.members) > 1
        self.tagged = {f"{n}." if several else "": member for n, member in enumerate(self.members)}
        self.steps = 0
        self.recent_obs: list[Any] = []  # Inputs for histograms of activations.
        self._opened, self._is_open = contextlib.ExitStack(), False
        self.tensors()  # Refuses now what could not be saved.

    @property
    def can_go_on(self) -> bool:
        """Whether the environments are open, in the middle of their episodes."""
        return self._is_open

    @property
    def most_iteration_steps(self) -> int:
        return self._rounded_up(self.options.envs)

    def _rounded_up(self, unit: int) -> int:
        return math.ceil(int(self.options.steps_per_iteration) / unit) * unit

    def start(self, seed: int, schedule: Callable[[int], float]) -> None:
        """Open the environments until `close`, unless they are open already."""
        for member in self.members:
            member._schedule = schedule
        if self._is_open:
            return
        for policy, member in enumerate(self.members):
            for index, buffer in enumerate(state.buffers(member).values()):
                replay = buffer._frames if isinstance(buffer, StepBuffer) else buffer
                replay.seed(seed + policy + index * len(self.members))
        self._open(seed)
        self._is_open = True

    def _open(self, seed: int) -> None:
        self.envs: Vector = self.recipe.factory.vector(
            self.options, self.options.envs, seed, self.threads
        )
        self._opened.callback(self.envs.close)

    def pause(self) -> None:
        """Give back what others could use until the next iteration. The episodes stay."""

    def close(self) -> None:
        self._is_open = False
        self._opened.close()

    def iterate(self) -> Iteration:
        for member in self.members:
            member._follow_schedule(self.steps)
        episodes, updates = self._iterate(self.steps + self.options.steps_per_iteration)
        reports = mean_metrics([as_numbers(member.report(), "report") for member in self.members])
        metrics = {"learning_rate": self.members[0].learning_rate} | mean_metrics(updates) | reports
        if buffers := [b for member in self.members for b in state.buffers(member).values()]:
            metrics["buffer_transitions"] = held = sum(map(len, buffers))
            metrics["bytes_per_transition"] = sum(b.nbytes for b in buffers) / max(held, 1)
        return Iteration(episodes, metrics)

    def _iterate(self, end: int) -> tuple[list[Episode], list[Metrics]]:
        """Play and learn until the run has `end` steps."""
        updates = []
        with torch_threads(getattr(self.members[0], "_acting_threads", self.threads)):
            while self.steps < end:
                steps = self.play()
                self.count(self.options.envs)
                updates += [
                    as_numbers(m.learn(step), "learn")
                    for m, step in zip(self.members, steps, strict=True)
                ]
        self.recent_obs = self.envs.obs
        return self.envs.take_episodes(), [update for update in updates if update]

    @torch.no_grad()
    def play(self) -> list[Step]:
        """One step of all environments."""
        seen = zip(self.members, self.envs.obs, strict=True)
        return self.envs.step([choose(m, m._explore, obs) for m, obs in seen])

    def count(self, steps: int) -> None:
        self.steps += steps
        for member in self.members:
            member._steps = self.steps

    def calibrate(self, seed: int) -> None:
        """Give the input scalers their first statistics, from random play."""
        inputs = [scalers(*state.modules(m).values(), *m._encoders) for m in self.members]
        if not any(inputs):
            return
        count, roles = _CALIBRATION_ENVS, self.roles
        actions = [batch_space(role.action_space, count * len(role.agents)) for role in roles]
        for policy, space in enumerate(actions):
            space.seed(seed + policy)
        envs = self.recipe.factory.vector(self.options, count, seed, self.threads)
        with contextlib.closing(envs):
            for _ in range(_CALIBRATION_STEPS // count):
                envs.step(list(map(_random_actions, roles, actions, envs.obs)))
                for policy, (role, member) in enumerate(zip(roles, self.members, strict=True)):
                    rows = operator.itemgetter(envs.active(policy))
                    obs = to_tensor(
                        map_arrays(rows, role.unmasked(envs.obs[policy])), member.device
                    )
                    for scaler in inputs[policy]:
                        scaler.observe(obs)

    def spaces(self) -> dict[str, Any]:
        """What a checkpoint's weights depend on in the environment."""
        if len(self.roles) == 1:
            return self.roles[0].describe()
        return {str(role.agents[0]): role.describe() for role in self.roles}

    def tensors(self) -> dict[str, Tensor]:
        found = (state.tensors(member, tag) for tag, member in self.tagged.items())
        return {name: tensor for tensors in found for name, tensor in tensors.items()}

    def buffers(self) -> dict[str, Any]:
        found = (state.buffer_files(member, tag) for tag, member in self.tagged.items())
        return {file: buffer for buffers in found for file, buffer in buffers.items()}

    def check_all_is_kept(self) -> None:
        for member in self.members:
            state.check_all_is_kept(member)

    def save(self, folder: Path) -> None:
        write_tensors(folder, self.tensors())
        for file, buffer in self.buffers().items():
            buffer.save(folder / file)

    def load_weights(self, checkpoint: Checkpoint, to_resume: bool = False) -> None:
        saved, name = checkpoint.metadata["spaces"], self.recipe.factory.name
        if list(saved.items()) != list(self.spaces().items()):  # In order: that of the policies.
            raise ValueError(
                f"{checkpoint.path} is for {saved}, but {name} has {self.spaces()}: use the "
                "environment and the options that it was trained with"
            )
        ours = {name: getattr(self.options, name) for name in (*INCIDENTAL, *_FOR_ONE_CALL)}
        before = build_options(type(self.options), checkpoint.metadata["options"] | ours)
        self.count(checkpoint.steps)
        for tag, member in self.tagged.items():
            state.load_weights(member, tag, checkpoint, before == self.options)
            if to_resume:
                state.load_statistics(member, tag, checkpoint)
            state.load_buffers(member, tag, checkpoint, on_use=not to_resume)
            state.load_state_dict(member, tag, checkpoint)

    def load(self, checkpoint: Checkpoint) -> None:
        for name in self.recipe.algorithm._fixed_options:
            saved = checkpoint.metadata["options"].get(name, getattr(type(self.options), name))
            if saved != getattr(self.options, name):
                raise ValueError(f"{name} must stay {saved} to resume {checkpoint.path}")
        self.load_weights(checkpoint, to_resume=True)


def choose(learner: Algorithm, act: Callable[..., Any], obs: Any) -> NDArray[Any]:
    """The actions of `act` for the arrays `obs`, as the environments take them."""
    chosen, space = act(to_tensor(obs, learner.device)), learner.action_space
    actions = np.asarray(chosen.detach().cpu() if isinstance(chosen, Tensor) else chosen)
    shape = (count_rows(obs), *(space.shape or ()))
    if actions.shape != shape or actions.dtype.kind not in "biu" + space.dtype.kind:
        raise ValueError(
            f"{type(learner).__name__}.act must give {space.dtype} of shape {shape}, an action of "
            f"{space} for each row, but gave {actions.dtype} of shape {actions.shape}"
        )
    if not learner._is_built_in:
        _check_allowed(learner, obs, actions)
    return actions.astype(space.dtype)


def _check_allowed(learner: Algorithm, obs: Any, actions: NDArray[Any]) -> None:
    """A Box's bounds are left to the environment, since many clip."""
    name, space = type(learner).__name__, learner.action_space
    if not np.isfinite(actions).all():
        raise FloatingPointError(f"{name}.act gave a NaN or infinite action: lower learning_rate")
    if counts := masks.choices(space):
        chosen = (actions - space.start).reshape(len(actions), -1)
        if ((chosen < 0) | (chosen >= counts)).any():
            raise ValueError(f"{name}.act must give actions of {space}, not {actions.tolist()}")
        if learner._role.mask_key is not None:
            flags = np.take_along_axis(obs["action_mask"], chosen + np.cumsum(counts) - counts, 1)
            if not flags.all():
                raise ValueError(
                    f'{name}.act gave an action that obs["action_mask"] does not allow: obey it, '
                    f"or set action_mask to {masks.OFF}"
                )


def as_numbers(metrics: Any, source: str) -> dict[str, float]:
    try:
        return {
            name: float(value.detach() if isinstance(value, Tensor) else value)
            for name, value in ({} if metrics is None else metrics).items()
        }
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise TypeError(f"{source} must give a dict of numbers by name, not {metrics!r}") from None


def _random_actions(role: Role, batch: spaces.Space[Any], obs: Any) -> Any:
    if role.mask_key is None:
        return batch.sample()
    rng = batch.np_random
    return np.array([masks.sample(role.action_space, mask, rng) for mask in obs["action_mask"]])
