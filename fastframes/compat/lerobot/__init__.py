"""LeRobot's dataset, with its frames from a local cache. It needs LeRobot 0.6.1."""

from fastframes._extras import require

_SERVED = "0.6.1"  # Its reader has no public hook, so each version has to be compared with ours.

_found = require("lerobot", "lerobot", "fastframes.compat.lerobot").__version__
if _found.partition("+")[0] != _SERVED:
    raise ImportError(
        f"fastframes is known to give the same items only as LeRobot {_SERVED}, but {_found} is "
        f"installed. Install lerobot=={_SERVED}, or use LeRobot's own dataset"
    )

from fastframes.compat.lerobot._dataset import LeRobotDataset  # noqa: E402

__all__ = ["LeRobotDataset"]
