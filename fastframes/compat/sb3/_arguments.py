"""What a Stable-Baselines3 buffer is given, checked and converted to what it stores."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer

from fastframes._wrappers.fields import Array


def observation_row(
    value: Any, shape: tuple[int, ...], dtype: Any, discrete: bool, name: str
) -> Array:
    """Return one observation for each environment, as an array of `shape` and `dtype`.

    SB3 would broadcast, and so fill a whole stack with copies of one frame.
    """
    array = np.asarray(value)
    if array.shape == shape:
        return array if array.dtype == dtype else array.astype(dtype)
    if discrete and array.size == shape[0]:
        return array.reshape(shape).astype(dtype)
    mismatch = f"{name} has shape {array.shape}, but this buffer holds rows of {shape}"
    if discrete:
        raise ValueError(mismatch)
    if array.ndim == len(shape) and array.shape[1:] != shape[1:]:
        raise ValueError(
            f"{mismatch}. If a wrapper changes the observations outside VecNormalize, SB3 hands "
            "over those from inside it: put VecNormalize last, as in "
            "VecNormalize(VecFrameStack(env, n))"
        )
    if array.size != math.prod(shape):
        raise ValueError(f"{mismatch}: give one whole observation for each environment")
    return assigned(array, shape, dtype, name)


def action_row(buffer: BaseBuffer, action: Any, reward: Any, dtype: Any) -> Array:
    """Return one action for each environment. `reward` tells how many environments took a step."""
    array, envs, width = np.asarray(action, dtype), buffer.n_envs, buffer.action_dim
    if array.size == envs * width:
        return array.reshape(envs, width)
    given = np.size(reward)
    if array.size == given * width:
        raise ValueError(
            f"this buffer was made with n_envs={envs}, but the step is from n_envs={given}: "
            "a buffer, even a loaded one, needs as many environments as it was made with"
        )
    raise ValueError(
        f"action has shape {array.shape}, but this buffer holds rows of {(envs, width)}"
    )


def assigned(value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> Array:
    """Return what an array of this shape and dtype would hold after `array[...] = value`.

    That is how SB3 stores, so its users rely on the casting and the broadcasting.
    """
    array = np.asarray(value)
    if array.shape == shape:
        return array if array.dtype == dtype else array.astype(dtype)
    row = np.empty(shape, dtype)
    try:
        row[...] = array
    except ValueError as error:
        raise ValueError(
            f"{name} has shape {array.shape}, but this buffer holds rows of {shape}"
        ) from error
    return row


def require_space(buffer: BaseBuffer, keyed: bool, other: str) -> None:
    """Refuse a space that is for the class named `other`, with the exception that SB3 raises."""
    if isinstance(buffer.observation_space, spaces.Dict) != keyed:
        name, space = type(buffer).__name__, buffer.observation_space
        if keyed:  # SB3's tests look for these words.
            raise AssertionError(
                f"{name} must be used with Dict obs space only, not with {space}: use {other}"
            )
        raise TypeError(f"{name} cannot hold observations of {space}: use {other}")
