"""Telling that a video is damaged or cut short.

FFmpeg is made to play on. It skips what it can't read, and ends quietly where a file is cut. So
what it logs is collected, and what came is compared with the file's header, times and framing.
A gap in time is no damage in itself, since phones and screen recorders vary their frame rate.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from fastframes._convert import video_framing
from fastframes._convert.episodes import library

# These decoders fail, or mark the frame, when they meet damage. They also log errors about healthy
# files, such as for a webcam's private tags. Others, such as FFV1's, only log the damage.
_MARKING_DECODERS = (
    *("h264", "hevc", "libdav1d", "vp8", "vp9"),
    *("mpeg1video", "mpeg2video", "mpeg4", "mjpeg", "prores"),
)
_FRAME_FOR_EACH_PACKET = ("h264", "hevc", "libdav1d")
# How far a file's content may fall short of the duration in its header, beyond a frame.
_SLACK_SECONDS = 0.1


class ErrorLog:
    """The errors that FFmpeg logs about one file.

    PyAV's log is one for the process, and is off by default. It is on while any of these is open.
    """

    _lock: ClassVar = threading.Lock()  # Guards the next two.
    _open_logs: ClassVar[int] = 0
    _restore: ClassVar = contextlib.ExitStack()

    def __init__(self) -> None:
        self._logging = library("av.logging")
        self.errors: list[tuple[str, str]] = []  # The demuxer's or decoder's name, and its words.

    def __enter__(self) -> "ErrorLog":
        logging = self._logging
        with self._lock:
            if not ErrorLog._open_logs:
                self._restore.enter_context(logging.Capture(local=False))  # Or they are printed.
                self._restore.callback(logging.set_skip_repeated, logging.get_skip_repeated())
                self._restore.callback(logging.set_level, logging.get_level())
                logging.set_skip_repeated(False)
                logging.set_level(logging.ERROR)
            ErrorLog._open_logs += 1
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            ErrorLog._open_logs -= 1
            if not ErrorLog._open_logs:
                self._restore.close()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Collects what is logged on this thread."""
        with self._logging.Capture() as entries:
            yield
        self.errors += [(name, words.strip()) for _, name, words in entries]


class Inspection:
    """Sees the packets of all a file's streams, and raises ValueError at a sign of damage."""

    def __init__(self, path: Path, video: Any, stream: Any, log: ErrorLog) -> None:
        self._path, self._video, self._stream, self._log = path, video, stream, log
        self._container = video.format.name.partition(",")[0]
        self._codec = stream.codec_context.name if stream.codec_context else ""
        # What a decoder logs on threads of its own can't be traced to a file.
        self.allows_threads = self._codec in _MARKING_DECODERS
        self._packets = 0  # Of our stream.
        self._end = 0.0  # In seconds, of any stream.
        # These are in the stream's time base.
        self._last_dts = 0
        self._due: int | None = None  # The next packet's DTS, at a constant frame rate.
        self._awaited: set[int] = set()  # The times of packets that have not yet given a frame.
        self._shown: list[int] = []
        self._has_fields = False

    def see(self, packet: Any, frames: list[Any]) -> None:
        self._check_log()
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None:
            self._end = max(self._end, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == self._stream.index and packet.size:
            self._packets += 1
            self._last_dts = packet.dts or self._last_dts
            if packet.pts is not None and not packet.is_discard:
                self._awaited.add(packet.pts)
            if self._container == "mpeg":
                self._check_constant_rate(packet)
        for frame in frames:
            self._has_fields |= bool(frame.interlaced_frame)
            if frame.pts is not None:
                self._awaited.discard(frame.pts)
                self._shown.append(frame.pts)

    def finish(self) -> None:
        self._check_log()
        if self._container != "avi":  # FFmpeg makes up a duration for one that is cut.
            self._check_duration()
        # Frames before the first are those of an open GOP where a clip was trimmed.
        lost = [time for time in self._awaited if self._shown and time > self._shown[0]]
        if lost and self._codec in _FRAME_FOR_EACH_PACKET and not self._has_fields:
            raise self._damaged(f"the frame at {self._seconds(min(lost))} can't be decoded")
        if self._container == "mpegts" and self._stream.codec_context.has_b_frames:
            self._check_last_frames()
        # An AVI's header also counts the empty frames that stand for a still picture.
        count = self._last_dts + 1 if self._container == "avi" else self._packets
        if 0 < self._stream.frames <= count:
            return
        if not video_framing.is_whole(self._path, self._container, self._stream.id):
            raise self._damaged("some of its blocks are broken or missing")

    def _check_log(self) -> None:
        for name, words in self._log.errors:
            # An MP4's index can't lose its way, so its errors are about tags or chapters.
            is_demuxer = name == self._video.format.name and self._container != "mov"
            if is_demuxer or (name == self._codec and name not in _MARKING_DECODERS):
                raise self._damaged(f"FFmpeg says {words!r}")
        self._log.errors.clear()

    def _check_constant_rate(self, packet: Any) -> None:
        """An MPEG program stream has one, though its times are often off by a frame."""
        if not packet.duration:
            self._due = None
            return
        if packet.dts is not None:
            if self._due is None:
                self._due = packet.dts
            if packet.dts - self._due > 1.75 * packet.duration:
                raise self._damaged(f"frames are missing before {self._seconds(packet.dts)}")
        if self._due is not None:
            self._due += packet.duration

    def _check_duration(self) -> None:
        """A count of frames is not enough: Matroska has none, and a trimmed MP4 counts frames that
        are never shown. The duration covers the sound too.
        """
        whole = seconds(self._video)
        slack = _SLACK_SECONDS + 1 / (self._stream.average_rate or 1)
        if not 0 < self._stream.frames <= self._packets and self._end + slack < whole:
            raise ValueError(
                f"{self._path} is cut short: it ends at {self._end:.2f} of {whole:.2f} s"
            )

    def _check_last_frames(self) -> None:
        """A transport stream has no length. But B-frames are stored after the frame that follows
        them, so a cut leaves a gap among the last frames of a stream that has no other.
        """
        steps = [later - time for time, later in zip(self._shown, self._shown[1:], strict=False)]
        earlier, last = steps[:-3], steps[-3:]
        if earlier and max(earlier) < 1.25 * min(earlier) and max(last) > 1.75 * max(earlier):
            raise self._damaged("some of its last frames are missing")

    def _seconds(self, time: int) -> str:
        return f"{float((time - (self._stream.start_time or 0)) * self._stream.time_base):.2f} s"

    def _damaged(self, sign: str) -> ValueError:
        return ValueError(f"{self._path} is damaged or cut short: {sign}")


def seconds(video: Any) -> float:
    return float((video.duration or 0) / library("av").time_base)
