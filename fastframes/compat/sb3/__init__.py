"""Stable-Baselines3's buffers and `VecFrameStack`."""

from fastframes._extras import require as _require

_require("stable_baselines3", "sb3", __name__)

from fastframes.compat.sb3._frame_stack import VecFrameStack  # noqa: E402
from fastframes.compat.sb3._her import HerReplayBuffer  # noqa: E402
from fastframes.compat.sb3._replay import DictReplayBuffer, ReplayBuffer  # noqa: E402
from fastframes.compat.sb3._rollout import DictRolloutBuffer, RolloutBuffer  # noqa: E402

__all__ = [
    "DictReplayBuffer",
    "DictRolloutBuffer",
    "HerReplayBuffer",
    "ReplayBuffer",
    "RolloutBuffer",
    "VecFrameStack",
]
