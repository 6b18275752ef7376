"""Videos as episodes, with a step for each frame."""

import contextlib
import functools
import itertools
from collections.abc import Generator
from pathlib import Path

from fastframes._convert import video_files, video_pixels
from fastframes._convert.episodes import Array, Column, Columns, Episode, blaming
from fastframes._convert.pipeline import decoder_threads
from fastframes._convert.video_pixels import Frame

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".mpe", ".vob", ".ogv", ".ogm", ".wmv"),
    *(".asf", ".flv", ".mxf", ".nut", ".rm", ".rmvb", ".dv", ".gif", ".y4m", ".ivf", ".m2v"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".m1v", ".obu", ".apng"),
)


def episodes(paths: list[Path]) -> list[Episode]:
    threads = decoder_threads(len(paths))
    found = []
    for path in paths:
        name = f"episode {path.name}"
        with blaming(name):
            estimate = video_files.estimated_frames(path)
        found.append(Episode(name, estimate, functools.partial(_open, path, threads)))
    return found


def metadata(paths: list[Path]) -> dict[str, float | None]:
    rate, *others = set(map(video_files.frame_rate, paths))
    return {"fps": None if others else rate}


def arrays(path: Path, size: tuple[int, int] | None) -> Generator[Array, None, None]:
    """A video's frames, one by one. FFmpeg scales them to `size`, or to that of the first."""
    with contextlib.closing(_upright(path, decoder_threads(1))) as frames:
        for frame in frames:
            (array,) = video_pixels.own_values([frame], size)
            size = array.shape[0], array.shape[1]
            yield array


def _open(path: Path, threads: int, stack: contextlib.ExitStack) -> Columns:
    frames = stack.enter_context(contextlib.closing(_upright(path, threads)))
    first = list(itertools.islice(frames, 1))
    rows = itertools.chain(first, frames)
    is_depth = any(video_pixels.is_deep_grey(frame) for frame in first)
    return Columns(
        obs=Column(
            None,
            lambda count: list(itertools.islice(rows, count)),
            video_pixels.own_values,
            "depth" if is_depth else "picture",
        )
    )


def _upright(path: Path, threads: int) -> Generator[Frame, None, None]:
    view = None
    with contextlib.closing(video_files.all_frames(path, threads)) as frames:
        for frame in frames:
            view = view or video_pixels.view_of(frame, is_gif=path.suffix.lower() == ".gif")
            yield Frame(frame, view)
