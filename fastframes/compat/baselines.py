"""The frame stacker and Atari preprocessing of OpenAI Baselines' `atari_wrappers`."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastframes import _frames
from fastframes._extras import require
from fastframes._frames import array_like
from fastframes._wrappers.fields import Array, stack_size
from fastframes._wrappers.library import library_of
from fastframes.compat._box_stacker import BoxStacker
from fastframes.compat._old_api import OldApi

__all__ = ["FrameStack", "LazyFrames", "make_atari", "wrap_deepmind"]


class _Channels(array_like.ArrayLike):
    __slots__ = ()

    def count(self) -> int:
        """Return the number of channels."""
        return self.shape[-1]

    def frame(self, i: int) -> Array:
        """Return channel `i`."""
        return self.__array__()[..., i]


class LazyFrames(_frames.LazyFrames, _Channels, metaclass=abc.ABCMeta):
    """Baselines' `LazyFrames`: shared, compressed frames that are joined along their last axis.

    Args:
        frames: From 1 to 1,024 arrays of one shape and dtype.

    Raises:
        TypeError: A frame is not numeric or bool.
        ValueError: There are no frames or too many, or their shapes or dtypes differ.

    Example:
        >>> import numpy as np
        >>> from fastframes.compat.baselines import LazyFrames
        >>> LazyFrames([np.zeros((84, 84, 1), np.uint8)] * 4).shape
        (84, 84, 4)
    """

    __slots__ = ()
    _joins_last_axis = True

    def __init__(self, frames: Iterable[ArrayLike]) -> None:
        super().__init__(frames, True)


# Not a real subclass, because native code would read its bytes as they are stored.
@LazyFrames.register
class _ScaledFrames(_Channels):
    """`LazyFrames` of bytes that read as float32 from 0 to 1."""

    __slots__ = ("_stored",)

    def __init__(self, stored: LazyFrames) -> None:
        self._stored = stored

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stored.shape

    @property
    def dtype(self) -> np.dtype[np.float32]:
        return np.dtype(np.float32)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(_scaled(self._stored.__array__()), dtype)


class _Deque(_frames.FrameDeque):
    __slots__ = ()
    _stack_type = LazyFrames


class FrameStack(BoxStacker):
    """Baselines' `FrameStack`: frames of `(H, W, C)` give `LazyFrames` of `(H, W, C * k)`.

    Args:
        env: A gym or Gymnasium environment.
        k: The frames in an observation, from 1 to 1,024.

    Raises:
        TypeError: `env` is not a single gym or Gymnasium environment with a Box of observations.
        ValueError: `k` is out of range, or a stack is over 256 MiB.

    Example:
        >>> from fastframes.compat.baselines import FrameStack, make_atari
        >>> FrameStack(make_atari("PongNoFrameskip-v4"), 2).observation_space.shape
        (210, 160, 6)
    """

    def __init__(self, env: Any, k: int) -> None:
        self._wrap(env, {"k": k})
        self.k = stack_size(k, "k")
        self._stack_boxes(_Deque(self.k))
        space = env.observation_space
        if not space.shape:
            raise ValueError("FrameStack joins frames on their last axis, but they have shape ()")
        low, high = (np.tile(bound, self.k) for bound in (space.low, space.high))
        self.observation_space = library_of(env).spaces.Box(low, high, dtype=space.dtype)


def make_atari(env_id: str, max_episode_steps: int | None = None) -> Any:
    """Make a Gymnasium Atari game with 1 to 30 no-ops at reset and each action held 4 frames.

    Args:
        env_id: An id with no frame skip of its own, such as `"PongNoFrameskip-v4"`.
        max_episode_steps: A limit on a game's length, in actions.

    Returns:
        An environment that sums the rewards of the 4 frames, and shows the maximum of the last two.

    Raises:
        ValueError: The id has a frame skip of its own.

    Example:
        >>> from fastframes.compat.baselines import make_atari
        >>> make_atari("PongNoFrameskip-v4").observation_space.shape
        (210, 160, 3)
    """
    require("ale_py", "atari", "make_atari")
    gymnasium = require("gymnasium", "atari", "make_atari")
    from fastframes.compat._atari import NoopReset

    env = gymnasium.make(env_id)
    skip = env.spec.kwargs.get("frameskip", "unknown")
    if skip != 1:
        env.close()
        raise ValueError(
            'env_id must be an Atari game with no frame skip of its own, like "PongNoFrameskip-v4"'
            f", but the frameskip of {env_id!r} is {skip}"
        )
    env = gymnasium.wrappers.MaxAndSkipObservation(NoopReset(env), 4)
    if max_episode_steps is not None:
        env = gymnasium.wrappers.TimeLimit(env, max_episode_steps)
    return env


def wrap_deepmind(
    env: Any,
    episode_life: bool = True,
    clip_rewards: bool = True,
    frame_stack: bool = False,
    scale: bool = False,
    *,
    crop: bool | Sequence[int] | None = None,
    old_api: bool = False,
) -> Any:
    """Add DQN's preprocessing: FIRE after a reset, and grey frames of shape `(84, 84, 1)`.

    Unlike in Baselines, `reset(seed=n)` starts a new game even if lives are left, so that the seed
    decides what follows. If the game ends during the steps that `reset` takes, it starts the next.

    Args:
        env: A Gymnasium Atari game, usually from `make_atari`.
        episode_life: Whether a lost life ends the episode, though not the game.
        clip_rewards: Whether rewards are replaced by their sign.
        frame_stack: Whether observations are `LazyFrames` of the last 4 frames.
        scale: Whether observations are float32 from 0 to 1. Stacks still store bytes.
        crop: The part of the screen to keep: `(top, bottom)`, `(top, bottom, left, right)`, or
            `True` for rows 34 to 194, which leaves out most games' score.
        old_api: Whether to answer as gym 0.21 did: `seed(n)`, the observation alone from `reset`,
            and four values from `step`.

    Returns:
        The wrapped environment.

    Raises:
        TypeError: `env` is not a Gymnasium Atari game, or `crop` has another form.
        ValueError: `crop` lies outside the screen.

    Example:
        >>> from fastframes.compat.baselines import make_atari, wrap_deepmind
        >>> env = wrap_deepmind(make_atari("PongNoFrameskip-v4"), frame_stack=True, old_api=True)
        >>> env.reset().shape
        (84, 84, 4)
    """
    gymnasium = require("gymnasium", "atari", "wrap_deepmind")
    require("cv2", "atari", "wrap_deepmind")
    from fastframes.compat._atari import EpisodicLife, FireReset, WarpFrame

    if not isinstance(env, gymnasium.Env) or not hasattr(env.unwrapped, "ale"):
        raise TypeError(f"env must be a Gymnasium Atari game, as from make_atari, not {env!r}")
    if episode_life:
        env = EpisodicLife(env)
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = FireReset(env)
    env = WarpFrame(env, crop)
    if clip_rewards:
        env = gymnasium.wrappers.TransformReward(env, _sign)
    if frame_stack:
        env = FrameStack(env, 4)
    if scale:
        space = gymnasium.spaces.Box(0, 1, env.observation_space.shape, np.float32)
        read = _ScaledFrames if frame_stack else _scaled
        env = gymnasium.wrappers.TransformObservation(env, read, space)
    return OldApi(env) if old_api else env


def _scaled(pixels: Array) -> Array:
    scaled: Array = np.divide(pixels, np.float32(255), dtype=np.float32)
    return scaled


def _sign(reward: float) -> float:
    return float(np.sign(reward))
