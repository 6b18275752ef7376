"""Made-up environments: stacks in every layout, and the ways in which real ones misbehave."""

import collections
import dataclasses

import numpy as np

from tests.replay.model import each, stacked
from tests.support import noise

# name: (the shape of one frame within the observation, the axis along which frames are joined)
LAYOUTS = {
    "k,H,W": (lambda h, w: (1, h, w), 0),
    "H,W,k": (lambda h, w: (h, w, 1), 2),
    "k*C,H,W": (lambda h, w: (3, h, w), 0),
    "H,W,k*C": (lambda h, w: (h, w, 3), 2),
    "k,H,W,C": (lambda h, w: (1, h, w, 3), 0),
    "1,k,H,W": (lambda h, w: (1, 1, h, w), 1),
    "H,k,W": (lambda h, w: (h, 1, w), 1),
    "k,D": (lambda h, w: (1, h * w), 0),
    "k*D": (lambda h, w: (h * w,), 0),
}
STYLES = ("sprites", "noise", "flashing", "stripes", "still")

# What can happen at a step: (whether an end flag is set, what the next step's obs then is)
EVENTS = {
    "nothing": (False, "same"),
    "end": (True, "reset"),
    "end, then zero padding": (True, "zero padded"),
    "lost life": (True, "pushed"),
    "flag with no reset": (True, "same"),
    "reset with no flag": (False, "reset"),
    "skipped step": (False, "pushed"),
    "one bit differs": (False, "one bit"),
    "next_obs of another episode": (True, "same"),
    "next_obs equals obs": (False, "same"),
}


@dataclasses.dataclass(frozen=True)
class Field:
    """One array of an observation. With no layout it is a scalar."""

    layout: str | None = "k,H,W"
    k: int = 4
    size: tuple[int, int] = (12, 16)
    dtype: str = "uint8"
    style: str = "sprites"

    @property
    def frame_shape(self):
        return LAYOUTS[self.layout][0](*self.size) if self.layout else ()

    @property
    def axis(self):
        return LAYOUTS[self.layout][1] if self.layout else None

    def join(self, frames):
        return np.concatenate(frames, self.axis) if self.layout else frames[-1].copy()


class Screen:
    """The last `k` frames of one field."""

    def __init__(self, field, rng):
        self.field, self.rng = field, rng
        self.window = collections.deque([np.zeros(field.frame_shape, field.dtype)], field.k)
        self.change("reset")

    def draw(self):
        field, rng, frame = self.field, self.rng, self.window[-1].copy()
        if field.style == "noise":
            return noise(rng, frame.shape, field.dtype)
        if field.style == "flashing" and rng.random() < 0.3:
            frame[...] = noise(rng, (), field.dtype)
        elif field.style == "stripes" and rng.random() < 0.5:
            frame[...] = noise(rng, [rng.choice([1, side]) for side in frame.shape], field.dtype)
        elif frame.size and (field.style != "still" or rng.random() < 0.05):
            frame.reshape(-1)[rng.integers(frame.size, size=6)] = noise(rng, 6, field.dtype)
        return frame

    def change(self, how):
        if how == "one bit":
            place = self.rng.integers(self.field.k)
            frame = self.window[place] = self.window[place].copy()
            if frame.size:
                frame.reshape(-1).view(np.uint8)[self.rng.integers(frame.nbytes)] ^= 1
        elif how != "same":
            frame = self.draw()
            if how != "pushed":
                padding = frame if how == "reset" else np.zeros_like(frame)
                self.window.extend([padding] * self.field.k)
            self.window.append(frame)

    def observe(self):
        return self.field.join(self.window)


class Source:
    """One stream of steps. `fields` is a Field, or dicts and tuples of them."""

    def __init__(self, fields=None, seed=0):
        self.rng = np.random.default_rng(seed)
        self.screens = []
        self.outline = each(self._new_screen, fields or Field())

    def _new_screen(self, field):
        self.screens.append(Screen(field, self.rng))
        return self.screens[-1]

    def _change(self, how):
        one = how == "one bit"
        for screen in [self.screens[self.rng.integers(len(self.screens))]] if one else self.screens:
            screen.change(how)

    def step(self, event="nothing"):
        """The arguments of one `add`."""
        flagged, afterwards = EVENTS[event]
        obs = each(Screen.observe, self.outline)
        unusual = {"next_obs of another episode": "reset", "next_obs equals obs": "same"}
        self._change(unusual.get(event, "pushed"))
        next_obs = each(Screen.observe, self.outline)
        self._change(afterwards)
        flags = int(self.rng.integers(1, 4)) if flagged else 0
        return {
            "obs": obs,
            "action": int(self.rng.integers(18)),
            "reward": float(self.rng.integers(-3, 4)),
            "next_obs": next_obs,
            "terminated": bool(flags & 1),
            "truncated": bool(flags & 2),
        }

    def steps(self, count, episode_length=None):
        return [
            self.step("end" if episode_length and i % episode_length == 0 else "nothing")
            for i in range(1, count + 1)
        ]


def fill(buffer, count, fields=None, episode_length=None, stream=0):
    """Add one stream's steps, and return them as the fields of a batch."""
    rows = stacked(Source(fields, seed=stream).steps(count, episode_length))
    buffer.add_batch(**rows, streams=stream)
    return {**rows, "reward": rows["reward"].astype(np.float32)}


def stacks_of(frames, layout="k,H,W", k=4):
    """Each frame's stack in one episode of real frames."""
    shape, axis = LAYOUTS[layout]
    parts = frames.reshape(len(frames), *shape(*frames.shape[1:3]))
    window = np.maximum(np.arange(len(frames))[:, None] + np.arange(1 - k, 1), 0)
    return np.concatenate([parts[column] for column in window.T], 1 + axis)


def add_episode(buffer, observations, rewards=None, *, terminated=False, truncated=False, stream=0):
    """Add the steps between consecutive observations. The flags are the last step's."""
    count = len(observations) - 1
    return [
        buffer.add(
            observations[i],
            i,
            1 if rewards is None else rewards[i],
            observations[i + 1],
            terminated and i == count - 1,
            truncated and i == count - 1,
            stream=stream,
        )
        for i in range(count)
    ]
