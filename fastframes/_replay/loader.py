"""What lets PyTorch's `DataLoader` take batches, once the user has imported PyTorch."""

import sys
from typing import Any

from fastframes._replay.batch import Batch


def _collate(rows: Any, **_: Any) -> Batch[Any]:
    """`rows` is a batch from `__getitems__`, or a list of single transitions."""
    batch = rows if isinstance(rows, Batch) else Batch.concat(row[None] for row in rows)
    return batch.to_torch()


def teach_collate() -> None:
    """This map is how PyTorch's documentation says to give `default_collate` a new type."""
    if collate := sys.modules.get("torch.utils.data._utils.collate"):
        collate.default_collate_fn_map.setdefault(Batch, _collate)
