"""On datasets laid out as LeRobot lays them out. test_lerobot_reader.py runs LeRobot itself."""

import io
import json
import time

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fastframes import convert
from fastframes._convert.conversion import read_only
from tests.convert.support import (
    assert_ends,
    assert_same,
    converted,
    cut,
    following,
    noise,
    write_video,
)
from tests.convert.test_video_damage import write_at

LENGTHS, STARTS = [6, 19, 5], [0, 6, 25, 30]
TOP, WRIST, STATE = "observation.images.top", "observation.images.wrist", "observation.state"
TASKS = ["pick the café cup", "place it"]
TIMES = np.concatenate([np.arange(length) / 30 for length in LENGTHS]).astype(np.float32)
WRISTS, STATES = noise(30, 16, 24, 3), np.arange(90, dtype=np.float32).reshape(30, 3)


def image_cell(picture, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, kind)
    return {"bytes": file.getvalue(), "path": "frame"}


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


class Recording:
    """Three episodes. In version 3 they share their files."""

    def __init__(self, root, version):
        self.root, self.is_v3 = root, version == "v3.0"
        (root / "meta").mkdir(parents=True)
        episode = np.repeat(range(3), LENGTHS)
        table = pa.table(
            {
                WRIST: [image_cell(picture) for picture in WRISTS],
                STATE: pa.array(list(STATES), pa.list_(pa.float32(), 3)),
                "action": list(-STATES[:, :2]),
                "next.reward": STATES[:, 0],
                "next.done": np.isin(range(30), [23, 24]),
                "timestamp": TIMES,
                "episode_index": episode,
                "task_index": episode % 2,
            }
        )
        features = {name: {"dtype": "float32"} for name in table.column_names}
        features |= {TOP: {"dtype": "video"}, WRIST: {"dtype": "image"}}
        features["next.done"] = {"dtype": "bool"}
        self.info = {"codebase_version": version, "features": features, "total_episodes": 3}
        self.info |= {"fps": 30, "chunks_size": 2}
        records = [{"episode_index": i, "length": length} for i, length in enumerate(LENGTHS)]
        (self._write_v3 if self.is_v3 else self._write_v2)(table, records, noise(30, 32, 48, 3))
        self.describe()

    def describe(self, **changes):
        (self.root / "meta/info.json").write_text(json.dumps(self.info | changes, indent=1))

    def set_column(self, name, values, dtype="float32", **feature):
        """In version 3. None for `values` takes the column away."""
        table = pq.read_table(self.last_table)
        table = table.drop_columns([name] if name in table.column_names else [])
        if values is not None:
            table = table.append_column(name, pa.array(values))
        write_table(self.last_table, table, row_group_size=20)
        self.info["features"][name] = {"dtype": dtype, **feature}
        self.describe()

    def _write_v2(self, table, records, frames):
        data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        self.info |= {"data_path": data, "video_path": video}
        decoded = []
        for i in range(3):
            rows = slice(*STARTS[i : i + 2])
            place = {"episode_chunk": i // 2, "episode_index": i, "video_key": TOP}
            self.last_table = self.root / data.format(**place)
            self.last_video = self.root / video.format(**place)
            write_table(self.last_table, table[rows])
            decoded.append(write_video(self.last_video, frames[rows], movflags="faststart"))
        self.tops = np.concatenate(decoded)
        write_lines(self.root / "meta/episodes.jsonl", records)
        tasks = [{"task_index": i, "task": task} for i, task in enumerate(TASKS)]
        write_lines(self.root / "meta/tasks.jsonl", tasks)

    def _write_v3(self, table, records, frames):
        file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
        self.info["data_path"] = f"data/{file}.parquet"
        self.info["video_path"] = f"videos/{{video_key}}/{file}.mp4"
        self.last_table = self.root / "data/chunk-000/file-001.parquet"
        self.last_video = self.root / f"videos/{TOP}/chunk-000/file-002.mp4"
        write_table(self.last_table, table, row_group_size=20)
        self.tops = write_video(self.last_video, frames, movflags="faststart")
        for i, record in enumerate(records):
            start, stop = (row / 30 for row in STARTS[i : i + 2])
            video = dict(chunk_index=0, file_index=2, from_timestamp=start, to_timestamp=stop)
            record |= {f"videos/{TOP}/{key}": value for key, value in video.items()}
            record |= {"data/chunk_index": 0, "data/file_index": 1}
        meta = self.root / "meta"
        write_table(meta / "episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(records))
        tasks = pa.table({"task_index": [0, 1], "__index_level_0__": TASKS})
        write_table(meta / "tasks.parquet", tasks)


@pytest.fixture(params=["v2.1", "v3.0"])
def recording(request, tmp_path):
    return Recording(tmp_path / "robot", request.param)


@pytest.fixture
def v3(tmp_path):
    return Recording(tmp_path / "robot", "v3.0")


def test_every_feature_finds_its_field(recording, any_slabs):
    batch = converted(recording.root)
    obs = {TOP: recording.tops, WRIST: WRISTS, STATE: STATES}
    assert_same(batch.obs, obs)
    assert_same(batch.next_obs, {k: following(np.split(v, STARTS[1:3])) for k, v in obs.items()})
    assert_same(batch.action, -STATES[:, :2])
    assert_same(batch.reward, STATES[:, 0])
    assert batch.extras.pop("task").tolist() == [TASKS[0]] * 6 + [TASKS[1]] * 19 + [TASKS[0]] * 5
    assert batch.extras.pop("episode_index").tolist() == [0] * 6 + [1] * 19 + [2] * 5
    assert_same(batch.extras, {"timestamp": TIMES, "next.done": np.isin(range(30), [23, 24])})
    assert_ends(batch, [24], [5, 29])


def test_a_camera_that_keys_leaves_out_is_not_read(recording):
    recording.last_video.unlink()
    batch = converted(recording.root, keys=[WRIST])
    assert_same(batch.obs, {WRIST: WRISTS})
    assert list(batch.extras) == ["task"]


def test_byte_order_marks_line_ends_and_stray_files_change_nothing(recording):
    for path in (recording.root / "meta").glob("*.json*"):
        path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    for path in list(recording.root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        path.with_name(".DS_Store").write_bytes(b"\0")
    assert_same(converted(recording.root).obs[TOP], recording.tops)


def test_a_missing_video_names_the_episode(recording):
    recording.last_video.unlink()
    episode = 0 if recording.is_v3 else 2
    with pytest.raises(ValueError, match=rf"episode {episode}: .*{TOP}.*mp4 is missing"):
        converted(recording.root)


def test_a_cut_video_names_the_episode(recording):
    cut(recording.last_video)
    with pytest.raises(ValueError, match=rf"episode {1 if recording.is_v3 else 2}: .*\.mp4"):
        converted(recording.root)


def test_a_video_with_too_few_frames_names_the_episode(recording):
    write_video(recording.last_video, noise(29 if recording.is_v3 else 4, 32, 48, 3))
    with pytest.raises(ValueError, match=r"episode 2: .* no frame at .* the time of row 4"):
        converted(recording.root)


def test_frames_that_no_row_asks_for_are_left_out(tmp_path):
    recording = Recording(tmp_path / "robot", "v2.1")
    frames = write_video(recording.last_video, noise(8, 32, 48, 3))
    assert_same(converted(recording.root).obs[TOP][25:], frames[:5])


def test_a_short_table_names_the_episode(recording):
    write_table(recording.last_table, pq.read_table(recording.last_table)[:-1])
    with pytest.raises(ValueError, match=r"episode 2: .* 4 rows, but the metadata says 5"):
        converted(recording.root)


@pytest.mark.parametrize("start", ["..", "{folder}"])
def test_a_path_that_leaves_the_folder_is_refused(recording, tmp_path, start):
    recording.last_video.rename(tmp_path / "private.mp4")
    recording.describe(video_path=start.format(folder=tmp_path) + "/private.mp4")
    with pytest.raises(ValueError, match=r"episode 0: .* leaves the dataset's folder"):
        converted(recording.root)


def test_an_unknown_version_is_refused(recording):
    recording.describe(codebase_version="v1.6")
    with pytest.raises(ValueError, match=r"but not v1\.6"):
        converted(recording.root)


def test_a_file_deep_in_the_source_is_not_overwritten(recording):
    with pytest.raises(ValueError, match="overwrite a file of the source"):
        convert(recording.root, recording.last_video)


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "u2"), ("TIFF", "u2"), ("TIFF", "f4")])
def test_depth_images_keep_their_values(v3, kind, dtype):
    depths = np.linspace(300, 4000, 30 * 16 * 24).astype(dtype).reshape(30, 16, 24)
    v3.set_column(WRIST, [image_cell(depth, kind) for depth in depths], "image")
    assert_same(converted(v3.root).obs[WRIST], depths[..., None])


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"depth_unit": "mm"}, np.uint16([10, 1999, 10_000])),
        ({"depth_unit": "m"}, np.float32([0.01, 1.9994, 10])),
        ({"video.use_log": False, "video.depth_min": 0, "video.depth_max": 3}, [0, 1000, 3000]),
    ],
)
def test_a_depth_video_is_scaled_to_the_unit_of_the_dataset(v3, info, expected):
    codes = np.resize(np.uint16([0, 1365, 4095]), (16, 48))
    with av.open(str(v3.last_video), "w", "matroska") as video:
        stream = video.add_stream("ffv1", 30, width=48, height=16, pix_fmt="gray12le")
        for _ in range(30):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(codes, "gray12le")))
        video.mux(stream.encode())
    v3.set_column(TOP, None, "video", info={"is_depth_map": True} | info)
    depths = converted(v3.root).obs[TOP]
    assert depths.dtype == (np.float32 if info.get("depth_unit") == "m" else np.uint16)
    np.testing.assert_allclose(depths, np.resize(expected, (30, 16, 48, 1)), atol=1e-3)


