"""Decoding a video file: all its frames, or those at given times."""

import contextlib
import math
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from fastframes._convert import video_damage
from fastframes._convert.episodes import library
from fastframes._convert.files import refuse_lfs_pointer

Frames = Generator[Any, None, None]

_LONGEST_SKIP = 5  # In seconds. Up to here, decoding on is about as quick as seeking.


def estimated_frames(path: Path) -> int:
    with _opened(path) as video:
        stream = _only_stream(video, path)
        return stream.frames or round(video_damage.seconds(video) * (stream.average_rate or 0))


def frame_rate(path: Path) -> float | None:
    with _opened(path) as video:
        rate = _only_stream(video, path).average_rate
    return None if not rate else int(rate) if rate == int(rate) else float(rate)


def all_frames(path: Path, threads: int) -> Frames:
    """Every frame, or a ValueError by the end if anything shows that the file is damaged."""
    with video_damage.ErrorLog() as log, _opened(path, log) as video:
        stream = _only_stream(video, path)
        inspection = video_damage.Inspection(path, video, stream, log)
        with _decoder(stream, threads if inspection.allows_threads else 1) as decoder:
            packets = video.demux()
            while True:
                with log.listening():
                    packet = next(packets, None)
                    if packet is None:
                        break
                    is_ours = packet.stream.index == stream.index
                    frames = _decoded(decoder, packet, path) if is_ours else []
                inspection.see(packet, frames)
                yield from frames
        inspection.finish()


def nearest_frames(path: Path, threads: int, times: Iterable[float]) -> Frames:
    """For each time in seconds, in any order, the frame that is nearest. It may be far off."""
    with _opened(path) as video:
        stream = _picture_streams(video, path)[0]
        with _decoder(stream, threads) as decoder:
            frames: Iterator[Any] = iter(())
            nearest: Any = None
            ahead, previous = None, math.inf
            for time in times:
                if not 0 <= time - previous <= _LONGEST_SKIP:
                    nearest, frames = _from_before(time, video, stream, decoder, path)
                    ahead = None
                previous = time
                # The frame after one that is on time is left undecoded: the file may end there.
                while nearest.time < time - 1e-4 and (ahead := ahead or next(frames, None)):
                    if abs(ahead.time - time) > abs(nearest.time - time):
                        break
                    nearest, ahead = ahead, None
                yield nearest


def _from_before(
    time: float, video: Any, stream: Any, decoder: Any, path: Path
) -> tuple[Any, Iterator[Any]]:
    """A frame that is no later than `time`, or else the file's first, and those that follow it.

    In an open GOP, the frames just before a key frame need the key frame before that one, and
    FFmpeg drops them after a seek. So seeking goes back until it is early enough.
    """
    start = (stream.start_time or 0) * stream.time_base
    margin = 0.0
    while True:
        target = max(time + 1e-4 - margin, start)
        video.seek(int(target / stream.time_base), stream=stream)
        decoder.flush_buffers()
        frames = (
            frame
            for packet in video.demux(stream)
            for frame in _decoded(decoder, packet, path)
            if frame.pts is not None
        )
        first = next(frames, None)
        if first is not None and (first.time <= time + 1e-4 or target <= start):
            return first, frames
        if target <= start:
            raise ValueError(f"{path} has no frames")
        margin = max(2 * margin, 0.25)


def _decoded(decoder: Any, packet: Any, path: Path) -> list[Any]:
    frames = [] if packet.is_corrupt else decoder.decode(packet)
    if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
        raise ValueError(f"{path} is damaged or cut short")
    for frame in frames:
        frame.time_base = packet.stream.time_base
    return frames


@contextlib.contextmanager
def _decoder(stream: Any, threads: int) -> Iterator[Any]:
    decoder = stream.codec_context
    if decoder is None:
        raise ValueError("FFmpeg has no decoder for its codec")
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in ("vp8", "vp9"):
        # FFmpeg's own decoders skip WebM's alpha.
        name = "libvpx" if decoder.name == "vp8" else "libvpx-vp9"
        decoder = library("av").CodecContext.create(name, "r")
    decoder.thread_type, decoder.thread_count = "AUTO", threads
    # H.264 marks the frames that it patches, and would also explode at a faulty caption or tag.
    if decoder.name != "h264":
        decoder.options = {"err_detect": "explode"}
    try:
        yield decoder
    finally:
        # This stops its threads without the GIL, which they need if they log.
        decoder.flush_buffers()


def _picture_streams(video: Any, path: Path) -> list[Any]:
    """Without covers and thumbnails."""
    kinds = library("av.stream").Disposition
    stills = kinds.attached_pic | kinds.timed_thumbnails
    streams = [stream for stream in video.streams.video if not stream.disposition & stills]
    if not streams:
        raise ValueError(f"{path} has no video in it")
    return streams


def _only_stream(video: Any, path: Path) -> Any:
    stream, *others = _picture_streams(video, path)
    if others:
        raise ValueError(
            f"{path} has {1 + len(others)} picture streams: pass a file for each, as "
            "`ffmpeg -i IN -map 0:v:0 -c copy OUT` makes one for the first"
        )
    return stream


@contextlib.contextmanager
def _opened(path: Path, log: video_damage.ErrorLog | None = None) -> Iterator[Any]:
    av = library("av")
    if not path.is_file():
        raise ValueError(f"the video {path} is missing")
    refuse_lfs_pointer(path)
    # FFmpeg gets an open file and no protocol, so that a playlist can't make it read anything else.
    options = {"protocol_whitelist": "none"}
    with path.open("rb") as file:
        try:
            with log.listening() if log else contextlib.nullcontext():
                video = av.open(file, container_options=options, metadata_errors="replace")
            with video:
                yield video
        except (av.FFmpegError, OSError) as error:
            raise ValueError(
                f"{path} is damaged, cut short or not a video: {error.strerror}"
            ) from error
