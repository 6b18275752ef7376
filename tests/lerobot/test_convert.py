"""LeRobot writes datasets and reads them back, and `convert` must give the same."""

import json

import numpy as np
import pytest

from tests.convert.support import assert_ends, converted
from tests.lerobot.recordings import NAMES, rows_of

AS_JSON = ("language_events", "language_persistent", "tokens", "note")


@pytest.mark.parametrize("name", NAMES)
def test_a_dataset_converts_to_what_lerobot_reads(folder, name):
    rows = rows_of(folder / name)
    batch = converted(folder / name)
    ours = batch.obs | batch.extras
    ours |= batch.action if isinstance(batch.action, dict) else {"action": batch.action}
    if "reward" in rows[0]:
        ours["reward"] = batch.reward
    left_out = {"index", "frame_index", "task_index"}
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