@pytest.mark.parametrize("frames", [np.arange(19), [0, 0, 0, 2, 5, 18, 17, 1, 1, *range(9, 19)]])
def test_each_row_gets_the_frame_at_its_time_also_in_open_gops(v3, any_slabs, frames):
    gops = {"x264-params": "open-gop=1:keyint=4:bframes=3:b-adapt=0:scenecut=0"}
    with av.open(str(write_at(v3.last_video, range(30), **gops))) as video:
        tops = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    v3.set_column("timestamp", np.r_[TIMES[:6], np.divide(frames, 30), TIMES[25:]])
    assert_same(converted(v3.root).obs[TOP], tops[np.r_[:6, np.add(frames, 6), 25:30]])


def test_a_time_between_frames_is_refused_unless_the_row_has_its_place_there(v3):
    v3.set_column("timestamp", TIMES + 0.01)
    assert_same(converted(v3.root).obs[TOP], v3.tops)
    v3.set_column("timestamp", TIMES + 0.02)
    with pytest.raises(ValueError, match=r"episode 0: .* no frame at 0\.0200 s"):
        converted(v3.root)


def test_resize_blends_colour_but_not_depth(v3):
    depths = np.resize(np.uint16([300, 4000]), (30, 16, 24))
    v3.set_column(WRIST, [image_cell(depth) for depth in depths], "image")
    obs = converted(v3.root, resize=(20, 30)).obs
    assert obs[WRIST].shape == (30, 20, 30, 1) and set(obs[WRIST].flat) == {300, 4000}
    assert_same(
        obs[TOP][0], np.asarray(Image.fromarray(v3.tops[0]).resize((30, 20), Image.BILINEAR))
    )


