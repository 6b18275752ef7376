"""A storage for TorchRL's replay buffers."""

from fastframes._extras import require as _require

_require("torchrl", "torchrl", __name__)

from fastframes.compat.torchrl._assignment import mend_assignment as _mend  # noqa: E402
from fastframes.compat.torchrl._storage import Storage  # noqa: E402

_mend()

__all__ = ["Storage"]
