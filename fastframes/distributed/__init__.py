"""Replay over Ray actors. See docs/distributed.md."""

from fastframes._extras import require as _require

_require("ray", "ray", "fastframes.distributed")

from fastframes.distributed._buffer import ShardedReplayBuffer  # noqa: E402
from fastframes.distributed._cluster import connect  # noqa: E402

__all__ = ["ShardedReplayBuffer", "connect"]
