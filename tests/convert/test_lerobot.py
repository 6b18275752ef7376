"""On datasets laid out as LeRobot lays them out. docs/convert.md names the releases compared."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fastframes import convert
from tests.convert.support import (
    assert_ends,
    assert_same,
    converted,
    cut,
    following,
    noise,
    write_video,
)

LENGTHS, STARTS = [6, 19, 5], [0, 6, 25, 30]
TOP, WRIST, STATE = "observation.images.top", "observation.images.wrist", "observation.state"
TASKS = ["pick the café cup", "place it"]
WRISTS, STATES = noise(30, 16, 24, 3), np.arange(90, dtype=np.float32).reshape(30, 3)


def png(picture):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": "frame.png"}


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
                WRIST: [png(picture) for picture in WRISTS],
                STATE: pa.array(list(STATES), pa.list_(pa.float32(), 3)),
                "action": list(-STATES[:, :2]),
                "next.reward": STATES[:, 0],
                "next.done": np.isin(range(30), [23, 24]),
                "timestamp": STATES[:, 1],
                "episode_index": episode,
                "task_index": episode % 2,
            }
        )
        features = {name: {"dtype": "float32"} for name in table.column_names}
        features |= {TOP: {"dtype": "video"}, WRIST: {"dtype": "image"}}
        self.info = {"codebase_version": version, "features": features, "total_episodes": 3}
        self.info |= {"fps": 30, "chunks_size": 2}
        records = [{"episode_index": i, "length": length} for i, length in enumerate(LENGTHS)]
        (self._write_v3 if self.is_v3 else self._write_v2)(table, records, noise(30, 32, 48, 3))
        self.describe()

    def describe(self, **changes):
        (self.root / "meta/info.json").write_text(json.dumps(self.info | changes, indent=1))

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


def test_every_feature_finds_its_field(recording, any_slabs):
    batch = converted(recording.root)
    obs = {TOP: recording.tops, WRIST: WRISTS, STATE: STATES}
    assert_same(batch.obs, obs)
    assert_same(batch.next_obs, {k: following(np.split(v, STARTS[1:3])) for k, v in obs.items()})
    assert_same(batch.action, -STATES[:, :2])
    assert_same(batch.reward, STATES[:, 0])
    assert batch.extras.pop("task").tolist() == [TASKS[0]] * 6 + [TASKS[1]] * 19 + [TASKS[0]] * 5
    assert_same(batch.extras, {"timestamp": STATES[:, 1]})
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
    with pytest.raises(ValueError, match=r"episode 2: .* 4 frames .* table has 5 rows"):
        converted(recording.root)


def test_a_video_with_too_many_frames_names_the_episode(tmp_path, any_slabs):
    recording = Recording(tmp_path / "robot", "v2.1")
    write_video(recording.last_video, noise(8, 32, 48, 3))
    with pytest.raises(ValueError, match=r"episode 2: .* 8 frames .* table has 5 rows"):
        converted(recording.root)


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
