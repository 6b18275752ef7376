"""The steps of Baselines' Atari preprocessing that no Gymnasium wrapper does in the same way."""

import operator
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from fastframes._wrappers.fields import Array

_NOOP, _FIRE, _AFTER_FIRE = 0, 1, 2
_MOST_NOOPS = 30
_SIDE = 84
_PLAYFIELD = (34, 194)


class _Wrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def __init__(self, env: Any) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)

    def _play(self, actions: Sequence[int], options: dict[str, Any] | None) -> Any:
        """Take actions on behalf of a reset, starting again if one ends the episode."""
        for action in actions:
            obs, _, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                obs, info = self.env.reset(options=options)
        return obs, info


class NoopReset(_Wrapper):
    """Start each game with a random number of no-ops."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        return self._play([_NOOP] * int(self.np_random.integers(1, _MOST_NOOPS + 1)), options)


class FireReset(_Wrapper):
    """Press FIRE after a reset, for games that wait for it."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        return self._play([_FIRE, _AFTER_FIRE], options)


class EpisodicLife(_Wrapper):
    """End the episode at each lost life. Only the game's end, or a seed, restarts the game."""

    _lives = 0
    _game_over = True

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._game_over = terminated or truncated
        before, self._lives = self._lives, self._count_lives()
        # Some games show no lives for a few frames before they end, which is left to them.
        return obs, reward, terminated or 0 < self._lives < before, truncated, info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._game_over = self._game_over or seed is not None
        if self._game_over:
            result = self.env.reset(seed=seed, options=options)
        else:
            result = self._play([_NOOP], options)
        self._lives = self._count_lives()
        return result

    def _count_lives(self) -> int:
        game: Any = self.unwrapped
        return int(game.ale.lives())


class WarpFrame(gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Crop, grey and shrink. Gymnasium's and the emulator's greys differ from OpenCV's."""

    def __init__(self, env: Any, crop: bool | Sequence[int] | None) -> None:
        RecordConstructorArgs.__init__(self, crop=crop)
        gymnasium.ObservationWrapper.__init__(self, env)
        shape = env.observation_space.shape
        if len(shape) != 3 or shape[2] != 3:
            raise ValueError(f"env must show RGB screens, but its observations have shape {shape}")
        self._kept = _crop_slices(crop, *shape[:2])
        self.observation_space = gymnasium.spaces.Box(0, 255, (_SIDE, _SIDE, 1), np.uint8)

    def observation(self, observation: Array) -> Array:
        import cv2  # Here, so that `make_atari` works without it.

        grey = cv2.cvtColor(observation[self._kept], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)[..., None]


def _crop_slices(crop: Any, height: int, width: int) -> tuple[slice, slice]:
    if crop is None or isinstance(crop, bool):
        crop = _PLAYFIELD if crop else (0, height)
    try:
        top, bottom, *columns = map(operator.index, crop)
        left, right = columns or (0, width)
    except (TypeError, ValueError):
        raise TypeError(
            f"crop must be True, (top, bottom) or (top, bottom, left, right), not {crop!r}"
        ) from None
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise ValueError(
            f"crop must keep a part of the {height} rows and {width} columns, but is {crop!r}"
        )
    return slice(top, bottom), slice(left, right)