def test_droids_reward_and_ends(v3):
    for name in ("next.reward", "next.done"):
        v3.set_column(name, None)
    v3.set_column("reward", STATES[:, 2])
    v3.set_column("is_terminal", np.arange(30) == 5, "bool")
    v3.set_column("is_last", np.isin(range(30), [5, 24, 29]), "bool")
    batch = converted(v3.root)
    assert_same(batch.reward, STATES[:, 2])
    assert_ends(batch, [5], [24, 29])
    assert set(batch.extras) == {"is_terminal", "is_last", "timestamp", "task", "episode_index"}


def test_an_early_done_ends_an_episode_and_truncated_tells_which_kind(v3, any_slabs):
    v3.set_column("next.done", np.isin(range(30), [10, 24, 29]), "bool")
    v3.set_column("next.truncated", np.arange(30) == 24, "bool")
    assert_ends(converted(v3.root), [10, 29], [5, 24])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("language_events", [[{"role": "user", "content": "à"}] * (i % 3) for i in range(30)]),
        ("tokens", [[7] * (1 + (i >= 25)) for i in range(30)]),
        ("note", [None] * 29 + ["done"]),
    ],
)
def test_an_extra_that_makes_no_array_becomes_json(v3, any_slabs, name, values):
    v3.set_column(name, values, "string")
    assert [json.loads(text) for text in converted(v3.root).extras[name]] == values


