"""`python -m tests.replay.make_data` writes the kept files and pickles of the current formats.

A released format's files are never written again: raise its version and keep the old ones.
"""

import hashlib
import pickle
from pathlib import Path

import numpy as np

from fastframes import DatasetWriter, PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from tests.format.colours import COLOURS, rgb_of

VERSION, PACKET_VERSION = 4, 3
FOLDER = Path(__file__).parent / "data"
FILE, PICKLE = (FOLDER / f"buffer-v{VERSION}{suffix}" for suffix in (".ffrb", ".pickle"))
PACKET = FOLDER / f"packet-v{PACKET_VERSION}.bin"
WRITER = FOLDER / f"writer-v{PACKET_VERSION}.pickle"
# These hold what came with one version, and stay as they are.
CAMERA_FILE, CAMERA_PACKET = FOLDER / "camera-v3.ffrb", FOLDER / "camera-v2.bin"
DATASET_FILE, DATASET_PICKLE = FOLDER / "dataset-v3.ffrb", FOLDER / "dataset-v3.pickle"
APPENDED_FILE = FOLDER / "appended-v4.ffrb"
VIDEO_FILE = FOLDER / "video-v4.ffrb"
GAPS_FILE, OPEN_END_PACKET = FOLDER / "gaps-v4.ffrb", FOLDER / "open-end-v3.bin"
CAMERA_CODEC = {"mask": "lz4"}
OPTIONS = {"capacity": 70, "n_step": 2, "gamma": 0.5, "alpha": 1.0, "seed": 0, "threads": 1}


def frame(number):
    """A dash on a background that changes now and then, so that each kind of record is there."""
    scene = number // (5 if number < 100 else 16)
    noise = np.frombuffer(hashlib.shake_128(str(scene).encode()).digest(256), np.uint8)
    bands, stripes = noise[:8].repeat(32), np.tile(noise[:8].repeat(4), 8)
    pixels = [bands, stripes, np.resize(noise[:7], 256), noise][scene % 4].copy()
    pixels[number % 32 * 8 :][:8] = 255
    return pixels.reshape(8, 32)


def observation(number):
    frames = [frame(number + i) for i in range(3)]
    return {"first": np.stack(frames), "rest": (np.stack(frames[1:], -1), np.float32(number))}


def steps(start=0, stop=80):
    """Arguments of `add`. They use no random generator, whose output could change."""
    for id in range(start, stop):
        stream, time = (id % 2) * 7, id // 2
        number = 100 * stream + time + 50 * (time > 30)
        leap = 50 * (id == 60)  # One stream jumps within a step, and the other between two.
        yield {
            "obs": observation(number),
            "action": id % 6,
            "reward": id % 3,
            "next_obs": observation(number + 1 + leap),
            "terminated": id == 41,
            "truncated": id == 24,
            "stream": stream,
            "extras": {"value": np.float32([id, -id])},
            "priority": float(id % 4),
        }


def make():
    buffer = PrioritizedReplayBuffer(**OPTIONS)
    for step in steps():
        buffer.add(**step)
    return buffer


def make_writer(start, stop):
    writer = TransitionWriter()
    for step in steps(start, stop):
        writer.add(**step)
    return writer


def camera_steps():
    """Steps whose frames get predicted records and narrowing, which came with version 3."""
    rows, columns = np.ogrid[:12, :32]

    def observe(time):
        grain = np.frombuffer(hashlib.shake_128(b"%d" % time).digest(12 * 32 * 3), np.uint8)
        slope = (rows * 5 + columns * columns // 9)[..., None] * [1, 2, 3]
        colour = (slope + grain.reshape(12, 32, 3) % 2).astype(np.uint8)
        scaled = colour.transpose(2, 0, 1).astype(np.float32) / np.float32(255)
        depth = colour[..., 0] * np.uint16(3) + np.uint16(900)
        return {"colour": colour, "scaled": scaled, "depth": depth, "mask": colour[..., 0] // 64}

    for time in range(6):
        yield {
            "obs": observe(time),
            "action": time,
            "reward": 1,
            "next_obs": observe(time + 1),
            "terminated": False,
        }


def with_camera_steps(target):
    for step in camera_steps():
        target.add(**step)
    return target


def with_episode():
    """A buffer with text, and with enough frames for a file to keep them apart from its index."""
    buffer, frames = ReplayBuffer(40), hashlib.shake_128(b"frames").digest(35 * 256)
    obs = np.frombuffer(frames, np.uint8).reshape(35, 8, 32)
    buffer.add_episode(obs, np.arange(34), np.ones(34), True, extras={"task": "grüße"})
    return buffer


def with_open_end(target):
    target.add_episode(np.arange(40), np.arange(40), np.ones(40), False)
    return target


def appended_steps():
    """Three episodes with text. The second has enough frames to keep them apart from its index."""
    frames = np.frombuffer(hashlib.shake_128(b"appended").digest(30 * 256), np.uint8)
    obs = frames.reshape(30, 8, 32)
    for id in range(29):
        ends = {"terminated": id in (2, 28), "truncated": id == 24, "discount": 1 - id % 2 / 2}
        step = {"obs": obs[id], "action": id, "reward": id % 3, "next_obs": obs[id + 1]}
        yield step | ends | {"extras": {"task": "grüße" if id < 25 else "wave"}}


def write_appended(path):
    """Two writers make it, and the second flushes within an episode."""
    steps = list(appended_steps())
    for part, metadata in (steps[:25], {"fps": 30}), (steps[25:], {"robot": "arm"}):
        with DatasetWriter(path, metadata=metadata) as writer:
            for step in part:
                writer.add(**step)
                if step["action"] == 26:
                    writer.flush()


def with_videos():
    """An episode under each of the colours of video planes, in two strips."""
    buffer, (time, rows, columns) = ReplayBuffer(40), np.ogrid[:3, :28, :320]
    y, chroma = (
        (rows * 3 + columns // 2 + time) % 256,
        (rows + columns // 5 + 0 * time)[:, ::2, ::2],
    )
    for video in COLOURS:
        buffer.add_episode(rgb_of(y, 90 + chroma, 170 - chroma, video), [0, 1], [0, 0], True)
    return buffer


def write_new(path, content):
    if not path.exists():
        path.write_bytes(content)


if __name__ == "__main__":
    write_new(PACKET, make_writer(10, 70).flush())
    write_new(WRITER, pickle.dumps(make_writer(10, 70), protocol=4))
    # From version 2 on, the buffer has then taken the first version's packet.
    buffer = make()
    buffer.ingest((FOLDER / "packet-v1.bin").read_bytes())
    if not FILE.exists():
        buffer.save(FILE)
    write_new(PICKLE, pickle.dumps(buffer, protocol=4))
    write_new(CAMERA_PACKET, with_camera_steps(TransitionWriter(codec=CAMERA_CODEC)).flush())
    write_new(DATASET_PICKLE, pickle.dumps(with_episode().subset([3, 4, 9]), protocol=4))
    write_new(OPEN_END_PACKET, with_open_end(TransitionWriter()).flush())
    if not APPENDED_FILE.exists():
        write_appended(APPENDED_FILE)
    if not VIDEO_FILE.exists():
        with_videos().save(VIDEO_FILE)
    if not GAPS_FILE.exists():
        with_open_end(ReplayBuffer(40)).subset(range(1, 40, 2)).save(GAPS_FILE)
    if not DATASET_FILE.exists():
        with_episode().save(DATASET_FILE)
    if not CAMERA_FILE.exists():
        with_camera_steps(ReplayBuffer(10, codec=CAMERA_CODEC)).save(CAMERA_FILE)
