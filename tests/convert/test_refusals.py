"""A source that is not converted gets the true cause, at once, and safe to show."""

import traceback
import zipfile

import h5py
import numpy as np
import pytest

from fastframes import convert
from fastframes._cli import main
from tests.convert.support import LFS_POINTER, converted, noise, write_npz, write_video

NAME, SPELLED = "a\x1b[2J\nb\u202e", r"a\x1b[2J\nb\u202e"


@pytest.mark.parametrize("name", ["a.npz", "a.hdf5", "a.mp4", "a.zip", "in/a.npz", "in/a.mp4"])
def test_a_git_lfs_pointer(tmp_path, name):
    (tmp_path / "in").mkdir()
    (tmp_path / name).write_bytes(LFS_POINTER)
    with pytest.raises(ValueError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        converted(tmp_path / name.partition("/")[0])


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("a.zip", b"PK\3\4", r"\.zip archive: unpack it"),
        ("download", b"PK\3\4", r"\.zip archive: unpack it"),
        ("a.tar.gz", b"\x1f\x8b", r"\.gz archive: unpack it"),
        ("in/a.zip", b"PK\3\4", r"It has a\.zip: it is a \.zip archive"),
        ("a.npy", b"\x93NUMPY", r"one \.npy array.*numpy\.savez"),
        ("a.npz", b"\x93NUMPY", r"one \.npy array"),
        ("in/a.npy", b"\x93NUMPY", r"one \.npy array"),
        ("a.pt", b"PK\3\4", r"\.pt files are not read"),
        ("a.parquet", b"PAR1", "name the dataset's folder"),
    ],
)
def test_another_kind_of_file(tmp_path, name, start, cause):
    (tmp_path / "in").mkdir()
    (tmp_path / name).write_bytes(start)
    with pytest.raises(ValueError, match=cause):
        converted(tmp_path / name.partition("/")[0])


def test_a_folder_gives_all_its_clips(tmp_path):
    clips = {"a.mp4": "libx264", "b.ts": "libx264", "c.MTS": "libx264", "d.flv": "flv"}
    for name, codec in clips.items():
        write_video(tmp_path / "clips" / name, noise(8, 32, 48, 3), codec)
    assert len(converted(tmp_path / "clips")) == 32


@pytest.mark.parametrize("suffix", [".npz", ".mp4"])
def test_episodes_in_a_subfolder_are_not_skipped(tmp_path, suffix):
    folder = tmp_path / "in"
    first = folder / f"a{suffix}"
    write_npz(first, 3) if suffix == ".npz" else write_video(first, noise(3, 32, 48, 3))
    for below in ".cache", "day/2":
        (folder / below).mkdir(parents=True)
    (folder / "day/circle").symlink_to(folder)
    (folder / f".cache/b{suffix}").symlink_to(first)
    assert len(converted(folder)) == 3
    (folder / f"day/2/b{suffix}").write_bytes(first.read_bytes())
    with pytest.raises(ValueError, match=f"in a subfolder too, such as .*day/2/b{suffix}"):
        converted(folder)
    first.unlink()
    with pytest.raises(ValueError, match=f"except in subfolders, as .*day/2/b{suffix}"):
        converted(folder)


def claiming(path, shapes):
    """A small file whose arrays of bytes claim these shapes."""
    if path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            for name, shape in shapes.items():
                file.create_dataset(f"data/demo_0/{name}", shape, np.uint8, chunks=True)
        return path
    with zipfile.ZipFile(path, "w") as archive:
        for name, shape in shapes.items():
            with archive.open(f"{name}.npy", "w") as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
    return path


@pytest.mark.parametrize("name", ["a.hdf5", "a.npz"])
@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((2, 10**6, 10**6), "1,000,000,000,000 bytes a step, but the limit is 256 MiB"),
        ((5 * 10**9, 1), r"[\d,]{13} steps, but a file holds at most 4,000,000,000"),
    ],
)
def test_what_is_too_large(tmp_path, name, shape, cause):
    path = claiming(tmp_path / name, {"obs": shape, "next_obs": shape, "actions": shape[:1]})
    with pytest.raises(ValueError, match=cause):
        converted(path)


def test_a_size_that_is_too_large(tmp_path):
    write_npz(tmp_path / "a.npz", 1)
    with pytest.raises(ValueError, match=r"resize would give it 2,415,919,104 bytes.*256 MiB"):
        converted(tmp_path / "a.npz", resize=(16384, 16384))


@pytest.mark.parametrize("place", ["source", "key", "out"])
def test_names_are_spelled_out_in_python(tmp_path, place):
    source = tmp_path / f"{NAME if place == 'source' else 'a'}.npz"
    write_npz(source, 2, **{NAME if place == "key" else "b": np.ones(3)})
    with pytest.raises((ValueError, FileNotFoundError)) as caught:
        convert(source, tmp_path / (f"{NAME}/a" if place == "out" else "a"), keys=["absent"])
    assert SPELLED in str(caught.value) and str(caught.value).isprintable()
    assert "\x1b" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("command", ["inspect", "measure", "convert"])
def test_names_are_spelled_out_by_commands(tmp_path, capsys, command):
    (path := tmp_path / f"{NAME}.npy").write_bytes(b"?")
    assert main([command, str(path), *[str(tmp_path / "out")] * (command == "convert")]) == 1
    error = capsys.readouterr().err
    assert SPELLED in error and error[:-1].isprintable()


def test_names_are_spelled_out_in_usage_and_results(tmp_path, capsys):
    write_npz(tmp_path / "a.npz", 1)
    command = ["convert", str(tmp_path / "a.npz"), str(tmp_path / NAME)]
    assert main(command) == 0
    assert SPELLED in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main([*command, NAME])
    assert SPELLED in capsys.readouterr().err