def test_an_observation_with_a_missing_value_is_refused(v3):
    v3.set_column(STATE, [None, *STATES[1:].tolist()])
    with pytest.raises(ValueError, match=f"{STATE}.*values are missing"):
        converted(v3.root)


def test_a_column_that_the_metadata_forgets_is_kept(recording):
    del recording.info["features"][STATE], recording.info["features"][WRIST]
    recording.describe(total_episodes=2)
    assert_same(converted(recording.root).obs, {TOP: recording.tops, WRIST: WRISTS, STATE: STATES})


def test_a_dataset_without_observations_has_its_state_for_one(v3):
    for name in (TOP, WRIST, STATE):
        v3.set_column(name, None)
    v3.set_column("state", list(STATES))
    assert_same(converted(v3.root).obs, {"state": STATES})


def test_rows_are_put_in_the_order_of_their_frames_which_must_not_repeat(v3):
    v3.set_column("frame_index", np.rint(TIMES * 30).astype(int), "int64")
    table = pq.read_table(v3.last_table)
    write_table(v3.last_table, table.take(np.random.default_rng(0).permutation(30)))
    assert_same(converted(v3.root).obs, {TOP: v3.tops, WRIST: WRISTS, STATE: STATES})
    write_table(v3.last_table.with_name("file-002.parquet"), table[25:])
    with pytest.raises(ValueError, match=r"episode 2: its frame \d is in both"):
        converted(v3.root)


def test_an_image_outside_the_folder_is_refused(v3, tmp_path):
    Image.fromarray(WRISTS[0]).save(tmp_path / "private.png")
    v3.set_column(WRIST, ["../private.png"] * 30, "image")
    with pytest.raises(ValueError, match="leaves the dataset's folder"):
        converted(v3.root)


@pytest.mark.parametrize("key", ["codebase_version", "features", "fps"])
def test_a_key_that_the_metadata_lacks_is_named(recording, key):
    del recording.info[key]
    recording.describe()
    with pytest.raises(ValueError, match=rf"meta/info\.json has no '{key}'"):
        converted(recording.root)


def test_a_git_lfs_pointer_is_named_wherever_it_is(recording):
    for path in sorted(recording.root.rglob("*.*")):
        if path.is_file():
            data = path.read_bytes()
            path.write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
            with pytest.raises(ValueError, match=f"{path.name} is a Git LFS pointer"):
                converted(recording.root)
            path.write_bytes(data)


@pytest.mark.release
@pytest.mark.parametrize("row_group_size", [2, None])
def test_episodes_that_share_a_table_take_linear_time(v3, row_group_size):
    v3.describe(features={WRIST: {"dtype": "image"}})

    def seconds_each(episodes):
        index = np.arange(2 * episodes) // 2
        cells = [image_cell(picture) for picture in noise(len(index), 16, 16, 3)]
        table = pa.table({WRIST: cells, "episode_index": index, "task_index": 0 * index})
        write_table(v3.last_table, table, row_group_size=row_group_size)
        start = time.process_time()
        assert read_only(v3.root) == len(index)
        return (time.process_time() - start) / episodes

    (v3.root / "meta/episodes/chunk-000/file-000.parquet").unlink()
    assert seconds_each(5000) < 2 * seconds_each(250)
