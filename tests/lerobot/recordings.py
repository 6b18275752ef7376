"""Datasets of every kind that LeRobot reads, most of them written by itself."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from lerobot.configs.video import DepthEncoderConfig, RGBEncoderConfig
from lerobot.datasets import dataset_tools, language
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image

FOLDER = Path()  # as `write_all` or `write_robot` was given it
FAMILIES = {
    "depth_": "tiff_mm tiff_m png array video_mm video_m streamed linear lossy older_flag",
    "image_": "L RGBA P 1 BMP WEBP turned int32 big_endian lists paths",
    "h264_": "420 444 10_bits bt709",
    "edited_": "images av1 depth_video_mm",
    "open_gop_": "h264 hevc",
    "sloppy_": "few_episodes version no_paths shape absent_column dtype lengths table_numbers "
    "record_numbers video_ends task_order task_heading split_episode leftover_table",
    "": "images av1 av1_out_of_step many_files droid language ragged nulls",
}
NAMES = [prefix + name for prefix, names in FAMILIES.items() for name in names.split()]
LENGTHS, FPS = (7, 12, 5), 10
TOP, DEPTH, STATE = "observation.images.top", "observation.images.depth", "observation.state"
WRIST = "observation.images.wrist"
TABLE, RECORDS = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
ONE_EPISODE_A_FILE = {"data_files_size_in_mb": 1e-4, "video_files_size_in_mb": 1e-4}
random = np.random.default_rng(0)


def colour(_):
    return random.integers(256, size=(8, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)


def millimetres(_):
    return random.integers(11_000, size=(64, 64, 1), dtype=np.uint16)


def metres(_):
    return random.uniform(0, 11, (64, 64, 1)).astype(np.float32)


def camera(dtype, make, **info):
    shape = make(0).shape
    return {"dtype": dtype, "shape": shape, "names": ["height", "width", "channels"], **info}, make


def depth(dtype, make):
    return camera(dtype, make, info={"is_depth_map": True})


def numbers(dtype, *shape, make=None):
    def value(row):
        return np.full(shape, make(row) if make else random.uniform(0, 9, shape)).astype(dtype)

    return {"dtype": dtype, "shape": shape, "names": None}, value


def record(name, columns, **options):
    columns = {STATE: numbers("float32", 3), "action": numbers("float32", 2)} | columns
    features = {key: feature for key, (feature, _) in columns.items()}
    dataset = LeRobotDataset.create(f"test/{name}", FPS, features, root=FOLDER / name, **options)
    rows = iter(range(sum(LENGTHS)))
    for episode, length in enumerate(LENGTHS):
        for _, row in zip(range(length), rows, strict=False):
            frame = {key: make(row) for key, (_, make) in columns.items()}
            dataset.add_frame(frame | {"task": f"tâche {episode % 2}"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def rows_of(root):
    """Depth is read in the unit that it was recorded in."""
    features = json.loads((root / "meta/info.json").read_text())["features"]
    unit = features.get(DEPTH, {}).get("info", {}).get("depth_unit") or "mm"
    dataset = LeRobotDataset("test/a", root, depth_output_unit=unit)
    return [
        {key: v.numpy() if isinstance(v, torch.Tensor) else v for key, v in dataset[i].items()}
        for i in range(len(dataset))
    ]


def vary(original, name, *changes):
    shutil.copytree(FOLDER / original, FOLDER / name)
    for change in changes:
        change(FOLDER / name)


def info(change):
    def apply(root):
        content = json.loads((root / "meta/info.json").read_text())
        change(content)
        (root / "meta/info.json").write_text(json.dumps(content))

    return apply


def table(change, file=TABLE):
    return lambda root: pq.write_table(change(pq.read_table(root / file)), root / file)


def column(name, values, file=TABLE):
    def change(old):
        others = old.drop_columns([name] if name in old.column_names else [])
        return others.append_column(name, values).replace_schema_metadata()

    return table(change, file)


def declare(name, dtype, *shape):
    return info(lambda i: i["features"].update({name: {"dtype": dtype, "shape": shape}}))


def pictures(make, kind="PNG", **options):
    def file():
        buffer = io.BytesIO()
        make().save(buffer, kind, **options)
        return {"bytes": buffer.getvalue(), "path": None}

    return column(TOP, pa.array([file() for _ in range(24)]))


def depths():
    record("depth_tiff_mm", {DEPTH: depth("image", millimetres)})
    record("depth_tiff_m", {DEPTH: depth("image", metres)})
    record("depth_png", {DEPTH: camera("image", millimetres)})
    record("depth_array", {"observation.depth": numbers("uint16", 20, 24)})
    record("depth_video_mm", {DEPTH: depth("video", millimetres)})
    record("depth_video_m", {DEPTH: depth("video", metres)})
    record("depth_streamed", {DEPTH: depth("video", millimetres)}, streaming_encoding=True)
    linear = DepthEncoderConfig(depth_min=0.2, depth_max=4, use_log=False)
    record("depth_linear", {DEPTH: depth("video", millimetres)}, depth_encoder=linear)
    lossy = DepthEncoderConfig(depth_max=20, shift=0.5, extra_options={})
    record("depth_lossy", {DEPTH: depth("video", metres)}, depth_encoder=lossy)
    older = {"info": {}, "video_info": {"video.is_depth_map": True}}
    vary("depth_video_mm", "depth_older_flag", info(lambda i: i["features"][DEPTH].update(older)))


def images():
    record("images", {TOP: camera("image", colour)})
    for mode in ("L", "RGBA", "P", "1"):
        vary(
            "images",
            f"image_{mode}",
            pictures(lambda m=mode: Image.fromarray(colour(0)).convert(m)),
        )
    for kind in ("BMP", "WEBP"):
        vary("images", f"image_{kind}", pictures(lambda: Image.fromarray(colour(0)), kind))
    exif = Image.Exif()
    exif[0x0112] = 6
    vary("images", "image_turned", pictures(lambda: Image.fromarray(colour(0)), exif=exif))
    for name, dtype in (("int32", "i4"), ("big_endian", ">u2")):
        change = pictures(lambda t=dtype: Image.fromarray(millimetres(0)[..., 0].astype(t)), "TIFF")
        vary("images", f"image_{name}", change)
    vary("images", "image_lists", column(TOP, pa.array([colour(0).tolist() for _ in range(24)])))

    def beside(root):
        paths = [str(root / f"{row}.png") for row in range(24)]
        for path in paths:
            Image.fromarray(colour(0)).save(path)
        column(TOP, pa.array(paths))(root)

    vary("images", "image_paths", beside)


def videos():
    record("av1", {TOP: camera("video", colour)})
    record("many_files", {TOP: camera("video", colour)}, **ONE_EPISODE_A_FILE)
    for codec, options in (("h264", "x264-params"), ("hevc", "x265-params")):
        gops = {options: "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
        encoder = RGBEncoderConfig(vcodec=codec, g=4, extra_options=gops)
        record(f"open_gop_{codec}", {TOP: camera("video", colour)}, rgb_encoder=encoder)
    narrow = {TOP: camera("video", lambda row: colour(row)[:46, :50])}
    tagged = {"colorspace": "bt709", "x264-params": "colormatrix=bt709"}
    for name, options in {
        "420": {},
        "444": {"pix_fmt": "yuv444p"},
        "bt709": {"extra_options": tagged},
    }.items():
        record(f"h264_{name}", narrow, rgb_encoder=RGBEncoderConfig(vcodec="h264", **options))
    # Releases of FFmpeg scale 10-bit colour planes up in unlike ways, so these have no edges.
    plain = {TOP: camera("video", lambda row: np.tile(colour(row)[0, 0], (64, 64, 1)))}
    record("h264_10_bits", plain, rgb_encoder=RGBEncoderConfig("h264", "yuv420p10le", crf=1))
    frames = [0, 1, 1, 2, 4, 5, 6, 3, 3, 3, 11, 10, 0, 7, 8, 9, 2, 6, 5, 1, 2, 3, 4, 4]
    times = column("timestamp", pa.array(np.float32(frames) / FPS))
    vary("av1", "av1_out_of_step", times)


def other_columns():
    droid = {
        "reward": numbers("float32", 1),
        "discount": numbers("float32", 1, make=lambda _: 1),
        "is_first": numbers("bool", 1, make=lambda row: row in (0, 7, 19)),
        "is_last": numbers("bool", 1, make=lambda row: row in (6, 18, 23)),
        "is_terminal": numbers("bool", 1, make=lambda row: row == 18),
        "action.gripper": numbers("float64", 1),
        "building": ({"dtype": "string", "shape": (1,), "names": None}, lambda row: f"no. {row}"),
        "contacts": numbers("bool", 2, make=lambda row: [row % 2, 1]),
        "calibration": numbers("int16", 2, 3, 2),
    }
    record("droid", droid)
    call = json.dumps({"function": {"name": "say", "arguments": {"text": "ça va"}}})
    event = dict(role="user", content="stop", style="vqa", camera=TOP, tool_calls=[call])
    plan = event | {"style": "plan", "timestamp": 0.25, "tool_calls": None}
    vary(
        "av1",
        "language",
        column("language_events", pa.array([[event] * (row % 3) for row in range(24)])),
        column("language_persistent", pa.array([[plan] * (1 + row // 7) for row in range(24)])),
        info(lambda i: i["features"].update(language.language_feature_info())),
    )
    tokens = column("tokens", pa.array([list(range(1 + row // 7)) for row in range(24)]))
    vary("av1", "ragged", tokens, declare("tokens", "int64", -1))
    notes = column("note", pa.array([None if row % 5 else "look" for row in range(24)]))
    vary("av1", "nulls", notes, declare("note", "string", 1))


def edited():
    """LeRobot's tools write their tables with pandas."""
    for name in ("images", "av1", "depth_video_mm"):
        both = [LeRobotDataset(f"test/{name}", FOLDER / name) for _ in range(2)]
        merged = dataset_tools.merge_datasets(both, "test/merged", FOLDER / f"merged_{name}")
        dataset_tools.delete_episodes(merged, [1, 2, 3], FOLDER / f"edited_{name}", "test/edited")


