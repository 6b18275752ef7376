"""Videos: as episodes of their own, and as the cameras of LeRobot."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from fastframes._convert.episodes import Array, Column, Columns, Episode, blaming, library
from fastframes._convert.pipeline import decoder_threads

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ogv", ".wmv")

Frames = Generator[Any, None, None]

# How far a file's content may fall short of the duration in its header, beyond a frame.
_SLACK_SECONDS = 0.1


def episodes(paths: list[Path]) -> list[Episode]:
    threads = decoder_threads(len(paths))
    found = []
    for path in paths:
        name = f"episode {path.name}"
        with blaming(name), _opened(path) as video:
            stream = video.streams.video[0]
            estimate = stream.frames or round(_seconds(video) * (stream.average_rate or 0))
        found.append(Episode(name, estimate, functools.partial(_open, path, threads)))
    return found


def _open(path: Path, threads: int, stack: contextlib.ExitStack) -> Columns:
    return Columns(obs=column(stack, frames(path, threads), None, keep_grey=True))


def column(
    stack: contextlib.ExitStack, frames: Frames, length: int | None, *, keep_grey: bool
) -> Column:
    stack.callback(frames.close)
    decode = functools.partial(_to_arrays, keep_grey=keep_grey)
    return Column(length, lambda count: list(itertools.islice(frames, count)), decode)


def _to_arrays(frames: Sequence[Any], keep_grey: bool) -> Iterator[Array]:
    reformatter = library("av.video.reformatter").VideoReformatter()
    for frame in frames:
        pixels = "rgb24"
        if keep_grey and frame.format.name.startswith("gray"):
            pixels = "gray" if frame.format.name == "gray" else "gray16le"
        yield reformatter.reformat(frame, format=pixels).to_ndarray()


def frames(path: Path, threads: int, span: tuple[float, float] | None = None) -> Frames:
    """A video's frames: all of them, or those from one time in seconds until before another."""
    with _opened(path) as video:
        stream = video.streams.video[0]
        stream.thread_type, stream.thread_count = "AUTO", threads
        if span is None:
            yield from _decoded(_all_packets(video, stream, path), path)
            return
        start, stop = span
        video.seek(max(int(start / stream.time_base), 0), stream=stream)
        for frame in _decoded(video.demux(stream), path):
            if frame.time >= stop:
                return
            if frame.time >= start:
                yield frame


def _decoded(packets: Iterator[Any], path: Path) -> Iterator[Any]:
    for packet in packets:
        decoded = [] if packet.is_corrupt else packet.decode()
        if packet.is_corrupt or any(frame.is_corrupt for frame in decoded):
            raise ValueError(f"{path} is damaged or cut short")
        yield from decoded


def _all_packets(video: Any, stream: Any, path: Path) -> Iterator[Any]:
    """FFmpeg ends quietly where a file is cut, so its header is compared with what came.

    A count of frames is not enough: Matroska has none, and a trimmed MP4 counts frames that are
    never shown. The duration covers the sound too, so all streams are followed.
    """
    count, end = 0, 0.0
    for packet in video.demux():
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None:
            end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            count += packet.size > 0
            yield packet
    slack = _SLACK_SECONDS + 1 / (stream.average_rate or 1)
    if not 0 < stream.frames <= count and end + slack < _seconds(video):
        raise ValueError(f"{path} is cut short: it ends at {end:.2f} of {_seconds(video):.2f} s")


def _seconds(video: Any) -> float:
    return float((video.duration or 0) / library("av").time_base)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    av = library("av")
    if not path.is_file():
        raise ValueError(f"the video {path} is missing")
    # FFmpeg gets an open file and no protocol, so that a playlist can't make it read anything else.
    with path.open("rb") as file:
        try:
            with av.open(
                file, options={"protocol_whitelist": "none"}, metadata_errors="replace"
            ) as video:
                if not video.streams.video:
                    raise ValueError(f"{path} has no video in it")
                yield video
        except (av.FFmpegError, OSError) as error:
            raise ValueError(
                f"{path} is damaged, cut short or not a video: {error.strerror}"
            ) from error
