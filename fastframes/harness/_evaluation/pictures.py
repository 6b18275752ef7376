"""An episode's frames, for a window or for videos."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from fastframes import LazyFrames
from fastframes._animation import encode_gif
from fastframes._extras import require
from fastframes.harness._config.values import to_float, to_int, unknown
from fastframes.harness._envs.adapters import EnvAdapter
from fastframes.harness._envs.mobile import is_mobile
from fastframes.harness._evaluation.video import encode_page
from fastframes.harness._evaluation.window import Window

_FORMATS = {"gif": ("gif",), "html": ("html",), "both": ("gif", "html"), "window": ()}
_LIBRARIES = {"gif": "PIL.Image", "html": "av"}


@dataclass(frozen=True)
class Rendering:
    """Videos show the start of the first episode. A window shows all, until it is closed."""

    formats: tuple[str, ...]
    window: Window | None
    steps: int
    fps: float | None
    title: str

    @classmethod
    def of(cls, render: str, steps: int, fps: float | None, title: str) -> "Rendering":
        if not isinstance(render, str) or render not in _FORMATS:
            raise unknown("render", render, _FORMATS)
        for name in _FORMATS[render]:
            require(_LIBRARIES[name], "eval", f"Rendering to {name}")
        steps = to_int("render_steps", steps, 1)
        fps = None if fps is None else to_float("fps", fps, 0.1, 1000)
        window = Window(title) if render == "window" else None
        return cls(_FORMATS[render], window, steps, fps, title)

    def shows(self, episode: int) -> bool:
        return episode == 0 if self.window is None else not self.window.dismissed


class Camera:
    """Follows an environment that has just been reset."""

    def __init__(self, adapter: EnvAdapter, rendering: Rendering) -> None:
        self._adapter, self._rendering = adapter, rendering
        self._fps = rendering.fps or adapter.fps
        self._frames: list[LazyFrames] = []
        self._steps = -1
        if is_mobile(adapter.env):  # It draws only empty axes until its first step.
            self._steps = 0
        else:
            self.shoot(adapter.obs)

    def shoot(self, obs: Mapping[Any, Any]) -> None:
        self._steps += 1
        if (window := self._rendering.window) is not None:
            if not window.dismissed:
                window.show(picture(self._adapter, obs), self._fps)
        elif self._steps <= self._rendering.steps:
            self._frames.append(LazyFrames([picture(self._adapter, obs)], compress=True))

    def videos(self) -> dict[str, bytes]:
        encoders = {
            "gif": lambda: encode_gif(self._pictures(), self._fps),
            "html": lambda: encode_page(self._pictures(), self._fps, self._rendering.title),
        }
        return {name: encoders[name]() for name in self._rendering.formats}

    def _pictures(self) -> Iterator[NDArray[np.uint8]]:
        """All at one size, that of the largest."""
        largest = np.max([frame.shape[1:] for frame in self._frames], axis=0)
        for frame in self._frames:
            yield np.pad(frame[0], [(0, missing) for missing in largest - frame.shape[1:]])

    def close(self) -> None:
        if self._rendering.window is not None:
            self._rendering.window.close()


def picture(adapter: EnvAdapter, obs: Mapping[Any, Any]) -> NDArray[np.uint8]:
    """What the environment draws or else, if that is an image, what it observes. Always RGB."""
    try:
        with warnings.catch_warnings():  # Gymnasium's, where no render mode is set.
            warnings.filterwarnings("ignore", ".*render")
            drawn = adapter.render()
    except NotImplementedError:
        drawn = None
    except gymnasium.error.DependencyNotInstalled as error:
        raise ImportError(f"the environment cannot be drawn: {error}") from None
    for source in (drawn, *obs.values()):
        image = np.asarray(source) if isinstance(source, np.ndarray | LazyFrames) else np.zeros(0)
        if image.dtype != np.uint8 or image.ndim not in (2, 3):
            continue
        image = np.atleast_3d(image)
        if image.shape[2] > 4:
            image = np.moveaxis(image, 0, 2)
        if image.shape[2] <= 4:
            return np.ascontiguousarray(image[..., [0, 1, 2] if image.shape[2] > 2 else [0] * 3])
    raise ValueError(
        'the environment draws no picture: it needs render_mode="rgb_array", which a function '
        "gets if it takes that keyword"
    )