def sloppy_metadata():
    def tasks(**options):
        return lambda root: pd.DataFrame(**options).to_parquet(root / "meta/tasks.parquet")

    def split(root):
        rows = pq.read_table(root / TABLE)
        pq.write_table(rows[:10], root / TABLE)
        (root / "data/more").mkdir()
        pq.write_table(rows[10:], root / "data/more/rest.parquet")

    def leftover(root):
        pq.write_table(pq.read_table(root / TABLE)[7:], root / TABLE.replace("000.", "001."))

    wider = pa.array(random.uniform(size=(24, 3)).tolist())
    changes = {
        "few_episodes": info(lambda i: i.update(total_episodes=2)),
        "version": info(lambda i: i.update(codebase_version="3.1")),
        "no_paths": info(lambda i: [i.pop(k) for k in ("data_path", "video_path", "chunks_size")]),
        "shape": info(lambda i: i["features"][TOP].update(shape=[3, 480, 640])),
        "absent_column": declare("observation.force", "float32", 6),
        "dtype": column(STATE, wider),
        "lengths": column("length", pa.array([9, 1, 5]), RECORDS),
        "table_numbers": column("data/file_index", pa.array([0, 1, 2]), RECORDS),
        "record_numbers": column("episode_index", pa.array([1, 2, 3]), RECORDS),
        "video_ends": column(f"videos/{TOP}/to_timestamp", pa.array([0.0] * 3), RECORDS),
        "task_order": tasks(data={"task_index": [1, 0]}, index=["one", "other"]),
        "task_heading": tasks(data={"n": [0, 1]}, index=pd.Index(["a", "b"], name="instruction")),
        "split_episode": split,
        "leftover_table": leftover,
    }
    for name, change in changes.items():
        vary("av1", f"sloppy_{name}", change)


def write_all(folder):
    global FOLDER
    FOLDER = folder
    for part in (depths, images, videos, other_columns, edited, sloppy_metadata):
        part()


def write_robot(folder):
    global FOLDER
    FOLDER = folder
    wide = camera("video", lambda row: np.tile(colour(row), (1, 2, 1))[:, :96])
    record("robot", {TOP: wide, WRIST: wide}, data_files_size_in_mb=1e-4)
    return folder / "robot"
