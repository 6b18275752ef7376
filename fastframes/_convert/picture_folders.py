"""Folders of pictures: one for each episode, which may have one within it for each camera."""

import collections
import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastframes._convert import pictures
from fastframes._convert.episodes import Array, Column, Columns, Episode, blaming, repeated, sliced
from fastframes._convert.files import files_in, first_below, folders_in, refuse_lfs_pointer

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")
_EPISODE = re.compile(
    r"(ep(isode)?|demo|traj(ectory)?|rollout|run|trial|seq(uence)?)[\W_]*\d+", re.I
)

Cameras = dict[str, list[Path]]  # with the key "" for pictures that lie in the episode's own folder


def episodes(root: Path) -> list[Episode]:
    has_folders = bool(first_below(root, SUFFIXES))
    if has_folders and (own := files_in(root, SUFFIXES)):
        raise ValueError(
            f"it has pictures both in subfolders and beside them, such as {own[0].name}"
        )
    found, is_flat = [], True
    for folder in folders_in(root) if has_folders else [root]:
        name = f"episode {folder.name}"
        with blaming(name):
            cameras = _cameras_in(folder)
        steps = len(next(iter(cameras.values())))
        found.append(Episode(name, steps, functools.partial(_open, folder.name, cameras, steps)))
        is_flat &= "" in cameras
    names = [episode.name.removeprefix("episode ") for episode in found]
    kinds = {re.sub("[0-9]+", "", name.lower()) for name in names}
    may_be_cameras = len(kinds) > 1 or any(word in min(kinds) for word in ("cam", "view"))
    least, most = (pick(each.steps for each in found) for pick in (min, max))
    is_one_length = most - least <= max(1, most // 20)  # A camera may drop some frames.
    if is_flat and len(found) > 1 and may_be_cameras and is_one_length:
        raise ValueError(
            f"{names[0]} and {names[1]} have about equally many pictures, so they may be the "
            "cameras of one episode. If so, put their folder into another, and convert that. If "
            "they are episodes, name them as episode_0 and episode_1"
        )
    return found


def _cameras_in(folder: Path) -> Cameras:
    cameras = {each.name: files_in(each, SUFFIXES) for each in folders_in(folder)}
    cameras = {
        key: paths for key, paths in (cameras | {"": files_in(folder, SUFFIXES)}).items() if paths
    }
    if not cameras:
        raise ValueError("it has no pictures, neither in it nor in a folder for each camera")
    if "" in cameras and len(cameras) > 1:
        raise ValueError("it has pictures both in subfolders and beside them")
    if named := next(filter(_EPISODE.fullmatch, cameras), None):
        raise ValueError(
            f"its folder {named} is named as an episode, but lies where a camera's would. Convert "
            f"{folder} alone, or put each camera's folder within its episode's"
        )
    cameras = {key: _in_order(paths) for key, paths in cameras.items()}
    if len({_first_number(paths) for paths in cameras.values()} - {None}) > 1:
        firsts = ", ".join(f"{key}/{paths[0].name}" for key, paths in cameras.items())
        raise ValueError(f"its cameras start at different frames: {firsts}")
    return cameras


def _first_number(paths: list[Path]) -> int | None:
    """If the names' last numbers count frames, and so are no times."""
    first, last = (re.findall("[0-9]+", path.stem)[-1:] for path in (paths[0], paths[-1]))
    is_count = len(paths) > 1 and first and int(last[0]) - int(first[0]) == len(paths) - 1
    return int(first[0]) if is_count else None


def _in_order(paths: list[Path]) -> list[Path]:
    """Refuses what may be several cameras, or frames of which one is lost."""
    kinds = {re.sub("[0-9]+", "0", path.name.lower()): path.name for path in paths}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise ValueError(
            f"{first} and {second} differ in more than their numbers, so they may be of two "
            "cameras. Give each camera a folder of its own within the episode's"
        )
    if re.fullmatch(r"[0-9]+\.[0-9]+", paths[0].stem):  # times in seconds
        return sorted(paths, key=lambda path: float(path.stem))
    rows = [list(map(int, re.findall("[0-9]+", path.stem))) for path in paths]
    changing = [numbers for numbers in zip(*rows, strict=True) if len(set(numbers)) > 1]
    if changing and all(len(set(numbers)) < len(numbers) for numbers in changing):
        raise ValueError(
            f"no one number tells such names as {paths[-1].name} apart, so another may count "
            "cameras or episodes. Give each of those a folder of its own"
        )
    if len(changing) == 1:
        steps = [after - before for before, after in itertools.pairwise(changing[0])]
        if collections.Counter(steps).most_common(1)[0][0] == 1 and set(steps) != {1}:
            place = next(i for i, step in enumerate(steps) if step != 1)
            raise ValueError(f"a picture is missing or doubled after {paths[place].name}")
    return paths


def _open(name: str, cameras: Cameras, steps: int, _: contextlib.ExitStack) -> Columns:
    def column(paths: list[Path]) -> Column:
        rows = sliced(len(paths), lambda start, stop: paths[start:stop])
        return Column(len(paths), rows.read, _decode)

    obs = {key: column(paths) for key, paths in cameras.items()}
    return Columns(obs=obs.get("", obs), extras={"episode": repeated(name, steps)})


def _decode(paths: Sequence[Path]) -> Iterator[Array]:
    for path in paths:
        refuse_lfs_pointer(path)
        with blaming(path.name):
            picture = pictures.as_shown(path.read_bytes())
        yield picture
