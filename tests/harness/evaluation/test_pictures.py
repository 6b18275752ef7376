import base64
import io
import re

import av
import numpy as np
import pygame
import pytest
from PIL import Image, ImageSequence

from fastframes.harness import Simulation
from fastframes.harness._config.options import Options
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._evaluation.screens import watched_adapter

from ..toys import Cue
from .toys import Counter, Relay, figures, loaded

COLOURS = [[50 * step, 30, 200] for step in range(5)]


def gif_frames(path):
    with Image.open(path) as gif:
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
        return np.array(frames), gif.info["duration"]


def test_both_videos_show_the_first_episode_frame_by_frame():
    gif, page = loaded(Counter, "random").run(2, "both", fps=20).files
    assert (gif.parent.name, gif.suffix, page) == ("results", ".gif", gif.with_suffix(".html"))
    frames, duration = gif_frames(gif)
    assert (frames.shape, frames[:, 7, 7].tolist(), duration) == ((5, 15, 21, 3), COLOURS, 50)

    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page.read_text())
    kind, video = source.split(",")
    assert kind == "data:video/mp4;base64"
    with av.open(io.BytesIO(base64.b64decode(video))) as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 20)
        pixels = [frame.to_ndarray(format="rgb24")[7, 7] for frame in container.decode(stream)]
    np.testing.assert_allclose(pixels, COLOURS, atol=6)


def test_odd_and_changing_sizes_and_markup_in_names():
    class Growing(Counter):
        def render(self):
            return np.full((401, 9 + 2 * self._time, 4), 255, np.uint8)

    Growing.__name__ = "<script>"
    gif, page = loaded(Growing, "random").run(1, "both").files
    assert gif_frames(gif)[0].shape == (5, 401, 17, 3)
    assert "<script>" not in page.read_text() and "&lt;script&gt;" in page.read_text()


def test_render_steps_cuts_the_video_and_not_the_episode():
    result = loaded(Counter, "random").run(1, "gif", render_steps=2)
    assert len(gif_frames(result.files[0])[0]) == 3 and result.length_mean == 4


@pytest.mark.parametrize("observations", ["grey", "rgb"])
def test_an_environment_that_cannot_draw_shows_its_image_observations(observations):
    frames, _ = gif_frames(loaded(lambda: Cue(observations), "random").run(1, "gif").files[0])
    assert frames.shape[1:] == (20, 24, 3) and set(frames[0, [0, -1], 0, 0]) == {0, 255}


@pytest.mark.parametrize("env", [Cue, Relay, lambda: Counter()])
def test_with_nothing_to_show_it_says_so(env):
    with pytest.raises(ValueError, match='needs render_mode="rgb_array"'):
        loaded(env, "random").run(1, "gif")


@pytest.mark.parametrize("env", ["mobile-small-ma-v0", "mpe2/simple_spread-v4"])
def test_watching_a_real_task_changes_no_figure(env):
    simulation = loaded(env, "random")
    watched = simulation.run(1, "gif", episode_length=8, render_steps=2)
    assert figures(watched) == figures(simulation.run(1, episode_length=8))
    frames, _ = gif_frames(watched.files[0])
    assert len(frames) >= 2 and np.ptp(frames[0].astype(int), axis=2).max() > 80  # Not blank.


def test_ataris_colour_screen_is_the_game_that_the_agent_sees():
    # With sticky actions, the two emulators must also make the same draws.
    with watched_adapter(EnvFactory("ALE/Breakout-v5"), Options()) as adapter:
        adapter.reset(3)
        for action in np.random.default_rng(0).integers(4, size=150):
            seen = adapter.step({"agent": action}).obs["agent"]
            shown = Image.fromarray(adapter.render()).convert("L").resize((84, 84), Image.BOX)
            assert np.abs(np.array(shown, int) - seen)[76:80].mean() < 4  # The paddle's rows.
        assert adapter.render().shape == (210, 160, 3) and adapter.fps == 15


def test_an_atari_gif_is_small():
    (gif,) = loaded("ALE/Pong-v5", "random").run(1, "gif", episode_length=200).files
    frames, _ = gif_frames(gif)
    assert frames.shape[1:] == (210, 160, 3) and len(frames) > 150
    assert gif.stat().st_size < 1000 * len(frames)


def test_the_window_shows_every_episode_until_it_is_closed(monkeypatch):
    shown = []

    def flip():
        shown.append(list(pygame.display.get_surface().get_at((7, 7)))[:3])
        if len(shown) == 7:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", flip)
    result = loaded(Counter, "random").run(3, "window", fps=1000)
    assert shown == COLOURS + COLOURS[:2]
    assert (result.returns, result.files) == ([10] * 3, []) and not pygame.display.get_init()


def test_a_window_needs_a_screen_and_one_worker(monkeypatch):
    simulation = Simulation(Counter, "random")
    with pytest.raises(ValueError, match="leave workers at 1"):
        simulation.run(2, "window", workers=2)
    monkeypatch.setenv("SDL_VIDEODRIVER", "absent")
    with pytest.raises(OSError, match="render to gif or html"):
        simulation.run(1, "window")
