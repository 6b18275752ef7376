"""LeRobot writes datasets and reads them back, and `convert` must give the same."""

import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.convert.support import assert_ends, converted

pytestmark = pytest.mark.release

PYTHON = Path(__file__).parents[2] / ".venv-lerobot/bin/python"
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
AS_JSON = ("language_events", "language_persistent", "tokens", "note")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    assert PYTHON.exists(), f"{PYTHON} is missing: `make test-long` installs LeRobot there"
    folder = tmp_path_factory.mktemp("lerobot")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
    done = subprocess.run(
        [PYTHON, "-I", Path(__file__).with_name("lerobot_oracle.py"), folder],
        env=os.environ | offline | {"HF_HOME": str(folder / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert sorted(path.stem for path in folder.glob("*.pickle")) == sorted(NAMES)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_a_dataset_converts_to_what_lerobot_reads(folder, name):
    rows = pickle.loads((folder / f"{name}.pickle").read_bytes())
    batch = converted(folder / name)
    ours = batch.obs | batch.extras
    ours |= batch.action if isinstance(batch.action, dict) else {"action": batch.action}
    if "reward" in rows[0]:
        ours["reward"] = batch.reward
    left_out = {"index", "frame_index", "episode_index", "task_index"}
    given = {key for row in rows for key, value in row.items() if value is not None}
    assert set(ours) == given - left_out

    for key, values in ours.items():
        theirs = [row[key] for row in rows]
        if key in AS_JSON:
            lists = [value.tolist() if isinstance(value, np.ndarray) else value for value in theirs]
            assert [json.loads(text) for text in values] == lists
            continue
        theirs = np.array(theirs)
        if key.startswith("observation.images."):
            theirs = np.moveaxis(theirs, 1, -1)
            theirs = np.rint(theirs * 255) if values.dtype == np.uint8 else theirs
        assert values.shape == theirs.shape, key
        if values.dtype == np.float64:  # LeRobot's tensors are float32.
            values = values.astype(np.float32)
        if name in ("depth_video_m", "depth_lossy") and key.endswith("depth"):
            np.testing.assert_allclose(values, theirs, atol=2e-6)  # The last bit of PyTorch's exp.
        else:
            np.testing.assert_array_equal(values, theirs, key)

    assert_ends(batch, *(([18], [6, 23]) if name == "droid" else ([], [6, 18, 23])))
