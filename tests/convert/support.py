"""Small sources to convert, and ways to check the result."""

import av
import h5py
import numpy as np

from fastframes import ReplayBuffer, convert
from fastframes._support import trees

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def converted(source, **options):
    """Every step of the output, in order."""
    out = source.parent / "out.ffrb"
    convert(source, out, **options)
    buffer = ReplayBuffer.load(out)
    assert buffer.ids.start == 0
    return buffer.get(list(buffer.ids))


def assert_same(actual, expected):
    assert sorted(trees.paths(actual), key=str) == sorted(trees.paths(expected), key=str)
    for path in trees.paths(expected):
        np.testing.assert_array_equal(
            trees.lookup(actual, path), trees.lookup(expected, path), str(path), strict=True
        )


def joined(episodes, rows=slice(None)):
    """The same rows of each episode's arrays, end to end."""

    def join(path, _):
        return np.concatenate([trees.lookup(episode, path)[rows] for episode in episodes])

    return trees.convert("", episodes[0], join)


def following(episodes):
    """The `next_obs` of episodes that have no final observation."""
    return np.concatenate([part for rows in episodes for part in (rows[1:], rows[-1:])])


def assert_ends(batch, terminated, truncated):
    assert np.flatnonzero(batch.terminated).tolist() == terminated
    assert np.flatnonzero(batch.truncated).tolist() == truncated


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(256, size=shape, dtype=np.uint8)


def write_video(path, frames, codec="libx264", pixels="yuv420p", given="rgb24", sound=0, **options):
    """Returns the frames as they decode. `sound` is the seconds of a silent track."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(codec, 30, {"g": "4"})
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pixels
        if sound:
            audio = video.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            video.mux(audio.encode(silence) + audio.encode())
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, given)))
        video.mux(stream.encode())
    with av.open(str(path)) as video:
        return np.stack([frame.to_ndarray(format=given) for frame in video.decode(video=0)])


def cut(path, share=0.6):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])


def write_npz(path, steps, **arrays):
    """An episode as DrQ-v2 saves it. An array that is given as None is left out."""
    path.parent.mkdir(exist_ok=True)
    rows = np.arange(steps + 1, dtype=np.float32)[:, None]
    arrays = {
        "observation": noise(steps + 1, 9, 32, 32),
        "action": rows * [1, -1],
        "reward": rows / 2,
        "discount": np.ones_like(rows),
    } | arrays
    arrays = {name: array for name, array in arrays.items() if array is not None}
    np.savez_compressed(path, **arrays)
    return arrays


def write_robomimic(path, demos):
    """`demos` maps a name to its arrays, by their paths in the group."""
    with h5py.File(path, "w") as file:
        for name, arrays in demos.items():
            for key, array in arrays.items():
                file.create_dataset(f"data/{name}/{key}", data=array, compression="gzip")
    return path
